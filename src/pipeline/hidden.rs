//! Creates and refreshes hidden tables. `catalog/holders.rs` says what those are.

use super::create::{create_dynamic_table, save_and_fill};
use super::data_age::reached_by_refresh;
use super::kinds;
use super::locks::lock_all;
use super::run::Pipeline;
use crate::catalog::refreshes::Starter;
use crate::dynamic::{self, NewDynamicTable};
use crate::error::Result;
use crate::options::Initialize;
use crate::pg::backend::identity::Role;
use crate::pg::relation::Relation;
use crate::refresh::Request;

/// Creates a hidden table that is `manual` and empty. The caller goes on to give it a holder, with `holders::hold`.
pub fn create_hidden_table(query: String, owner: Role) -> Result<Relation> {
    save_and_fill(dynamic::define_hidden(query, owner)?, Initialize::OnSchedule)
}

/// Gives a hidden table another query, as `or_replace` does.
pub fn replace_hidden_query(table: Relation, query: String) -> Result<()> {
    create_dynamic_table(NewDynamicTable { or_replace: true, ..NewDynamicTable::hidden(table.name()?, query) })?;
    Ok(())
}

/// Refreshes the table and none upstream of it. The caller has checked the current role's right to that.
pub fn refresh_alone(table: Relation) -> Result<()> {
    refresh_together(&[table], false)
}

/// As [`refresh_alone`], for tables that must all see their sources at one moment.
pub fn refresh_together(tables: &[Relation], rebuild: bool) -> Result<()> {
    let Some(&first) = tables.first() else { return Ok(()) };
    Pipeline::new(Starter::Call).repeat(first, |pipeline| {
        lock_all(tables);
        for &table in tables {
            let ready = pipeline.lock_and_prepare(table)?;
            pipeline.tables.push(ready);
        }
        pipeline.under_snapshot(first, |pipeline, now| {
            for ready in &mut pipeline.tables {
                let table = ready.definition.table;
                pipeline.current = Some(table);
                let data_timestamp = reached_by_refresh(table, Starter::Call, now)?;
                kinds::refresh(ready, Request { starter: Starter::Call, rebuild }, data_timestamp)?;
            }
            Ok(())
        })
    })
}
