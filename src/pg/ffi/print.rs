//! Prints a query, and mends what PostgreSQL would print as a syntax error or as something else.
//!
//! freshet stores a query as text and parses it again, so the text must mean what the tree meant. PostgreSQL's printer
//! misses that in five cases, each of which has a function here. Where no change to the tree helps, the part is cut out
//! and printed as a parameter, and the right SQL is put in its place afterwards.
//!
//! For example, in `SELECT u FROM a JOIN b USING (id) AS u` the row `u` would print as `ROW(a.id)`, whose field is `f1`
//! and not `id`. So it is printed as `$1`, which is then replaced by `u.*::record`.
//!
//! Each function is `unsafe` because it must be given a valid analyzed query, or a part of one. Every node is cast by
//! its tag, or by the list that it is in.
#![allow(unsafe_op_in_unsafe_fn)]

use super::{compat, list, text, tree};
use crate::sql::{Sql, sql};
use pgrx::pg_sys::{self, Node, NodeTag, Query, RowExpr};
use std::collections::HashMap;

/// The query as SQL that reads back the same. The tree is changed, and is of no use afterwards.
pub unsafe fn print_mended(query: *mut Query) -> Sql {
    qualify_columns(&mut *query);
    // The SQL for each part that is cut out. The first is printed as `$1`.
    let mut cuts = Vec::new();
    let levels = levels(query);
    for level in &levels {
        pad_empty_values(level);
    }
    cut_using_aliases(&levels, &mut cuts);
    for level in &levels {
        cut_repeated_group_keys(level, &mut cuts);
    }
    let cycle_marks: Vec<[String; 2]> = levels.iter().flat_map(|level| cycle_marks(level)).collect();
    let mut printed = text::owned(pg_sys::pg_get_querydef(query, false)).unwrap_or_default();
    for [misprinted, mended] in cycle_marks {
        printed = printed.replace(&misprinted, &mended);
    }
    let printed = Sql::trusted(printed.trim().into());
    if cuts.is_empty() { printed } else { printed.fill(|index| cuts[index].clone()) }
}

/// With only one table, columns print without its name, and `ORDER BY` would then take them for outputs. A second entry
/// in the range table prevents that.
unsafe fn qualify_columns(query: &mut Query) {
    if query.commandType != pg_sys::CmdType::CMD_SELECT {
        return;
    }
    let entry = list::zeroed::<pg_sys::RangeTblEntry>();
    (*entry).type_ = NodeTag::T_RangeTblEntry;
    (*entry).rtekind = pg_sys::RTEKind::RTE_RESULT;
    (*entry).eref = pg_sys::makeAlias(c"*RESULT*".as_ptr(), std::ptr::null_mut());
    query.rtable = pg_sys::lappend(query.rtable, entry.cast());
}

/// PostgreSQL prints rows without columns as `VALUES ()`. With a column that nothing selects they read back the same.
unsafe fn pad_empty_values(level: &Query) {
    for entry in list::items::<pg_sys::RangeTblEntry>(level.rtable) {
        let is_values = entry.rtekind == pg_sys::RTEKind::RTE_VALUES;
        if !is_values || level.commandType != pg_sys::CmdType::CMD_SELECT || !(*entry.eref).colnames.is_null() {
            continue;
        }
        (*entry.eref).colnames = list::of([pg_sys::makeString(text::palloc("column1"))]);
        for index in 0..list::cells(entry.values_lists).len() {
            let null = pg_sys::makeNullConst(pg_sys::INT4OID, -1, pg_sys::InvalidOid);
            (*(*entry.values_lists).elements.add(index)).ptr_value = list::of([null]).cast();
        }
    }
}

/// PostgreSQL prints a key of a grouping set as its expression, which reads back as the first output that has it.
/// So a later output with the same expression is named by its position.
unsafe fn cut_repeated_group_keys(level: &Query, cuts: &mut Vec<Sql>) {
    if level.groupingSets.is_null() {
        return;
    }
    let targets = list::items::<pg_sys::TargetEntry>(level.targetList);
    let mut last_reference = targets.iter().map(|target| target.ressortgroupref).max().unwrap_or(0);
    for clause in list::pointers::<pg_sys::SortGroupClause>(level.groupClause) {
        let key = &*pg_sys::get_sortgroupclause_tle(clause, level.targetList);
        let earlier = &targets[..key.resno as usize - 1];
        if key.resjunk || !earlier.iter().any(|target| pg_sys::equal(target.expr.cast(), key.expr.cast())) {
            continue;
        }
        cuts.push(sql!("{position}", position = i32::from(key.resno)));
        let parameter = tree::parameter(cuts.len(), key.expr.cast());
        let number = list::cells(level.targetList).len() as i16 + 1;
        let stand_in = pg_sys::makeTargetEntry(parameter.cast(), number, std::ptr::null_mut(), true);
        last_reference += 1;
        (*stand_in).ressortgroupref = last_reference;
        // A list that is not empty keeps its address.
        pg_sys::lappend(level.targetList, stand_in.cast());
        replace_reference(level.groupingSets, key.ressortgroupref, last_reference);
        (*clause).tleSortGroupRef = last_reference;
    }
}

/// Makes the grouping sets name the key `new` wherever they name `old`.
unsafe fn replace_reference(sets: *mut pg_sys::List, old: u32, new: u32) {
    for set in list::items::<pg_sys::GroupingSet>(sets) {
        if set.kind != pg_sys::GroupingSetKind::GROUPING_SET_SIMPLE {
            replace_reference(set.content, old, new);
            continue;
        }
        for index in 0..list::cells(set.content).len() {
            let cell = (*set.content).elements.add(index);
            if (*cell).int_value == old as i32 {
                (*cell).int_value = new as i32;
            }
        }
    }
}

/// PostgreSQL prints the marks of `CYCLE` with casts, where it reads only constants. Gives, for each clause,
/// the text that PostgreSQL prints and the text that must replace it.
unsafe fn cycle_marks(level: &Query) -> Vec<[String; 2]> {
    let mut spellings = Vec::new();
    for cte in list::items::<pg_sys::CommonTableExpr>(level.cteList) {
        let Some(cycle) = cte.cycle_clause.as_ref() else { continue };
        let marks = [cycle.cycle_mark_value, cycle.cycle_mark_default];
        let printed = marks.map(|mark| tree::deparse_plainly(mark).to_string());
        let constants = printed.each_ref().map(|mark| match mark.rsplit_once("::") {
            Some(("NULL", _)) => "NULL".into(),
            Some((literal, of)) => format!("{of} {literal}"),
            None => mark.clone(),
        });
        spellings.push([printed, constants].map(|[value, default]| format!(" TO {value} DEFAULT {default} USING ")));
    }
    spellings
}

/// PostgreSQL prints the alias of a `USING` clause as `ROW(...)`, which has other names for its fields.
unsafe fn cut_using_aliases(levels: &[&Query], cuts: &mut Vec<Sql>) {
    // For each row, the queries that it is in, innermost last.
    let mut enclosing: HashMap<*mut Node, Vec<&Query>> = HashMap::new();
    let mut entries = levels.iter().flat_map(|level| list::items::<pg_sys::RangeTblEntry>(level.rtable));
    if entries.all(|entry| entry.join_using_alias.is_null()) {
        return;
    }
    for &level in levels {
        tree::walk(std::ptr::from_ref(level).cast_mut().cast(), &mut |node| {
            // Where one field is selected from the row, any names will do that read back the same.
            if let Some(selection) = list::cast::<pg_sys::FieldSelect>(node, NodeTag::T_FieldSelect) {
                name_fields_by_number(selection.arg.cast());
            } else if named_fields(node).is_some() {
                enclosing.entry(node).or_default().push(level);
            }
        });
    }
    for (node, levels) in enclosing {
        let Some(alias) = using_alias(&*node.cast(), &levels) else { continue };
        cuts.push(sql!("{alias}.*::record", alias = Sql::name(&alias)));
        const { assert!(size_of::<pg_sys::Param>() <= size_of::<RowExpr>()) };
        *node.cast::<pg_sys::Param>() = *tree::parameter(cuts.len(), node).cast();
    }
}

/// Gives a row's fields the names that `ROW(...)` would: `f1`, `f2` and so on.
unsafe fn name_fields_by_number(node: *mut Node) {
    let Some(names) = named_fields(node) else { return };
    let numbered = (1..=names.len()).map(|number| pg_sys::makeString(text::palloc(&format!("f{number}"))));
    (*node.cast::<RowExpr>()).colnames = list::of(numbered);
}

/// The names of the fields, if the node makes a `record` whose fields have other names than `ROW(...)` gives them.
pub unsafe fn named_fields(node: *mut Node) -> Option<Vec<String>> {
    let row = list::cast::<RowExpr>(node, NodeTag::T_RowExpr)?;
    let names = list::strings(row.colnames);
    let has_own_names = names.iter().zip(1..).any(|(name, number)| *name != format!("f{number}"));
    (row.row_typeid == pg_sys::RECORDOID && has_own_names).then_some(names)
}

/// The alias of the innermost `USING` clause that has the row's fields as its columns.
unsafe fn using_alias(row: &RowExpr, levels: &[&Query]) -> Option<String> {
    for (levels_up, level) in levels.iter().rev().enumerate() {
        for (index, entry) in list::items::<pg_sys::RangeTblEntry>(level.rtable).into_iter().enumerate() {
            let Some(alias) = entry.join_using_alias.as_ref() else { continue };
            let (_, all_columns) = compat::expand_entry(entry, index + 1);
            let columns = pg_sys::list_truncate(all_columns, entry.joinmergedcols);
            pg_sys::IncrementVarSublevelsUp(columns.cast(), levels_up as i32, 0);
            if pg_sys::equal(without_nulling(columns).cast(), without_nulling(row.args).cast()) {
                return text::owned(alias.aliasname);
            }
        }
    }
    None
}

/// A copy in which no column tells which outer joins can make it NULL.
unsafe fn without_nulling(columns: *mut pg_sys::List) -> *mut Node {
    tree::copy(columns.cast(), &mut |node| {
        let var = list::cast::<pg_sys::Var>(node, NodeTag::T_Var)?;
        let copy = list::zeroed();
        *copy = compat::without_nulling(*var);
        Some(copy.cast())
    })
}

/// The query and all its subqueries, each before those within it.
unsafe fn levels<'a>(query: *mut Query) -> Vec<&'a Query> {
    let mut levels = Vec::new();
    tree::walk(query.cast(), &mut |node| levels.extend(list::cast::<Query>(node, NodeTag::T_Query)));
    levels
}
