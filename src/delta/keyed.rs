//! The steps that keyed operators share: finding the keys that changed, and the input rows that have those keys.

use super::clauses::{as_input, both_equal, both_null, same_key, subquery, union_all};
use super::context::RuleContext;
use super::plain;
use super::runtime::Rows;
use crate::error::{Error, Result};
use crate::physical::{KeyedAccess, KeyedInput, Search};
use crate::plan::{Col, NodeId, Plan, SortKey};
use crate::sql::{Sql, sql};

/// Past this many combinations of NULL keys, one slower branch serves them all.
const MOST_BRANCHES: usize = 16;

/// That slower branch would scan its input for each key, so searches for each key get more branches.
const MOST_BRANCHES_FOR_EACH_KEY: usize = 256;

/// A preview that has no index scans for this many keys. For more, running the whole query is cheaper.
const MOST_SCANS: u64 = 8;

/// The planner weighs each equality of a join against the others, which takes minutes for a thousand. So it is shown
/// only as many as an index can have columns.
const MOST_EQUALITIES: usize = 32;

/// The distinct keys in the change of a node's input, if it has any rows.
pub fn changed_keys(context: &mut RuleContext, id: NodeId, keys: &[Col], change: &Sql) -> Result<Option<Rows>> {
    distinct_keys(context, format!("keys_{id}"), keys, change)
}

/// The distinct keys of the rows that a rule has marked in the column `unsure`, if there are such rows.
pub fn unsure_keys(context: &mut RuleContext, id: NodeId, keys: &[Col], rows: &Rows) -> Result<Option<Rows>> {
    distinct_keys(context, format!("unsure_{id}"), keys, &sql!("SELECT * FROM {rows} WHERE unsure", rows))
}

/// Without key columns, all rows have the same empty key.
fn distinct_keys(context: &mut RuleContext, name: String, keys: &[Col], query: &Sql) -> Result<Option<Rows>> {
    let distinct = plain::per_group(keys, Vec::new(), &subquery(query, sql!("changed")));
    Ok(context.query(name, &distinct)?.unless_empty())
}

/// The current rows of the input that have one of the `wanted` keys, as an item of `FROM`.
pub fn input_rows(context: &mut RuleContext, input: &KeyedInput, wanted: &Rows) -> Result<Sql> {
    let query = match &input.access {
        KeyedAccess::Fetch => fetch_rows(context, input, wanted)?,
        KeyedAccess::Join(search) => {
            let rows = context.searched(search)?;
            join_rows(context, input, wanted, &rows)?
        }
    };
    Ok(as_input(&query))
}

/// What the search for one key is made of. It can read that key's row under the name `wanted`.
pub struct KeyRows<'a> {
    /// The searched node's rows, as the item `input`.
    pub from: &'a Sql,
    /// The condition that a row of `input` has the key.
    pub same_key: Sql,
    search: &'a Search,
    null_columns: Vec<Col>,
}

impl KeyRows<'_> {
    /// The list for `ORDER BY`. The planner does not take a column that is NULL for a constant, so it finds the order
    /// in an index only if such columns come first.
    pub fn order_by(&self, order: &[SortKey]) -> Sql {
        let direction = if self.search.is_backward(order) { sql!("DESC") } else { sql!("ASC") };
        let mut keys: Vec<Sql> =
            self.null_columns.iter().map(|column| sql!("input.{column} {direction}", column, direction)).collect();
        for key in order {
            keys.push(key.template().fill(|_| sql!("input.{column}", column = key.column)));
        }
        Sql::list(keys)
    }
}

/// A query that runs `select` for each of the `wanted` rows, whose first columns are those that the search is given.
/// NULL matches NULL, as in `GROUP BY`.
pub fn for_each_key(
    context: &mut RuleContext,
    search: &Search,
    wanted: &Rows,
    select: impl Fn(&KeyRows) -> Sql,
) -> Result<Sql> {
    let from = &as_input(&context.searched(search)?);
    if context.has_long_scan() && context.runtime.is_preview() && wanted.count > MOST_SCANS {
        return Err(Error::NoPreview);
    }
    let keys = &search.equal;
    let branch = |same_key: Sql, null_columns: Vec<Col>, is_in_branch: Sql| {
        let found = subquery(&select(&KeyRows { from, same_key, search, null_columns }), sql!("found"));
        sql!(
            "SELECT found.* FROM {wanted} AS wanted\nCROSS JOIN LATERAL {found}\nWHERE {is_in_branch}",
            wanted,
            found,
            is_in_branch
        )
    };
    let patterns = context.runtime.null_patterns(wanted, keys.len(), MOST_BRANCHES_FOR_EACH_KEY)?;
    let Some(patterns) = patterns.filter(|patterns| !patterns.is_empty()) else {
        return Ok(branch(same_key(context.plan, keys), Vec::new(), sql!("true")));
    };
    let mut branches = Vec::new();
    for is_null in &patterns {
        let mut null_columns = Vec::new();
        let mut tests = Vec::new();
        for (&key, &is_null) in keys.iter().zip(is_null) {
            if is_null {
                null_columns.push(key);
                tests.push(sql!("wanted.{key} IS NOT DISTINCT FROM NULL", key));
            } else {
                tests.push(sql!("wanted.{key} IS DISTINCT FROM NULL", key));
            }
        }
        branches.push(branch(same_key_with_nulls(context.plan, keys, is_null), null_columns, Sql::all(tests)));
    }
    Ok(union_all(branches))
}

fn fetch_rows(context: &mut RuleContext, input: &KeyedInput, wanted: &Rows) -> Result<Sql> {
    let columns = &context.plan[input.node].columns;
    let state = context.program.state(input.node);
    let rows = context.runtime.fetch(format!("input_of_{wanted}"), state, Some(wanted))?;
    Ok(sql!("SELECT {list} FROM {rows}", list = Sql::list(columns), rows))
}

/// A query for those of the input's `rows` that have one of the `wanted` keys.
///
/// A condition that lets NULLs match can use neither an index on the keys nor a hash of them. So each combination of
/// NULLs in the wanted keys gets a branch of its own: `(1, 2)` is found by two equalities, and `(1, NULL)` by one.
pub fn join_rows(context: &mut RuleContext, input: &KeyedInput, wanted: &Rows, rows: &Sql) -> Result<Sql> {
    let plan = context.plan;
    let conditions: Vec<Sql> = match context.runtime.null_patterns(wanted, input.keys.len(), MOST_BRANCHES)? {
        Some(patterns) => patterns.iter().map(|is_null| same_key_with_nulls(plan, &input.keys, is_null)).collect(),
        None => vec![same_key(plan, &input.keys)],
    };
    let rows = as_input(rows);
    let branch = |on: Sql| sql!("SELECT input.* FROM {wanted} AS wanted\nJOIN {rows} ON {on}", wanted, rows, on);
    Ok(union_all(conditions.into_iter().map(branch)))
}

/// The condition that `input` and `wanted` have the same key, and that it is NULL in exactly the given columns.
fn same_key_with_nulls(plan: &Plan, keys: &[Col], is_null: &[bool]) -> Sql {
    let mut tests = Vec::new();
    for (&key, &is_null) in keys.iter().zip(is_null) {
        tests.push(if is_null { both_null(key) } else { both_equal(plan, key) });
    }
    if tests.len() > MOST_EQUALITIES {
        let hidden = Sql::all(tests.split_off(MOST_EQUALITIES));
        tests.push(sql!("({hidden}) IS TRUE", hidden));
    }
    Sql::all(tests)
}
