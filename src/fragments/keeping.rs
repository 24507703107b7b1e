//! Makes and drops the hidden tables that hold fragments.
//!
//! Each request has the whole queries. So a shard that has lost a fragment, or whose tables have changed under one, makes
//! it again without a word from anybody.

use super::query::{self, Fitted};
use crate::catalog::fragments::{self, KeptFragment};
use crate::catalog::{self, definitions, holders, named_locks};
use crate::error::Result;
use crate::pg::backend::identity::{self, Role};
use crate::pg::backend::session;
use crate::pg::relation::Relation;
use crate::pg::transaction::lock::LockMode;
use crate::pipeline;
use crate::shards::messages::Request;
use crate::sql::{QualifiedName, sql};
use std::collections::BTreeSet;

/// The request's fragments, in its order. The key's other fragments are dropped.
pub fn keep_exactly(request: &Request) -> Result<Vec<KeptFragment>> {
    let mut others = fragments::of(&request.key, Role::current())?;
    let mut kept = Vec::new();
    for wanted in &request.fragments {
        let fitted = query::fit(&wanted.query, &request.settings)?;
        match others.iter().position(|other| other.number == wanted.number) {
            Some(index) if has_query(others[index].table, &fitted)? => kept.push(others.remove(index)),
            _ => kept.push(create(&request.key, wanted.number, fitted)?),
        }
    }
    for fragment in &kept {
        follow_custom_settings(fragment.table)?;
    }
    holders::drop_tables(&others.iter().map(|other| other.table).collect::<Vec<_>>())?;
    Ok(kept)
}

/// A rename on the shard changes the table's query. The hub goes by names, so the fragment must not follow.
fn has_query(table: Relation, fitted: &Fitted) -> Result<bool> {
    let definition = definitions::get(table)?;
    let settings = identity::with_settings(&fitted.settings, identity::pinned_settings);
    let has_settings = settings.iter().all(|setting| definition.settings.contains(setting));
    Ok(definition.query == fitted.query.as_str() && has_settings && !definition.progress.failure_state.broken)
}

/// A policy may read a setting such as `app.tenant`. It must get what the hub's connection has now.
fn follow_custom_settings(table: Relation) -> Result<()> {
    let mut definition = definitions::get(table)?;
    let mut settings = definition.settings.clone();
    settings.retain(|setting| !setting.split('=').next().is_some_and(session::is_custom));
    let custom = session::custom_settings().into_iter().filter(|setting| !setting.value.is_empty());
    settings.extend(BTreeSet::from_iter(custom.map(|setting| format!("{}={}", setting.name, setting.value))));
    if settings == definition.settings {
        return Ok(());
    }
    named_locks::refresh(table).take(LockMode::Exclusive);
    definition.settings = settings;
    definition.save()
}

fn create(key: &String, number: i32, fitted: Fitted) -> Result<KeptFragment> {
    let create_table = || pipeline::create_hidden_table(fitted.query.to_string(), Role::current());
    let table = identity::with_settings(&fitted.settings, create_table)?;
    let anchor = QualifiedName::internal(format!("mark_{}", definitions::get(table)?.id));
    catalog::execute(&sql!("CREATE TYPE {anchor} AS ()", anchor))?;
    let fragment = KeptFragment { table, anchor: Relation::get(&anchor)?, number, asked_mark: None, given: None };
    fragment.add(key)?;
    Ok(fragment)
}
