//! The state while PostgreSQL's tree is read into `syntax`: what has been found so far in each query around the node.

use crate::query::syntax::{AggregateCall, Scalar, WindowFunction};
use crate::sql::Type;
use pgrx::pg_sys::{self, Node, RangeTblEntry};
use std::collections::HashMap;

#[derive(Default)]
pub struct TreeReader<'a> {
    /// Innermost last.
    pub levels: Vec<QueryLevel<'a>>,
    /// The scalar subqueries that drop the outer row when they have no input. See `strict.rs`.
    pub required_subqueries: Vec<*mut Node>,
    /// Whether the statement reads the clock anywhere. If not, no expression is searched for it.
    pub reads_clock: bool,
}

#[derive(Default)]
pub struct QueryLevel<'a> {
    pub entries: Vec<&'a RangeTblEntry>,
    /// The item and the number of each column that is mentioned. They are in the order of their first mention, so that
    /// the order of a table's own columns does not matter to the plan.
    pub mentioned: Vec<(usize, usize)>,
    /// The type of each item whose whole row is mentioned.
    pub row_types: HashMap<usize, Type>,
    /// The keys of `GROUP BY`. This is empty while reading what is computed before the grouping.
    pub group_keys: Vec<*mut Node>,
    pub has_grouping_sets: bool,
    pub aggregates: Vec<(*mut Node, AggregateCall)>,
    /// The references to keys that each call of `GROUPING()` has.
    pub grouping_calls: Vec<*mut pg_sys::List>,
    /// For each target that is a row such as `(a, b)`, the targets that were added for its fields.
    pub fields: HashMap<usize, Vec<usize>>,
    pub windows: Vec<&'a pg_sys::WindowClause>,
    pub window_calls: Vec<(*mut Node, WindowFunction)>,
    /// The arguments that have been met, if the query has taken the place of a call.
    pub arguments: Vec<(*mut Node, Scalar)>,
}

impl<'a> TreeReader<'a> {
    /// The level of the innermost query.
    pub fn level(&mut self) -> &mut QueryLevel<'a> {
        self.outer_level(0)
    }

    pub fn outer_level(&mut self, levels_up: usize) -> &mut QueryLevel<'a> {
        let index = self.levels.len() - 1 - levels_up;
        &mut self.levels[index]
    }

    /// Runs `read` as if the query so many levels up were the innermost.
    pub fn at_level<T>(&mut self, levels_up: usize, read: impl FnOnce(&mut Self) -> T) -> T {
        let inner = self.levels.split_off(self.levels.len() - levels_up);
        let result = read(self);
        self.levels.extend(inner);
        result
    }
}

/// The position of the first node that is equal to this one.
///
/// # Safety
/// All the nodes are valid.
pub unsafe fn position_of(node: *mut Node, among: impl IntoIterator<Item = *mut Node>) -> Option<usize> {
    // SAFETY: promised by the caller.
    among.into_iter().position(|known| unsafe { pg_sys::equal(known.cast(), node.cast()) })
}

/// The index in a target list of the entry that a clause refers to.
///
/// # Safety
/// `targets` is a target list that has such an entry.
pub unsafe fn target_index(targets: *mut pg_sys::List, reference: u32) -> usize {
    // SAFETY: promised by the caller.
    unsafe { (*pg_sys::get_sortgroupref_tle(reference, targets)).resno as usize - 1 }
}
