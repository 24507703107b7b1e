//! The stores in which a hub keeps its copies of the shards' fragments.

use super::compile::{Compiled, compile};
use super::session::as_owner;
use super::storage;
use crate::catalog::definitions::Definition;
use crate::error::Result;
use crate::pg::relation::{Relation, invalidation};
use crate::query::Sharded;
use crate::shards;
use std::rc::Rc;

/// What the table compiles to once its shards have said what they can do. The caller holds its refresh lock.
pub fn surveyed(definition: &Definition, compiled: Rc<Compiled>) -> Result<Rc<Compiled>> {
    if survey(definition, &compiled)? { compile(definition) } else { Ok(compiled) }
}

/// Asks the table's shards, if it has any. Tells whether it has to be compiled again.
pub fn survey(definition: &Definition, compiled: &Compiled) -> Result<bool> {
    let Some(sharded) = &compiled.analysis.sharded else { return Ok(false) };
    as_owner(definition, || shards::survey(definition.table, sharded))
}

/// Gives a table that has just lost its stores empty copies, which no mark stands for.
pub fn start_afresh(definition: &Definition, compiled: &Compiled) -> Result<()> {
    if let Some((program, sharded)) = compiled.program.as_ref().zip(compiled.sharded()) {
        for copy in sharded.copies() {
            storage::create_side_table_for(definition, program, copy)?;
        }
        // The plan has the copies' OIDs.
        invalidation::invalidate_at_once(definition.table);
    }
    shards::start_afresh(definition.table, compiled.analysis.sharded.as_ref())
}

pub fn are_there(compiled: &Compiled) -> bool {
    compiled.sharded().into_iter().flat_map(Sharded::copies).all(|copy| Relation::find(&copy.table).is_some())
}
