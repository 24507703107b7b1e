//! Finds the outputs that are `now()` in some spelling, such as `localtimestamp` or `now() AT TIME ZONE 'utc'`. Each
//! holds the time at which its row last changed.
//!
//! The search follows a column through the subqueries, views, CTEs, joins and set operations that only pass it on.
#![allow(unsafe_op_in_unsafe_fn)]

use super::clock::{self, Inputs};
use super::function::builtin_name;
use crate::pg::ffi::{compat, list, text, tree};
use crate::pg::relation::types::describe_type;
use crate::sql::{Sql, sql};
use pgrx::pg_sys::{self, JoinType, Node, NodeTag, Query, RTEKind, TargetEntry};
use std::collections::BTreeMap;

/// Puts a NULL in the place of each such output. Gives their values as SQL, by their positions.
pub unsafe fn remove(query: &Query) -> BTreeMap<usize, Sql> {
    let mut found = BTreeMap::new();
    for (position, target) in list::pointers::<TargetEntry>(query.targetList).into_iter().enumerate() {
        let node = (*target).expr.cast::<Node>();
        if (*target).resjunk {
            continue;
        }
        let Some(value) = spelling_of_now(&[query], node) else { continue };
        found.insert(position, value);
        // Other expressions may read a column that is grouped by, so that has to stay a key.
        if !is_group_key(query, &*target) || !Inputs::of(node).row {
            let null = pg_sys::makeNullConst(pg_sys::exprType(node), pg_sys::exprTypmod(node), pg_sys::InvalidOid);
            (*target).expr = null.cast();
        }
    }
    found
}

unsafe fn is_group_key(query: &Query, target: &TargetEntry) -> bool {
    let keys = list::items::<pg_sys::SortGroupClause>(query.groupClause);
    keys.iter().any(|key| key.tleSortGroupRef == target.ressortgroupref)
}

/// The node as SQL, if it is the present time in every row. `levels` are the queries around it, innermost last.
unsafe fn spelling_of_now(levels: &[&Query], node: *mut Node) -> Option<Sql> {
    pg_sys::check_stack_depth();
    if !matches!(pg_sys::exprType(node), pg_sys::TIMESTAMPOID | pg_sys::TIMESTAMPTZOID) {
        return None;
    }
    if let Some(reading) = clock::reading(node) {
        return Some(reading.fill(|_| sql!("pg_catalog.now()")));
    }
    if let Some(var) = list::cast::<pg_sys::Var>(node, NodeTag::T_Var) {
        return in_column(levels, var);
    }
    let moment = converted_moment(node)?;
    let inner = spelling_of_now(levels, moment)?;
    let conversion = tree::copy_children(node, &mut |part| (part == moment).then(|| tree::parameter(1, part)));
    Some(tree::deparse(conversion).fill(|_| inner.clone()))
}

/// The argument, if the node only gives it another type, precision or time zone.
unsafe fn converted_moment(node: *mut Node) -> Option<*mut Node> {
    if let Some(cast) = list::cast::<pg_sys::RelabelType>(node, NodeTag::T_RelabelType) {
        return Some(cast.arg.cast());
    }
    if let Some((field, moment)) = clock::field_of(node, &["date_trunc"]) {
        let has_zone = list::cells((*node.cast::<pg_sys::FuncExpr>()).args).len() > 2;
        return (field.ends_with("second") && !has_zone).then_some(moment);
    }
    let call = list::cast::<pg_sys::FuncExpr>(node, NodeTag::T_FuncExpr)?;
    let is_constant = |argument: *mut Node| clock::constant(argument).is_some();
    match (builtin_name(call.funcid)?.as_str(), &list::pointers::<Node>(call.args)[..]) {
        ("timestamp" | "timestamptz" | "timezone", &[moment]) => Some(moment),
        ("timestamp" | "timestamptz", &[moment, precision]) if is_constant(precision) => Some(moment),
        ("timezone", &[zone, moment]) if is_constant(zone) => Some(moment),
        _ => None,
    }
}

unsafe fn in_column(levels: &[&Query], var: &pg_sys::Var) -> Option<Sql> {
    let query = levels[levels.len() - 1];
    // A grouping set puts NULLs into the keys that it lacks.
    if var.varlevelsup != 0 || var.varattno <= 0 || !query.groupingSets.is_null() {
        return None;
    }
    if !query.setOperations.is_null() {
        return in_branches(levels, var);
    }
    let entry = list::items::<pg_sys::RangeTblEntry>(query.rtable)[var.varno as usize - 1];
    if can_be_unmatched(query, var.varno) {
        return None;
    }
    match compat::aliased(entry) {
        Some(columns) => spelling_of_now(levels, list::pointers(columns)[var.varattno as usize - 1]),
        None => in_item(levels, entry, var),
    }
}

/// The column of a set operation, whose branches must all give the same value.
unsafe fn in_branches(levels: &[&Query], var: &pg_sys::Var) -> Option<Sql> {
    let query = levels[levels.len() - 1];
    let entries = list::items::<pg_sys::RangeTblEntry>(query.rtable);
    let mut values = Vec::new();
    for number in items_in(query.setOperations) {
        values.push(in_item(levels, entries[number as usize - 1], var)?);
    }
    values.dedup();
    if values.len() == 1 { values.pop() } else { None }
}

/// The column of a subquery or a CTE, with the type that `var` has.
unsafe fn in_item(levels: &[&Query], entry: &pg_sys::RangeTblEntry, var: &pg_sys::Var) -> Option<Sql> {
    let mut levels = levels[..levels.len() - entry.ctelevelsup as usize].to_vec();
    let inner = inner_query(levels[levels.len() - 1], entry)?;
    let output = pg_sys::get_tle_by_resno(inner.targetList, var.varattno).as_ref()?.expr.cast::<Node>();
    levels.push(inner);
    let value = spelling_of_now(&levels, output)?;
    if pg_sys::exprType(output) == var.vartype {
        return Some(value);
    }
    Some(describe_type((var.vartype, var.vartypmod, var.varcollid)).cast(&value))
}

/// The query behind an entry. If the entry is a CTE, `owner` is the query whose `WITH` defines it.
unsafe fn inner_query<'a>(owner: &'a Query, entry: &pg_sys::RangeTblEntry) -> Option<&'a Query> {
    match entry.rtekind {
        RTEKind::RTE_SUBQUERY => entry.subquery.as_ref(),
        RTEKind::RTE_CTE if !entry.self_reference => {
            let ctes = list::items::<pg_sys::CommonTableExpr>(owner.cteList);
            let cte = ctes.into_iter().find(|cte| text::owned(cte.ctename) == text::owned(entry.ctename))?;
            cte.ctequery.cast::<Query>().as_ref()
        }
        _ => None,
    }
}

/// Whether an outer join can put NULLs in the place of the item with this number.
unsafe fn can_be_unmatched(query: &Query, number: i32) -> bool {
    let mut optional = Vec::new();
    let mut unvisited = list::pointers::<Node>((*query.jointree).fromlist);
    while let Some(node) = unvisited.pop() {
        let Some(join) = list::cast::<pg_sys::JoinExpr>(node, NodeTag::T_JoinExpr) else { continue };
        if matches!(join.jointype, JoinType::JOIN_LEFT | JoinType::JOIN_FULL) {
            optional.extend(items_in(join.rarg));
        }
        if matches!(join.jointype, JoinType::JOIN_RIGHT | JoinType::JOIN_FULL) {
            optional.extend(items_in(join.larg));
        }
        unvisited.extend([join.larg, join.rarg]);
    }
    optional.contains(&number)
}

/// The numbers of the items in a tree of joins or of set operations.
unsafe fn items_in(top: *mut Node) -> Vec<i32> {
    let mut numbers = Vec::new();
    let mut unvisited = vec![top];
    while let Some(node) = unvisited.pop() {
        if let Some(join) = list::cast::<pg_sys::JoinExpr>(node, NodeTag::T_JoinExpr) {
            unvisited.extend([join.larg, join.rarg]);
        } else if let Some(operation) = list::cast::<pg_sys::SetOperationStmt>(node, NodeTag::T_SetOperationStmt) {
            unvisited.extend([operation.larg, operation.rarg]);
        } else if let Some(item) = list::cast::<pg_sys::RangeTblRef>(node, NodeTag::T_RangeTblRef) {
            numbers.push(item.rtindex);
        }
    }
    numbers
}
