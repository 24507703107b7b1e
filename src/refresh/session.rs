//! Runs a table's SQL the same way in every session.
//!
//! A policy or a function can read `session_user`, or a setting such as `app.tenant`. A refresh runs in a background
//! worker, or in the session of whoever reads a table downstream, and neither may decide which rows the owner gets.
//! So such a query runs with the owner as session user, and with the settings that a new session of the owner's has,
//! overlaid with those that its creator had set.

use crate::catalog::definitions::{self, Definition};
use crate::catalog::role_settings;
use crate::error::Result;
use crate::pg::backend::identity::Role;
use crate::pg::backend::session;
use crate::pg::relation::Relation;
use std::collections::BTreeMap;

/// Runs the owner's SQL with the settings of creation, and lets it leave nothing in another role's session.
pub fn as_owner<T>(definition: &Definition, work: impl FnOnce() -> Result<T>) -> Result<T> {
    definition.table.owner()?.run(&definition.settings, work)
}

/// As [`as_owner`], for a query that may depend on more than rows and PostgreSQL's own settings.
pub fn in_owners_session<T>(definition: &Definition, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let owner = definition.table.owner()?;
    let mut settings: Vec<String> = custom_defaults(owner)?.iter().map(assignment).collect();
    settings.extend(definition.settings.iter().cloned());
    owner.run(&settings, || session::with_session_user(owner, work))
}

/// These settings, with the custom ones that this session has set and those that the table had before.
pub fn with_custom_settings(table: Relation, settings: &[String]) -> Result<Vec<String>> {
    let mut custom = BTreeMap::new();
    if let Some(earlier) = definitions::find(table)? {
        custom.extend(earlier.settings.iter().filter_map(|setting| custom_assignment(setting)));
    }
    let defaults = custom_defaults(table.owner()?)?;
    for setting in session::custom_settings() {
        if setting.value.is_empty() {
            continue;
        }
        if defaults.get(&setting.name) == Some(&setting.value) {
            custom.remove(&setting.name);
        } else {
            custom.insert(setting.name, setting.value);
        }
    }
    let builtin = settings.iter().filter(|setting| custom_assignment(setting).is_none());
    Ok(builtin.cloned().chain(custom.iter().map(assignment)).collect())
}

/// The custom settings of a new session of the role's. A setting that only this session has is empty there.
fn custom_defaults(role: Role) -> Result<BTreeMap<String, String>> {
    let known = session::custom_settings().into_iter();
    let mut defaults: BTreeMap<String, String> = known.map(|setting| (setting.name, setting.server_value)).collect();
    defaults.extend(role_settings::of(role)?.iter().filter_map(|setting| custom_assignment(setting)));
    Ok(defaults)
}

/// The name and the value in `name=value`, if the name is a custom one.
fn custom_assignment(setting: &str) -> Option<(String, String)> {
    let (name, value) = setting.split_once('=')?;
    if session::is_custom(name) { Some((name.to_lowercase(), value.to_string())) } else { None }
}

fn assignment((name, value): (&String, &String)) -> String {
    format!("{name}={value}")
}
