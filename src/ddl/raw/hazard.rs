//! What a command would do to a table that only a user's own can bear. For `ddl_command_start`.

use super::effect::is_cast;
use super::{Command, relation};
use crate::pg::ffi::{compat, list, text};
use crate::pg::relation::{Column, Relation};
use pgrx::pg_sys::{self, AlterTableType as Alter, Node, NodeTag};

#[derive(Clone, Copy, PartialEq)]
pub enum Hazard {
    Unlogged,
    /// It becomes a partition or an inheritance child.
    Child,
    /// It gets an inheritance child.
    Parent,
    /// It gets a rule that takes the place of inserts or updates.
    InsteadRule,
    /// It gets a trigger for each row.
    RowTrigger,
    /// It gets an index on an expression, or on some of its rows.
    ComputedIndex,
    /// It gets another access method than `heap`.
    AccessMethod,
}

impl Command<'_> {
    pub fn hazards(&self) -> Vec<(Relation, Hazard)> {
        let mut named = Vec::<(*mut pg_sys::RangeVar, Hazard)>::new();
        // SAFETY: each node is cast by its tag, or by the kind of alteration that it belongs to.
        unsafe {
            if let Some(alter) = self.statement::<pg_sys::AlterTableStmt>(NodeTag::T_AlterTableStmt) {
                for alteration in self.alterations() {
                    match alteration.subtype {
                        Alter::AT_SetUnLogged => named.push((alter.relation, Hazard::Unlogged)),
                        Alter::AT_SetAccessMethod if text::owned(alteration.name).as_deref() != Some("heap") => {
                            named.push((alter.relation, Hazard::AccessMethod));
                        }
                        Alter::AT_AddInherit => {
                            named.extend([(alter.relation, Hazard::Child), (alteration.def.cast(), Hazard::Parent)]);
                        }
                        Alter::AT_AttachPartition => {
                            named.push(((*alteration.def.cast::<pg_sys::PartitionCmd>()).name, Hazard::Child));
                        }
                        _ => {}
                    }
                }
            } else if let Some(rule) = self.statement::<pg_sys::RuleStmt>(NodeTag::T_RuleStmt) {
                if rule.instead && [pg_sys::CmdType::CMD_INSERT, pg_sys::CmdType::CMD_UPDATE].contains(&rule.event) {
                    named.push((rule.relation, Hazard::InsteadRule));
                }
            } else if let Some(trigger) = self.statement::<pg_sys::CreateTrigStmt>(NodeTag::T_CreateTrigStmt) {
                if trigger.row {
                    named.push((trigger.relation, Hazard::RowTrigger));
                }
            } else if let Some(index) = self.statement::<pg_sys::IndexStmt>(NodeTag::T_IndexStmt) {
                let elements = list::items::<pg_sys::IndexElem>(index.indexParams);
                if !index.whereClause.is_null() || elements.iter().any(|element| !element.expr.is_null()) {
                    named.push((index.relation, Hazard::ComputedIndex));
                }
            } else {
                let schema = self.statement::<pg_sys::CreateSchemaStmt>(NodeTag::T_CreateSchemaStmt);
                let statements = schema.map_or(vec![self.0.parsetree], |schema| list::pointers(schema.schemaElts));
                let parents = statements.into_iter().flat_map(|statement| inheritance_parents(statement));
                named.extend(parents.map(|parent| (parent, Hazard::Parent)));
            }
            named.into_iter().filter_map(|(name, hazard)| Some((relation(name)?, hazard))).collect()
        }
    }

    /// Whether it retypes the column in another way than by widening it.
    pub fn may_change_values_of(&self, column: &Column) -> bool {
        self.alterations().into_iter().any(|alteration| {
            // SAFETY: an alteration that rewrites a column has its name, and the definition is cast by its tag.
            unsafe {
                if !compat::rewrites_column(alteration.subtype)
                    || text::owned(alteration.name).as_ref() != Some(&column.name)
                {
                    return false;
                }
                let Some(definition) = list::cast::<pg_sys::ColumnDef>(alteration.def, NodeTag::T_ColumnDef) else {
                    return false;
                };
                let mut retyped = column.clone();
                let (of, modifier, _) = &mut retyped.of;
                pg_sys::typenameTypeIdAndMod(std::ptr::null_mut(), definition.typeName, of, modifier);
                !is_cast(definition, &column.name) || !column.widens_to(&retyped)
            }
        })
    }
}

unsafe fn inheritance_parents(statement: *mut Node) -> Vec<*mut pg_sys::RangeVar> {
    // SAFETY: callers pass a statement. That of a foreign table starts with that of a table.
    unsafe {
        if !matches!((*statement).type_, NodeTag::T_CreateStmt | NodeTag::T_CreateForeignTableStmt) {
            return Vec::new();
        }
        let create = &*statement.cast::<pg_sys::CreateStmt>();
        if create.partbound.is_null() { list::pointers(create.inhRelations) } else { Vec::new() }
    }
}
