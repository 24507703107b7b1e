//! Reads the clauses of one query level.
//!
//! The functions here and beside it need valid trees, and cast each node by its tag or by its place.
#![allow(unsafe_op_in_unsafe_fn)]

use super::from::set_operation;
use crate::pg::ffi::{compat, list, text};
use crate::query::syntax::{AggregateCall, Cte, Grouping, Query, Scalar, ScalarKind, Unsupported, WindowFunction};
use crate::sql::Type;
use pgrx::pg_sys::{self, Node, RangeTblEntry, TargetEntry};
use std::collections::HashMap;

const DEEPEST_NESTING: usize = 200;

pub type IfSupported<T> = Result<T, Unsupported>;

pub fn unsupported<T>(construct: &str) -> IfSupported<T> {
    Err(Unsupported::construct(construct))
}

#[derive(Default)]
pub struct Reader<'a> {
    /// Innermost last.
    levels: Vec<QueryLevel<'a>>,
}

#[derive(Default)]
pub struct QueryLevel<'a> {
    pub entries: Vec<&'a RangeTblEntry>,
    /// The item and number of each column that is mentioned, in that order, so that a table's own order does not matter.
    pub mentioned: Vec<(usize, usize)>,
    /// The type of each item whose whole row is mentioned.
    pub row_types: HashMap<usize, Type>,
    /// Empty while reading what is computed before grouping.
    pub group_keys: Vec<*mut Node>,
    pub aggregates: Vec<(*mut Node, AggregateCall)>,
    /// The references to keys that each call of `GROUPING()` has.
    pub grouping_calls: Vec<*mut pg_sys::List>,
    /// For each target that is a row such as `(a, b)`, the targets that were added for its fields.
    pub fields: HashMap<usize, Vec<usize>>,
    pub windows: Vec<&'a pg_sys::WindowClause>,
    pub window_calls: Vec<(*mut Node, WindowFunction)>,
}

impl<'a> Reader<'a> {
    pub fn level(&mut self, levels_up: usize) -> &mut QueryLevel<'a> {
        let index = self.levels.len() - 1 - levels_up;
        &mut self.levels[index]
    }

    /// Reads as an outer query would.
    pub fn at_level<T>(&mut self, levels_up: usize, read: impl FnOnce(&mut Self) -> T) -> T {
        let inner = self.levels.split_off(self.levels.len() - levels_up);
        let result = read(self);
        self.levels.extend(inner);
        result
    }

    pub unsafe fn query(&mut self, query: &'a pg_sys::Query) -> IfSupported<Query> {
        pg_sys::check_stack_depth();
        if list::items::<pg_sys::CommonTableExpr>(query.cteList).iter().any(|cte| cte.cterecursive) {
            return unsupported("a recursive CTE");
        }
        if self.levels.len() >= DEEPEST_NESTING {
            return unsupported(&format!("subqueries and views nested over {DEEPEST_NESTING} deep"));
        }
        self.levels.push(QueryLevel {
            entries: list::items(query.rtable),
            windows: list::items(query.windowClause),
            ..QueryLevel::default()
        });
        let mut read = Query { from: self.joined(query.jointree.cast())?, ..Query::default() };
        for cte in list::items::<pg_sys::CommonTableExpr>(query.cteList) {
            let name = text::owned(cte.ctename).unwrap_or_default();
            read.ctes.push(Cte { name, query: self.query(&*cte.ctequery.cast())?, readers: cte.cterefcount as usize });
        }
        read.set_operation = (!query.setOperations.is_null()).then(|| set_operation(query.setOperations));
        let kinds = (0..self.level(0).entries.len()).map(|index| self.item(index)).collect::<IfSupported<Vec<_>>>()?;
        self.select_list(query, &mut read)?;
        self.ordered_clauses(query, &mut read)?;
        for (index, kind) in kinds.into_iter().enumerate() {
            read.items.push(self.finish_item(index, kind)?);
        }
        self.levels.pop();
        Ok(read)
    }

    /// The select list, and the grouping that it is computed over.
    unsafe fn select_list(&mut self, query: &pg_sys::Query, read: &mut Query) -> IfSupported<()> {
        let targets = list::items::<TargetEntry>(query.targetList);
        let references: Vec<u32> =
            list::items::<pg_sys::SortGroupClause>(query.groupClause).iter().map(|it| it.tleSortGroupRef).collect();
        let nodes: Vec<*mut Node> =
            references.iter().map(|&it| self.plain(targets[target_index(query, it)].expr.cast())).collect();
        let keys = nodes.iter().map(|&node| self.target(node)).collect::<IfSupported<Vec<_>>>()?;
        self.level(0).group_keys = nodes;
        for target in &targets {
            read.targets.push(match references.iter().position(|&it| it == target.ressortgroupref) {
                Some(index) => Scalar { kind: ScalarKind::GroupKey(index), of: keys[index].of.clone() },
                None => {
                    let node = self.plain(target.expr.cast());
                    self.target(node)?
                }
            });
        }
        for (index, target) in targets.iter().enumerate().filter(|(_, target)| target.resjunk) {
            let Some(row) = list::cast::<pg_sys::RowExpr>(target.expr.cast(), pg_sys::NodeTag::T_RowExpr) else {
                continue;
            };
            for field in list::pointers(row.args) {
                self.level(0).fields.entry(index).or_default().push(read.targets.len());
                read.targets.push(self.expression(field)?);
            }
        }
        read.width = targets.iter().filter(|target| !target.resjunk).count();
        if query.hasAggs || !keys.is_empty() || !query.havingQual.is_null() || !query.groupingSets.is_null() {
            let having = self.conditions(query.havingQual)?;
            let indexes = |set: *mut pg_sys::List| {
                list::cells(set)
                    .iter()
                    .filter_map(|cell| references.iter().position(|&it| it == cell.int_value as u32))
                    .collect()
            };
            let sets = (!query.groupingSets.is_null())
                .then(|| compat::grouping_sets(query.groupingSets, query.groupDistinct, -1));
            let level = self.level(0);
            read.grouping = Some(Grouping {
                keys,
                sets: sets.map(|sets| list::pointers(sets).into_iter().map(indexes).collect()),
                grouping_calls: level.grouping_calls.drain(..).map(indexes).collect(),
                aggregates: level.aggregates.drain(..).map(|(_, call)| call).collect(),
                having,
                has_dependents: !query.constraintDeps.is_null(),
            });
        }
        self.level(0).group_keys.clear();
        Ok(())
    }

    unsafe fn target(&mut self, node: *mut Node) -> IfSupported<Scalar> {
        let scalar = self.scalar(node)?;
        let is_set = pg_sys::expression_returns_set(node);
        Ok(if is_set { Scalar { of: scalar.of.clone(), kind: ScalarKind::Set(Box::new(scalar)) } } else { scalar })
    }
}

/// Where the target that a clause refers to is in the list.
pub unsafe fn target_index(query: &pg_sys::Query, reference: u32) -> usize {
    (*pg_sys::get_sortgroupref_tle(reference, query.targetList)).resno as usize - 1
}
