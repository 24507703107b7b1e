//! Arrangements: side tables that hold the rows of a node without state, so that those can be indexed.
//!
//! An arrangement is not part of the plan. Nothing records it but its table, `freshet.store_ID_NODE`. While that table
//! exists, every refresh keeps it equal to the node. So it can come and go without a recompute.

use super::indexes::SearchIndex;
use super::planner;
use crate::catalog::definitions::Definition;
use crate::catalog::{self, row_security};
use crate::delta::{self, Edit};
use crate::error::Result;
use crate::pg::backend::{activity, identity};
use crate::pg::relation::Relation;
use crate::pg::transaction;
use crate::pg::transaction::lock::LockMode;
use crate::pg::transaction::snapshot;
use crate::physical::{Arranged, Lookups, Program};
use crate::plan::NodeId;
use crate::profile::{self, Holder, Work};
use crate::refresh::ready::ReadyTable;
use crate::refresh::session::as_owner;
use crate::refresh::storage;
use crate::rows::workspace::{self, Workspace};
use crate::sql::sql;

/// An index must do this well to replace an arrangement. Otherwise the two would take turns as the statistics waver.
const CLEARLY_ENOUGH: f64 = 0.5;

pub fn find_arrangements(program: &Program) -> Arranged {
    let existing = program.arrangements.iter().filter(|(_, state)| Relation::find(&state.table).is_some());
    existing.map(|(&id, _)| id).collect()
}

/// The arrangements that a reader can use under its snapshot, without a wait for a refresh that drops one.
pub fn readable_arrangements(definition: &Definition, program: &Program) -> Arranged {
    let mut readable = Arranged::new();
    for (&id, state) in &program.arrangements {
        let Some(table) = Relation::find(&state.table) else { continue };
        let is_there = table.try_lock(LockMode::AccessShare) && table.exists() && table.is_in_snapshot();
        if is_there && !storage::lacks_key_index(definition, state) {
            readable.insert(id);
        }
    }
    readable
}

/// Tells whether the node's rows could be stored. They may include one that raises an error, and that the query itself
/// never gets to. Must run as the table's owner.
pub fn create(ready: &ReadyTable, program: &Program, id: NodeId) -> Result<bool> {
    let definition = &ready.definition;
    let state = &program.arrangements[&id];
    let _stage = activity::show(format_args!("indexing the sources of {}", definition.table));
    let build = || {
        storage::create_side_table_for(definition, program, state)?;
        row_security::follow(definition.table)?;
        snapshot::see_own_writes();
        profile::watch(Relation::get(&state.table)?, Holder::Node(id));
        fill(definition, program, id)?;
        storage::ensure_key_index(definition, state)?;
        catalog::execute(&sql!("ANALYZE {table}", table = state.table))
    };
    match profile::during(Work::Arrangement(id), || transaction::in_subtransaction(build)) {
        Ok(()) => Ok(true),
        Err(cause) if cause.is_about_data() => Ok(false),
        Err(cause) => Err(cause),
    }
}

/// Makes the arrangement hold the node's rows, and writes only those that differ.
fn fill(definition: &Definition, program: &Program, id: NodeId) -> Result<()> {
    let query = delta::from_state(program, id);
    workspace::with(None, |workspace: &mut Workspace| {
        let new = identity::unforced_on(definition.table, || workspace.query(&query))?;
        let table = storage::open(definition, &program.arrangements[&id])?;
        let (written, _) = table.write(Edit::Replace { old: &table.fetch(None)?, new: &new }, false)?;
        profile::note(Work::Arrangement(id), |figures| {
            figures.rows_in = Some(new.count());
            figures.rows_out = Some(written.total());
        });
        Ok(())
    })
}

/// For after a recompute. Dropping the arrangement would wait for a dump, so that is only the last resort.
pub fn rebuild_arrangement(definition: &Definition, program: &Program, id: NodeId) -> Result<()> {
    let refill = || transaction::in_subtransaction(|| as_owner(definition, || fill(definition, program, id)));
    match profile::during(Work::Arrangement(id), refill) {
        Err(cause) if cause.is_about_data() => drop_arrangement(program, id),
        outcome => outcome,
    }
}

fn drop_arrangement(program: &Program, id: NodeId) -> Result<()> {
    catalog::execute(&sql!("DROP TABLE {table}", table = program.arrangements[&id].table))
}

/// Drops the arrangements whose lookups a user has since made an index for.
pub fn drop_needless_arrangements(ready: &ReadyTable, program: &Program) -> Result<()> {
    let has_checked = &ready.compiled.indexed_lookups.has_checked_arrangements;
    if has_checked.replace(true) {
        return Ok(());
    }
    let mut arranged = find_arrangements(program);
    for id in arranged.clone() {
        if !as_owner(&ready.definition, || is_needless(program, &arranged, id))? {
            continue;
        }
        if Relation::get(&program.arrangements[&id].table)?.try_lock(LockMode::AccessExclusive) {
            drop_arrangement(program, id)?;
            arranged.remove(&id);
        } else {
            has_checked.set(false);
        }
    }
    Ok(())
}

/// Whether each lookup that the arrangement has an index for would have one without it, and there is such a lookup.
fn is_needless(program: &Program, arranged: &Arranged, id: NodeId) -> Result<bool> {
    let mut others = arranged.clone();
    others.remove(&id);
    let key = &program.arrangements[&id].key;
    let mut lookups = Lookups::default();
    let mut is_replaced = false;
    for search in program.operators().flat_map(|(_, operator)| operator.method.searches()) {
        for lookup in lookups.follow(&program.plan, arranged, search) {
            if lookup.in_table.as_ref().is_none_or(|in_table| in_table.node != id) {
                continue;
            }
            let has_own_index =
                SearchIndex::for_lookup(program, arranged, &lookup).and_then(|index| index.find()).is_some();
            let has_key_index = lookup.in_table.as_ref().is_some_and(|search| key.starts_with(&search.columns()));
            let probe = delta::probe(program, &others, &lookup.search);
            if planner::share_of_allowance(&probe)? <= CLEARLY_ENOUGH {
                is_replaced |= has_own_index || has_key_index;
            } else if has_own_index || has_key_index {
                return Ok(false);
            }
        }
    }
    Ok(is_replaced)
}
