//! Lets the entities of histories and dimensions keep their surrogate keys when a label of an enum is renamed.

use super::type2::added_names;
use crate::catalog::{definitions, key_claims, named_locks, system_catalogs};
use crate::error::Result;
use crate::pg::transaction::lock::LockMode;
use crate::sql::Sql;

/// `of` is the OID of the enum.
pub fn follow_label(of: u32, old: &str, new: &str) -> Result<()> {
    for definition in definitions::among(&system_catalogs::relations_holding(of)?)? {
        let Some(options) = definition.options.type2() else { continue };
        let table = definition.table;
        let mut columns = table.columns();
        columns.retain(|column| column.base_type_and_modifier().0.to_u32() == of);
        let [_, _, valid_from, ..] = added_names(options);
        for (position, part) in (0..).zip(options.versions.key.iter().chain([&valid_from])) {
            if columns.iter().any(|column| Sql::name(&column.name) == *part) {
                // No refresh may see the old labels together with the new claims.
                named_locks::refresh(table).take(LockMode::Exclusive);
                key_claims::rename_label(table, position, old, new)?;
            }
        }
    }
    Ok(())
}
