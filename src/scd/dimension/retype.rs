//! A dimension's query is written for the types that its key had. After `text` has become `citext`, for example, that
//! query would give one entity several surrogate keys.

use crate::catalog::definitions::Definition;
use crate::error::Result;
use crate::query::OutputColumn;
use crate::scd::columns::broken;
use crate::scd::key_part::{KeyPart, KeyedTable, Spellings};
use crate::sql::{Sql, Type};

/// Finds the dimension broken if its query gives a column of the key a type that needs other surrogate keys.
pub fn check_key_types(definition: &Definition, outputs: &[OutputColumn]) -> Result<()> {
    let Some(options) = definition.options.type2() else { return Ok(()) };
    let table = KeyedTable { id: definition.id, settings: &definition.settings };
    for (column, output) in definition.table.columns().iter().zip(outputs) {
        let name = Sql::name(&column.name);
        let stored_type = column.declared_type();
        if stored_type == output.of || !options.versions.key.contains(&name) {
            continue;
        }
        let part = |of: &Type| KeyPart::new(&table, 0, name.clone(), of, Spellings::Merged);
        if !part(&stored_type)?.serves(&part(&output.of)?) {
            let cause = format!(
                "its key column {} has become {}, which needs other surrogate keys; \
                 call create_dimension with or_replace",
                column.name,
                output.of.declaration()
            );
            return Err(broken(definition.table, cause));
        }
    }
    Ok(())
}
