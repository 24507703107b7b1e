//! Decides from what a query reads and calls whether its changes can be captured.

use super::lower::lower;
use super::raw::{self, CalledFunction, Read, Statement, Volatility};
use super::syntax::Unsupported;
use super::underlying::{self, Underlying};
use crate::catalog::streams;
use crate::error::{Error, Result};
use crate::pg::backend::spi;
use crate::pg::relation::{Persistence, Relation, RelationKind, Right};
use crate::pg::transaction::lock::LockMode;
use crate::plan::Plan;
use crate::sql::{Sql, sql};
use std::collections::{BTreeMap, BTreeSet};

pub struct Analysis {
    /// The tables and views that it reads, through views too.
    pub relations: BTreeSet<Relation>,
    /// The columns whose changes decide the result. `None` if it can change without any of them.
    pub captured: Option<BTreeMap<Relation, BTreeSet<String>>>,
    pub plan: Result<Plan, Unsupported>,
    pub columns: Vec<raw::OutputColumn>,
    /// The positions of those that hold when their row last changed. The plan does not have them.
    pub updated_at_columns: Vec<usize>,
    /// The definitions of the views and functions that give the query its meaning.
    pub context: Vec<String>,
    pub underlying: Underlying,
    pub calls_only_builtins: bool,
}

/// The query as freshet stores it: fully qualified, with each `*` spelled out.
pub fn define(text: &str) -> Result<Sql> {
    let plain = crate::dialect::translate(text)?;
    // Errors about names point into the text, so a byte order mark stays where nothing else was changed.
    let statement = Statement::parse(if text.ends_with(&plain) { text } else { &plain })?;
    match statement.rewritten()?.usage().reads.iter().find(|read| read.relation.persistence() == Persistence::Temporary)
    {
        Some(read) => Err(Error::InvalidQuery(format!("cannot read the temporary {}", read.relation.described()))),
        None => Ok(statement.deparse()),
    }
}

/// Runs with the rights and settings of the query's owner.
pub fn analyze(definition: &Sql) -> Result<Analysis> {
    analyze_again(definition, &[])
}

/// As [`analyze`], given the [`Plan::nullable`] of an earlier time.
pub fn analyze_again(definition: &Sql, nullable: &[String]) -> Result<Analysis> {
    let (statement, updated_at_columns) = Statement::parse(definition.as_str())?.without_updated_at_columns();
    let statement = statement.rewritten()?;
    let survey = statement.usage();
    if let Some(read) = survey.reads.iter().find(|read| read.is_direct && !read.relation.is_readable(&read.columns)) {
        return Err(Error::NotReadable(read.relation.described()));
    }
    if let Some(stream) = streams::among(&survey.reads.iter().map(|read| read.relation).collect())?.first() {
        return Err(Error::InvalidQuery(format!("cannot read the stream {}", stream.view)));
    }
    let obstacle = (survey.reads.iter().find_map(hidden_changes))
        .or_else(|| survey.functions.iter().find_map(hidden_inputs))
        .or(survey.obstacle.map(|construct| format!("it uses {construct}")));
    let plan = match &obstacle {
        Some(reason) => Err(Unsupported(reason.clone())),
        None => statement.syntax()?.and_then(|query| lower(&query, &updated_at_columns, nullable)),
    };
    let relations: BTreeSet<Relation> = survey.reads.iter().map(|read| read.relation).collect();
    let views =
        relations.iter().filter(|relation| relation.kind() == RelationKind::View).map(|view| view.view_definition());
    let mut context: Vec<String> =
        views.chain(survey.functions.iter().filter_map(CalledFunction::definition)).collect();
    context.sort();
    let captured = (obstacle.is_none() && (plan.is_ok() || !survey.reads_clock))
        .then(|| captured_columns(&survey.reads, plan.as_ref().ok()));
    Ok(Analysis {
        relations,
        captured,
        plan,
        columns: statement.outputs(),
        updated_at_columns,
        calls_only_builtins: survey.functions.iter().all(|it| it.is_builtin),
        context,
        underlying: underlying::of(&statement.named_objects())?,
    })
}

/// A plan has been pruned, so it may need fewer columns than the query mentions.
fn captured_columns(reads: &[Read], plan: Option<&Plan>) -> BTreeMap<Relation, BTreeSet<String>> {
    let mut captured: BTreeMap<Relation, BTreeSet<String>> = BTreeMap::new();
    match plan {
        Some(plan) => plan.scans().for_each(|(source, names)| {
            captured.entry(Relation::new(source.id)).or_default().extend(names.iter().map(|(_, name)| name.clone()));
        }),
        None => reads.iter().filter(|read| read.relation.kind() != RelationKind::View).for_each(|read| {
            captured.entry(read.relation).or_default().extend(read.columns.iter().map(|column| column.name.clone()));
        }),
    }
    captured
}

/// Why triggers would not see every change to what the owner reads of a relation.
fn hidden_changes(read: &Read) -> Option<String> {
    let relation = read.relation;
    let name = relation.described();
    if relation.kind() == RelationKind::View {
        return None;
    }
    if let Some(part) =
        relation.lock_tree(LockMode::AccessShare).into_iter().find(|part| !part.is_permanent_user_table())
    {
        let unlogged = if part.persistence() == Persistence::Unlogged { "unlogged " } else { "" };
        return Some(format!("it reads the {unlogged}{}", part.described()));
    }
    Some(if relation.kind() == RelationKind::Table && relation.tree().len() > 1 {
        format!("it reads {name}, which is an inheritance parent")
    } else if relation.has_row_security() {
        format!("row security applies to {name}")
    } else if !relation.is_readable(&read.columns) {
        format!("a view reads {name}, which the owner may not read")
    } else if !relation.allows(Right::Trigger) {
        format!("the owner lacks the TRIGGER privilege on {name}")
    } else {
        format!("it reads the virtual column {} of {name}", read.columns.iter().find(|column| column.is_virtual)?.name)
    })
}

/// Why a function's result could change though its arguments and the pinned settings do not.
pub(super) fn hidden_inputs(function: &CalledFunction) -> Option<String> {
    let name = &function.name;
    match function.volatility {
        Volatility::Immutable => None,
        Volatility::Stable if function.is_freshets("surrogate_key") => None,
        Volatility::Stable if function.is_builtin && depends_on_settings_only(name) => None,
        Volatility::Stable if function.is_builtin => Some(format!("it calls {name}(), whose result changes by itself")),
        Volatility::Stable => Some(format!("it calls {name}(), which is not IMMUTABLE and may read tables")),
        Volatility::Volatile => Some(format!("it calls {name}(), which is VOLATILE")),
    }
}

fn depends_on_settings_only(name: &str) -> bool {
    const FAMILIES: &str = "any array_ cash_ concat convert date interval_ json multirange_ quote_ range_ record_ \
        text time_ timestamp to_json to_ts ts_match xml";
    const NAMES: &str = "domain_in enum_in enum_out extract format generate_series in_range length make_timestamptz \
        money numeric overlaps phraseto_tsquery plainto_tsquery row_to_json time timetz_in timezone to_char to_date \
        to_number to_timestamp ts_headline websearch_to_tsquery";
    FAMILIES.split(' ').any(|family| name.starts_with(family)) || NAMES.split(' ').any(|known| known == name)
}

/// The tables and views that a view reads, at any depth.
pub fn relations_under(view: Relation) -> Result<Vec<Relation>> {
    let statement = spi::as_role(view.owner()?, || Statement::parse(&view.view_definition())?.rewritten())?;
    Ok(statement.usage().reads.iter().map(|read| read.relation).collect())
}

/// Whether a query calls nothing that an index could not.
pub fn is_immutable(query: &Sql) -> Result<bool> {
    let survey = Statement::parse(query.as_str())?.usage();
    let is_fixed = !survey.reads_clock && !survey.has_sublinks;
    Ok(is_fixed && survey.functions.iter().all(|function| matches!(function.volatility, Volatility::Immutable)))
}

/// The query with some of the tables that it reads replaced by other queries.
pub fn substituted(definition: &Sql, tables: &BTreeMap<Relation, Sql>) -> Result<Sql> {
    if tables.is_empty() {
        return Ok(definition.clone());
    }
    let mut statement = Statement::parse(definition.as_str())?;
    // A view that is spelled out is no longer read with its owner's rights, so only where it has to be.
    for view in statement.usage().reads.iter().map(|read| read.relation).filter(|it| it.kind() == RelationKind::View) {
        if relations_under(view)?.iter().any(|it| tables.contains_key(it)) {
            statement = statement.rewritten()?;
            break;
        }
    }
    let name = |table: Relation| tables.contains_key(&table).then(|| format!("freshet live {}", table.id()));
    let ctes = tables
        .iter()
        .filter_map(|(&table, query)| Some(sql!("{name} AS ({query})", name = Sql::name(&name(table)?), query)));
    Ok(sql!(
        "WITH {ctes} SELECT * FROM ({query}) AS result",
        ctes = Sql::list(ctes),
        query = statement.with_tables_named(name).deparse()
    ))
}
