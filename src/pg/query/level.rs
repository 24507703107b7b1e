//! Reads the clauses of one query level.
//!
//! The functions here and beside it need valid trees, and cast each node by its tag or by its place.
#![allow(unsafe_op_in_unsafe_fn)]

use super::types::describe_type;
use crate::base::sql::{Sql, sql};
use crate::pg::relation::Relation;
use crate::pg::{compat, list, text};
use crate::plan::{Class, Source, Type};
use crate::syntax::{
    AggregateCall, Cte, Grouping, Item, ItemKind, Joined, Kind, Query, Scalar, SetOperation, Unsupported,
};
use pgrx::pg_sys::{self, Node, NodeTag, RTEKind, RangeTblEntry, TargetEntry};
use std::collections::{BTreeSet, HashMap};

pub type Read<T> = Result<T, Unsupported>;

pub fn unsupported<T>(construct: &str) -> Read<T> {
    Err(Unsupported::construct(construct))
}

#[derive(Default)]
pub struct Reader<'a> {
    /// Innermost last.
    levels: Vec<Level<'a>>,
}

#[derive(Default)]
pub struct Level<'a> {
    pub entries: Vec<&'a RangeTblEntry>,
    /// The item and number of each column that is mentioned.
    pub mentioned: BTreeSet<(usize, usize)>,
    /// The type of each item whose whole row is mentioned.
    pub row_types: HashMap<usize, Type>,
    /// Empty while reading what is computed before grouping.
    pub group_keys: Vec<*mut Node>,
    pub aggregates: Vec<(*mut Node, AggregateCall)>,
}

impl<'a> Reader<'a> {
    pub fn level(&mut self, levels_up: usize) -> &mut Level<'a> {
        let index = self.levels.len() - 1 - levels_up;
        &mut self.levels[index]
    }

    pub unsafe fn query(&mut self, query: &'a pg_sys::Query) -> Read<Query> {
        pg_sys::check_stack_depth();
        let missing = [
            (query.hasRecursive, "a recursive CTE"),
            (query.hasWindowFuncs, "a window function"),
            (query.hasTargetSRFs, "a set-returning function in the select list"),
            (query.hasSubLinks, "a subquery outside FROM"),
            (!query.distinctClause.is_null(), "DISTINCT"),
            (!query.groupingSets.is_null(), "grouping sets"),
            (!query.limitCount.is_null() || !query.limitOffset.is_null(), "LIMIT or OFFSET"),
        ];
        if let Some((_, construct)) = missing.iter().find(|(used, _)| *used) {
            return unsupported(construct);
        }
        self.levels.push(Level { entries: list::items(query.rtable), ..Level::default() });
        let mut read = Query { from: self.joined(query.jointree.cast())?, ..Query::default() };
        for cte in list::items::<pg_sys::CommonTableExpr>(query.cteList) {
            let name = text::owned(cte.ctename).unwrap_or_default();
            read.ctes.push(Cte { name, query: self.query(&*cte.ctequery.cast())?, readers: cte.cterefcount as usize });
        }
        if !query.setOperations.is_null() {
            read.set_operation = Some(set_operation(query.setOperations)?);
        }
        let kinds =
            self.level(0).entries.clone().into_iter().map(|entry| self.item(entry)).collect::<Read<Vec<_>>>()?;
        self.select_list(query, &mut read)?;
        for (index, kind) in kinds.into_iter().enumerate() {
            read.items.push(self.finish_item(index, kind)?);
        }
        self.levels.pop();
        Ok(read)
    }

    /// The select list, and the grouping that it is computed over.
    unsafe fn select_list(&mut self, query: &pg_sys::Query, read: &mut Query) -> Read<()> {
        let targets = list::items::<TargetEntry>(query.targetList);
        let references: Vec<_> =
            list::items::<pg_sys::SortGroupClause>(query.groupClause).iter().map(|it| it.tleSortGroupRef).collect();
        let nodes =
            references.iter().map(|&it| self.plain((*pg_sys::get_sortgroupref_tle(it, query.targetList)).expr.cast()));
        let nodes: Vec<*mut Node> = nodes.collect();
        let keys = nodes.iter().map(|&node| self.scalar(node)).collect::<Read<Vec<_>>>()?;
        self.level(0).group_keys = nodes;
        for target in &targets {
            read.targets.push(match references.iter().position(|&it| it == target.ressortgroupref) {
                Some(index) => Scalar { kind: Kind::GroupKey(index), of: keys[index].of.clone() },
                None => self.expression(target.expr.cast())?,
            });
        }
        read.width = targets.iter().filter(|target| !target.resjunk).count();
        if query.hasAggs || !keys.is_empty() || !query.havingQual.is_null() {
            let having = self.conditions(query.havingQual)?;
            let aggregates = self.level(0).aggregates.drain(..).map(|(_, call)| call).collect();
            read.grouping =
                Some(Grouping { keys, aggregates, having, has_dependents: !query.constraintDeps.is_null() });
        }
        self.level(0).group_keys.clear();
        Ok(())
    }

    unsafe fn joined(&mut self, node: *mut Node) -> Read<Joined> {
        pg_sys::check_stack_depth();
        if let Some(from) = list::cast::<pg_sys::FromExpr>(node, NodeTag::T_FromExpr) {
            let parts = list::pointers(from.fromlist).into_iter().map(|part| self.joined(part)).collect::<Read<_>>()?;
            return Ok(Joined::Inner(parts, self.conditions(from.quals)?));
        }
        let Some(join) = list::cast::<pg_sys::JoinExpr>(node, NodeTag::T_JoinExpr) else {
            return Ok(Joined::Item((*node.cast::<pg_sys::RangeTblRef>()).rtindex as usize - 1));
        };
        match join.jointype {
            pg_sys::JoinType::JOIN_INNER => {
                Ok(Joined::Inner(vec![self.joined(join.larg)?, self.joined(join.rarg)?], self.conditions(join.quals)?))
            }
            _ => unsupported("an outer join"),
        }
    }

    /// A table is left for [`Self::finish_item`], when its columns are known.
    unsafe fn item(&mut self, entry: &'a RangeTblEntry) -> Read<ItemKind> {
        Ok(match entry.rtekind {
            RTEKind::RTE_SUBQUERY => ItemKind::Subquery(self.query(&*entry.subquery)?),
            RTEKind::RTE_CTE => ItemKind::Cte {
                name: text::owned(entry.ctename).unwrap_or_default(),
                levels_up: entry.ctelevelsup as usize,
            },
            RTEKind::RTE_VALUES => {
                let types = column_types(entry.coltypes, entry.coltypmods, entry.colcollations);
                let (mut rows, mut arguments) = (Vec::new(), Vec::new());
                for row in list::pointers(entry.values_lists) {
                    let first = arguments.len() + 1;
                    for value in list::pointers(row) {
                        arguments.push(self.expression(value)?);
                    }
                    rows.push(sql!("({row})", row = Sql::list((first..=arguments.len()).map(|n| sql!("${n}", n)))));
                }
                let kind = Kind::Sql(sql!("(VALUES {rows})", rows = Sql::list(rows)), arguments);
                ItemKind::Generated(Scalar { kind, of: Type::integer() }, types)
            }
            RTEKind::RTE_FUNCTION => return unsupported("a function in FROM"),
            RTEKind::RTE_TABLEFUNC => return unsupported("XMLTABLE or JSON_TABLE"),
            _ => ItemKind::Unused,
        })
    }

    unsafe fn finish_item(&mut self, index: usize, mut kind: ItemKind) -> Read<Item> {
        let entry = self.level(0).entries[index];
        let whole_row =
            self.level(0).row_types.remove(&index).map(|of| self.whole_row(index, entry, of)).transpose()?;
        if entry.rtekind == RTEKind::RTE_RELATION && entry.relkind as u8 != pg_sys::RELKIND_VIEW {
            let table = Relation::new(entry.relid.to_u32());
            let mentioned =
                table.columns().into_iter().filter(|it| self.level(0).mentioned.contains(&(index, it.number as usize)));
            let columns = mentioned.map(|it| (it.number as usize, it.name.clone(), it.declared_type())).collect();
            let unique = table.indexes().into_iter().filter(|index| index.is_unique);
            let keys = unique.filter_map(|index| index.columns.into_iter().collect()).collect();
            let name = table.name().map_err(|error| Unsupported(error.to_string()))?;
            kind = ItemKind::Table(Source { id: table.id(), name, keys }, columns);
        }
        Ok(Item { kind, whole_row })
    }

    unsafe fn whole_row(&mut self, index: usize, entry: &RangeTblEntry, of: Type) -> Read<Scalar> {
        let (names, columns) = compat::expand_entry(entry, index + 1);
        let values =
            list::pointers(columns).into_iter().map(|column| self.expression(column)).collect::<Read<Vec<_>>>()?;
        let sql = if of.class == Class::Pseudo {
            let names = list::items::<pg_sys::String>(names)
                .into_iter()
                .map(|name| Sql::name(&text::owned(name.sval).unwrap_or_default()));
            let list = Sql::list(names.zip(1usize..).map(|(name, n)| sql!("${n} AS {name}", n, name)));
            sql!("(SELECT \"whole row\" FROM (SELECT {list}) AS \"whole row\")", list)
        } else {
            of.cast(&sql!("ROW({list})", list = Sql::list((1..=values.len()).map(|n| sql!("${n}", n)))))
        };
        Ok(Scalar { kind: Kind::Sql(sql, values), of })
    }
}

unsafe fn column_types(
    types: *mut pg_sys::List,
    modifiers: *mut pg_sys::List,
    collations: *mut pg_sys::List,
) -> Vec<Type> {
    let all = list::oids(types).into_iter().zip(list::cells(modifiers)).zip(list::oids(collations));
    all.map(|((of, modifier), collation)| describe_type((of, modifier.int_value, collation))).collect()
}

unsafe fn set_operation(node: *mut Node) -> Read<SetOperation> {
    pg_sys::check_stack_depth();
    let Some(operation) = list::cast::<pg_sys::SetOperationStmt>(node, NodeTag::T_SetOperationStmt) else {
        return Ok(SetOperation::Item((*node.cast::<pg_sys::RangeTblRef>()).rtindex as usize - 1));
    };
    if operation.op != pg_sys::SetOperation::SETOP_UNION || !operation.all {
        return unsupported("UNION, INTERSECT or EXCEPT");
    }
    let types = column_types(operation.colTypes, operation.colTypmods, operation.colCollations);
    let mut operands = Vec::new();
    for operand in [operation.larg, operation.rarg] {
        match set_operation(operand)? {
            SetOperation::UnionAll { operands: inner, types: same } if same == types => operands.extend(inner),
            other => operands.push(other),
        }
    }
    Ok(SetOperation::UnionAll { operands, types })
}
