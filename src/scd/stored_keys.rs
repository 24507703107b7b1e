//! Claims the surrogate keys that a table was given without claims, so that no new entity gets one of them.
//!
//! 0.1.0 made no claims. A history needs none either until a column of its key becomes text.

use super::columns;
use super::key_part::{KeyedTable, Spellings};
use super::surrogate::SurrogateKeys;
use super::type2::added_names;
use crate::catalog::builder_options::Type2Options;
use crate::catalog::definitions::Definition;
use crate::error::Result;
use crate::pg::relation::Column;
use crate::refresh;
use crate::sql::{Sql, Type, sql};

/// Tells whether the table needed claims and had none, in which case it has them now. The caller has locked the table
/// for writing.
pub fn claim_stored_keys(definition: &Definition) -> Result<bool> {
    let Some(options) = definition.options.type2() else { return Ok(false) };
    if options.claims_keys {
        return Ok(false);
    }
    let table = definition.table;
    let Some((entity, start)) = key_columns(options, &table.columns()) else { return Ok(false) };
    let entity = entity.iter().map(|(name, of)| (name.clone(), of)).collect();
    let [version_sk, durable_sk, valid_from, ..] = added_names(options);
    let keyed = KeyedTable { id: definition.id, settings: &definition.settings };
    let spellings = if definition.kind.keeps_history() { Spellings::Ignored } else { Spellings::Merged };
    let keys = SurrogateKeys::new(&keyed, entity, (valid_from, &start), spellings)?;
    if !keys.need_claims() {
        return Ok(false);
    }
    let query = keys.claim_stored(&sql!("{name}", name = table.name()?), &durable_sk, &version_sk);
    refresh::as_owner(definition, || columns::finds_row_in(table, &query))?;
    Ok(true)
}

/// The columns of the key with their types, and the type of `valid_from`. `None` if the table has lost one of those
/// or one of its surrogate keys.
fn key_columns(options: &Type2Options, columns: &[Column]) -> Option<(Vec<(Sql, Type)>, Type)> {
    columns::named(columns, &options.added.version_sk)?;
    columns::named(columns, &options.added.durable_sk)?;
    let start = columns::named(columns, &options.added.valid_from)?;
    let mut entity = Vec::new();
    for part in &options.versions.key {
        let column = columns.iter().find(|column| Sql::name(&column.name) == *part)?;
        entity.push((part.clone(), column.declared_type()));
    }
    Some((entity, start.declared_type()))
}
