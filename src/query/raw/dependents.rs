//! Spells out the columns that a query leaves out of `GROUP BY` because it groups by their table's primary key.
//!
//! `SELECT id, state FROM cases GROUP BY id` is valid only while `cases` is a table. With `GROUP BY id, state` it has the
//! same groups, and a CTE can take the table's place.
#![allow(unsafe_op_in_unsafe_fn)]

use super::usage::QueryUsage;
use crate::pg::ffi::{compat, list, tree};
use crate::pg::relation::{Column, Relation};
use pgrx::pg_sys::{self, Node, NodeTag, Query, RangeTblEntry, TargetEntry};

/// Changes the query and its subqueries, which are then fit only to be printed. A column without equality is left out.
pub unsafe fn add_to_groups(query: *mut Query) {
    let mut levels: Vec<*mut Query> = Vec::new();
    tree::walk(query.cast(), &mut |node| {
        if list::cast::<Query>(node, NodeTag::T_Query).is_some_and(|level| !level.constraintDeps.is_null()) {
            levels.push(node.cast());
        }
    });
    for level in levels {
        for (entry_number, column) in dependents(level) {
            add_to_group(&mut *level, entry_number, &column);
        }
    }
}

/// The columns that are read of each table whose primary key is grouped by, each with the number of the table's entry.
unsafe fn dependents(query: *mut Query) -> Vec<(usize, Column)> {
    let entries = list::items::<RangeTblEntry>((*query).rtable);
    let keys = list::pointers::<Node>(pg_sys::get_sortgrouplist_exprs((*query).groupClause, (*query).targetList));
    let grouped: Vec<(usize, i16)> = keys.into_iter().filter_map(|key| column_behind(&entries, key)).collect();
    let reads = QueryUsage::of(query).reads;
    let mut found = Vec::new();
    for (entry_number, entry) in (1..).zip(&entries) {
        if entry.rtekind != pg_sys::RTEKind::RTE_RELATION {
            continue;
        }
        let table = Relation::new(entry.relid.to_u32());
        let Some(primary_key) = table.indexes().into_iter().find(|index| index.is_primary) else { continue };
        let (keys, others): (Vec<Column>, Vec<Column>) =
            table.columns().into_iter().partition(|column| grouped.contains(&(entry_number, column.number)));
        if !primary_key.columns.iter().flatten().all(|name| keys.iter().any(|key| key.name == *name)) {
            continue;
        }
        for column in others {
            let is_read = reads.iter().any(|read| read.relation == table && read.columns.contains(&column));
            if is_read && column.declared_type().equals.is_some() {
                found.push((entry_number, column));
            }
        }
    }
    found
}

/// The numbers of an entry and of its column, if the node is a plain column at this level of the query.
unsafe fn column_behind(entries: &[&RangeTblEntry], node: *mut Node) -> Option<(usize, i16)> {
    let var = list::cast::<pg_sys::Var>(node, NodeTag::T_Var)?;
    if var.varlevelsup != 0 || var.varattno < 1 {
        return None;
    }
    match compat::aliased(entries[var.varno as usize - 1]) {
        Some(aliased) => column_behind(entries, list::pointers(aliased)[var.varattno as usize - 1]),
        None => Some((var.varno as usize, var.varattno)),
    }
}

unsafe fn add_to_group(query: &mut Query, entry_number: usize, column: &Column) {
    let targets = list::items::<TargetEntry>(query.targetList);
    let reference = targets.iter().map(|target| target.ressortgroupref).max().unwrap_or(0) + 1;
    let (of, modifier, collation) = column.of;
    let var = pg_sys::makeVar(entry_number as i32, column.number, of, modifier, collation, 0);
    let hidden = pg_sys::makeTargetEntry(var.cast(), targets.len() as i16 + 1, std::ptr::null_mut(), true);
    (*hidden).ressortgroupref = reference;
    query.targetList = pg_sys::lappend(query.targetList, hidden.cast());

    let clause = list::zeroed::<pg_sys::SortGroupClause>();
    (*clause).type_ = NodeTag::T_SortGroupClause;
    (*clause).tleSortGroupRef = reference;
    query.groupClause = pg_sys::lappend(query.groupClause, clause.cast());
}
