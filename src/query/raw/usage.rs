//! All that a query reads and calls, at any depth.

use super::clock;
use super::function::{self, CalledFunction};
use crate::pg::backend::identity::Role;
use crate::pg::ffi::{compat, list, tree};
use crate::pg::relation::{Column, Relation, RelationKind};
use pgrx::pg_sys::{self, FirstLowInvalidHeapAttributeNumber, Node, NodeTag};
use std::collections::BTreeSet;

#[derive(Default)]
pub struct QueryUsage {
    pub reads: Vec<Read>,
    pub functions: Vec<CalledFunction>,
    /// Each relation that is a constant argument of a function, with that function.
    pub relation_arguments: Vec<(CalledFunction, Relation)>,
    /// A construct through which the result changes though no row does.
    pub obstacle: Option<String>,
    pub locks_rows: bool,
    pub reads_clock: bool,
}

pub struct Read {
    pub relation: Relation,
    pub columns: Vec<Column>,
    /// Whether the current user's rights count, and not those of a view's owner.
    pub is_direct: bool,
    /// The role whose rights count, and whose user mapping reaches a foreign table.
    pub reader: Role,
}

impl QueryUsage {
    /// # Safety
    /// The query is valid, and what it reads is locked.
    pub(super) unsafe fn of(query: *mut pg_sys::Query) -> Self {
        let mut usage = Self::default();
        let mut functions = BTreeSet::<u32>::new();
        // SAFETY: the walk gives valid nodes, and the functions that they call exist.
        unsafe {
            tree::walk(query.cast(), &mut |node: *mut Node| {
                if clock::reading(node).is_some() {
                    usage.reads_clock = true;
                } else {
                    functions.extend(function::called_by(node).into_iter().map(u32::from));
                    usage.note_node(node);
                }
            });
            for called in functions.clone() {
                if let Some(parts) = function::aggregate_parts(called.into()) {
                    functions.extend(parts.functions.into_iter().map(u32::from));
                }
            }
            usage.functions = functions.into_iter().map(|oid| CalledFunction::new(oid.into())).collect();
        }
        usage
    }

    /// The tables and views that the query reads, once for each mention.
    pub fn relations(&self) -> impl Iterator<Item = Relation> {
        self.reads.iter().map(|read| read.relation)
    }

    unsafe fn note_node(&mut self, node: *mut Node) {
        // SAFETY: callers pass a valid node, which is cast by its tag.
        unsafe {
            if let Some(query) = list::cast::<pg_sys::Query>(node, NodeTag::T_Query) {
                self.locks_rows |= !query.rowMarks.is_null();
                self.note_reads(query);
                self.note_obstacles_in_from(query);
            } else if let Some(call) = list::cast(node, NodeTag::T_FuncExpr) {
                self.note_relation_arguments(call);
            } else if let Some(word) = clock::relative_word(node) {
                self.obstacle = Some(format!("the text '{word}' as a time"));
            } else if (*node).type_ == NodeTag::T_SQLValueFunction {
                // This is `current_user` or its like, since those that read the clock do not come here.
                self.obstacle = Some(tree::deparse(node).to_string().to_lowercase());
            }
        }
    }

    unsafe fn note_relation_arguments(&mut self, call: &pg_sys::FuncExpr) {
        // SAFETY: the call is valid, and each argument is cast by its tag.
        unsafe {
            for mut argument in list::pointers::<Node>(call.args) {
                if let Some(named) = list::cast::<pg_sys::NamedArgExpr>(argument, NodeTag::T_NamedArgExpr) {
                    argument = named.arg.cast();
                }
                if let Some(constant) = list::cast::<pg_sys::Const>(argument, NodeTag::T_Const)
                    && constant.consttype == pg_sys::REGCLASSOID
                    && !constant.constisnull
                {
                    let relation = Relation::new(constant.constvalue.value() as u32);
                    self.relation_arguments.push((CalledFunction::new(call.funcid), relation));
                }
            }
        }
    }

    unsafe fn note_reads(&mut self, query: &pg_sys::Query) {
        // SAFETY: the query is valid, and each of its permissions has a set of columns.
        unsafe {
            for (relation, selected, checked_as) in compat::permissions(query) {
                let relation = Relation::new(relation.to_u32());
                // The whole row has the number 0, and system columns have negative numbers.
                let is_selected =
                    |number: i32| pg_sys::bms_is_member(number - FirstLowInvalidHeapAttributeNumber, selected);
                if (FirstLowInvalidHeapAttributeNumber + 1..0).any(is_selected) {
                    self.obstacle = Some(format!("a system column of {relation}"));
                }
                let mut columns = relation.columns();
                columns.retain(|column| is_selected(0) || is_selected(column.number.into()));
                let is_direct = checked_as == pg_sys::InvalidOid;
                let reader = if is_direct { Role::current() } else { Role(checked_as) };
                self.reads.push(Read { relation, columns, is_direct, reader });
            }
        }
    }

    unsafe fn note_obstacles_in_from(&mut self, query: &pg_sys::Query) {
        // SAFETY: the query is valid, and its range table holds `RangeTblEntry`s.
        for entry in unsafe { list::items::<pg_sys::RangeTblEntry>(query.rtable) } {
            let relation = Relation::new(entry.relid.to_u32());
            let has_only = entry.rtekind == pg_sys::RTEKind::RTE_RELATION && !entry.inh;
            if !entry.tablesample.is_null() {
                self.obstacle = Some("TABLESAMPLE".into());
            } else if !entry.securityQuals.is_null() {
                self.obstacle = Some(format!("row security on {relation}"));
            } else if has_only && relation.kind() == RelationKind::Partitioned {
                self.obstacle = Some(format!("ONLY on the partitioned table {relation}"));
            }
        }
    }
}
