//! Tells a user how a query is, or would be, refreshed.

use super::define::checked;
use crate::catalog::definitions::{self, Definition, TableKind};
use crate::catalog::visibility::is_visible;
use crate::error::{Error, Result};
use crate::options::RefreshMode;
use crate::pg::backend::identity::{self, Role};
use crate::pg::ffi::{error, text};
use crate::pg::relation::Relation;
use crate::plan::{Col, Expr, Op, Plan};
use crate::refresh::compile::compile;
use crate::sql::{Sql, sql};
use crate::{delta, query};

/// Why the query would be refreshed in full, if it would.
pub fn explain_query(query: &str) -> Result<Option<String>> {
    let analysis = checked(&query::define(query)?, Role::current(), &identity::pinned_settings(), RefreshMode::Auto)?;
    Ok(analysis.plan.err().map(|unsupported| unsupported.0))
}

pub fn explain(table: Relation) -> Result<Vec<String>> {
    let definition = definitions::get(table)?;
    if !is_visible(table) {
        return Err(Error::NotReadable(table.described()));
    }
    if definition.kind == TableKind::History {
        return Ok(vec![format!("{table} replays its source's log, and reads the latest version of each key in it.")]);
    }
    let compiled = compile(&definition)?;
    let Some(program) = &compiled.program else {
        let reason = compiled.built.full_reason.clone().unwrap_or_default();
        let heading = format!("{table} is refreshed in full, because {reason}. It gets the rows that differ from:");
        return Ok([heading].into_iter().chain(definition.sql.as_str().lines().map(String::from)).collect());
    };
    let mut lines = vec![format!("{table} is refreshed incrementally.")];
    let indexes = missing_indexes(&definition, &program.plan)?;
    if !indexes.is_empty() {
        lines.push("A refresh may scan a source for lack of these indexes:".into());
    }
    Ok([lines, indexes, delta::explain(program)?].concat())
}

/// Tells the table's creator if its refreshes would scan a source.
pub fn advise_indexes(definition: &Definition) -> Result<()> {
    let compiled = compile(definition)?;
    let advice = compiled.program.as_ref().map(|program| missing_indexes(definition, &program.plan)).transpose()?;
    if let Some(advice) = advice.filter(|lines| !lines.is_empty()) {
        error::notice(
            format!("refreshes of {} may scan a source for lack of an index", definition.table),
            advice.join("\n"),
        );
    }
    Ok(())
}

/// A statement for each search of a source that no index serves, or a comment if none could.
fn missing_indexes(definition: &Definition, plan: &Plan) -> Result<Vec<String>> {
    let is_immutable = |query: Sql| definition.table.owner()?.run(&definition.settings, || query::is_immutable(&query));
    let mut advice = Vec::new();
    for lookup in plan.lookups() {
        let Op::Scan { source, names } = &plan[lookup.node].op else { continue };
        let name = |column: Col| names.iter().find(|(it, _)| *it == column).map(|(_, name)| name.clone());
        let table = Relation::new(source.id);
        let leading: Vec<Option<String>> = lookup.values.iter().map(|value| name(value.as_column()?)).collect();
        if table.indexes().iter().any(|index| leading.contains(&index.columns[0])) {
            continue;
        }
        let mut columns: Vec<Sql> = leading.iter().flatten().map(|name| text::readable_name(name)).collect();
        columns.dedup();
        let named = |part: &Expr| Some(Expr::constant(text::readable_name(&name(part.as_column()?)?)));
        let value = sql!("({value})", value = lookup.values[0].replace(&named));
        let line = match columns.is_empty() {
            false => format!("CREATE INDEX ON {table} ({});", Sql::list(columns)),
            true if is_immutable(sql!("SELECT {value} FROM {table}", value, table = source.name))? => {
                format!("CREATE INDEX ON {table} ({value});")
            }
            true => format!("-- No index can hold {value}. Keep it in a column of {table}."),
        };
        if !advice.contains(&line) {
            advice.push(line);
        }
    }
    Ok(advice)
}
