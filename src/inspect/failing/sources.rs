//! Reads each source once, with the owner's rights, and numbers its rows.

use super::origins::Target;
use super::traced::Traced;
use super::tracer::{SourceRows, Stop, Traceable, Tracer, can_come_from_row};
use crate::delta::clauses::as_input;
use crate::error::{Error, Result};
use crate::pg::relation::Relation;
use crate::plan::Col;
use crate::sql::{Sql, sql};

pub fn scan(tracer: &mut Tracer, relation: Relation, names: &[(Col, String)]) -> Traceable<Traced> {
    let source = match tracer.sources.get(&relation) {
        Some(known) => known.clone(),
        None => read_relation(tracer, relation)?,
    };
    tracer.sources.insert(relation, source.clone());
    Ok(traced(tracer, &source, names)?)
}

/// All the columns that the owner may select help to find a row. But a view may fail in one that the query never reads.
fn read_relation(tracer: &mut Tracer, relation: Relation) -> Traceable<SourceRows> {
    let from = match tracer.replaced.get(&relation) {
        Some(query) => as_input(query),
        None => sql!("{name}", name = relation.name()?),
    };
    let readable = relation.columns().into_iter().filter(|column| relation.is_readable(std::slice::from_ref(column)));
    let mut fields: Vec<String> = readable.map(|column| column.name).collect();
    match read(tracer, relation, &from, fields.clone()) {
        Err(error) if can_come_from_row(&error) => {}
        outcome => return Ok(outcome?),
    }
    let scans = tracer.plan.scans().filter(|(source, _)| source.id == relation.id());
    let needed: Vec<&String> = scans.flat_map(|(_, names)| names).map(|(_, name)| name).collect();
    fields.retain(|field| needed.contains(&field));
    read(tracer, relation, &from, fields)
        .map_err(|error| if can_come_from_row(&error) { Stop::InSource(relation, error) } else { error.into() })
}

/// Keeps these columns of an item of `FROM`, as rows of the relation.
pub fn read(tracer: &mut Tracer, relation: Relation, from: &Sql, fields: Vec<String>) -> Result<SourceRows> {
    let renamed = fields
        .iter()
        .enumerate()
        .map(|(position, name)| sql!("{name} AS f{position}", name = Sql::name(name), position));
    let list = Sql::list(renamed.chain([sql!("row_number() OVER () AS number")]));
    let rows = tracer.desk.keep(&sql!("SELECT {list} FROM {from}", list, from))?;
    let origin = tracer.targets.add(Target::Source { relation, rows: rows.clone(), fields: fields.clone() });
    Ok(SourceRows { rows, fields, origin })
}

/// `names` has the source's name for each column of the plan.
pub fn traced(tracer: &mut Tracer, source: &SourceRows, names: &[(Col, String)]) -> Result<Traced> {
    let origin = tracer.new_number();
    let mut traced = Traced { identity: vec![origin], ..Traced::default() };
    traced.columns.insert(origin, Vec::new());
    let mut list = vec![sql!("{value} AS {origin}", value = source.origin, origin)];
    for (column, name) in names {
        let position = source.fields.iter().position(|field| field == name);
        let position = position.ok_or_else(|| Error::NotReadable(format!("column {name}")))?;
        list.push(sql!("f{position} AS {column}", position, column));
        traced.columns.insert(*column, vec![origin]);
        traced.define(*column, column.into());
    }
    traced.query = sql!("SELECT {list} FROM {rows}", list = Sql::list(list), rows = source.rows);
    Ok(traced)
}
