//! Names the indexes that a refresh could use on its sources. freshet never creates an index on a user's table.

use crate::catalog::definitions::Definition;
use crate::error::Result;
use crate::pg::ffi::{error, text};
use crate::pg::relation::Relation;
use crate::physical::{Lookup, Program};
use crate::plan::{Col, Expr, Op, Source};
use crate::query;
use crate::refresh::compile::compile;
use crate::sql::{Sql, sql};

/// Tells the table's creator if its refreshes would scan a source.
pub fn advise_indexes(definition: &Definition) -> Result<()> {
    let compiled = compile(definition)?;
    let Some(program) = &compiled.program else { return Ok(()) };
    let advice = missing_indexes(definition, program)?;
    if !advice.is_empty() {
        let message = format!("refreshes of {} may scan a source for lack of an index", definition.table);
        error::notice(message, advice.join("\n"));
    }
    Ok(())
}

/// A statement for each search of a source that no index serves, or a comment if no index could.
pub fn missing_indexes(definition: &Definition, program: &Program) -> Result<Vec<String>> {
    let mut advice = Vec::new();
    for lookup in &program.source_lookups {
        let Op::Scan { source, names } = &program.plan[lookup.node].op else { continue };
        if let Some(line) = advice_on(definition, lookup, source, names)?
            && !advice.contains(&line)
        {
            advice.push(line);
        }
    }
    Ok(advice)
}

fn advice_on(
    definition: &Definition,
    lookup: &Lookup,
    source: &Source,
    names: &[(Col, String)],
) -> Result<Option<String>> {
    let table = Relation::new(source.id);
    let name_of = |value: &Expr| value.as_column()?.definition_in(names).cloned();
    // An expression has no name, here or in an index. So any index on an expression is taken to serve any other.
    let searched: Vec<Option<String>> = lookup.values.iter().map(name_of).collect();
    if table.indexes().iter().any(|index| searched.contains(&index.columns[0])) {
        return Ok(None);
    }

    let mut columns: Vec<Sql> = searched.iter().flatten().map(|name| text::readable_name(name)).collect();
    columns.dedup();
    if !columns.is_empty() {
        return Ok(Some(format!("CREATE INDEX ON {table} ({});", Sql::list(columns))));
    }

    let by_name = |part: &Expr| name_of(part).map(|name| Expr::constant(text::readable_name(&name)));
    let value = sql!("({value})", value = lookup.values[0].replace(&by_name));
    let select = sql!("SELECT {value} FROM {table}", value, table = source.name);
    let is_immutable = definition.table.owner()?.run(&definition.settings, || query::is_immutable(&select))?;
    if is_immutable {
        Ok(Some(format!("CREATE INDEX ON {table} ({value});")))
    } else {
        Ok(Some(format!("-- No index can hold {value}. Keep it in a column of {table}.")))
    }
}
