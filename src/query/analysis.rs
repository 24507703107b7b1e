//! Turns a user's query into a stored definition, and a definition into all that a refresh needs to know.

use super::lower::lower_and_split;
use super::obstacles;
use super::raw::{CalledFunction, Inlined, OutputColumn, QueryUsage, Statement};
use super::sharding::{ShardUse, Sharded, Splitter};
use super::syntax::{IfSupported, Unsupported};
use super::underlying::{self, Underlying};
use crate::catalog::streams;
use crate::dialect;
use crate::error::{Error, Result};
use crate::pg::relation::{Persistence, Relation, RelationKind};
use crate::plan::Plan;
use crate::sql::Sql;
use std::collections::{BTreeMap, BTreeSet};

type ColumnsByTable = BTreeMap<Relation, BTreeSet<String>>;

pub struct Analysis {
    /// The tables and views that the query reads, through views and SQL functions too.
    pub relations: BTreeSet<Relation>,
    /// Those of them that the query can read only by way of its views, because its owner lacks a right that those have.
    pub behind_views: BTreeSet<Relation>,
    /// The columns whose changes decide the result. `None` if the result can change while none of them does.
    pub captured: Option<ColumnsByTable>,
    /// Whether a `STABLE` function may read tables that are not among `relations`.
    pub may_read_unnamed_tables: bool,
    /// If some sources are on other servers, this is the hub's part, which scans copies of the shards' fragments.
    pub plan: IfSupported<Plan>,
    /// What the query needs of other servers. `None` also if it would have no plan whatever they say.
    pub sharded: Option<Sharded>,
    pub columns: Vec<OutputColumn>,
    /// The positions of the columns that hold when their row last changed. The plan does not have them.
    pub updated_at_columns: Vec<usize>,
    /// What each of those columns gets, such as `CAST(now() AS timestamp)`.
    pub updated_at_values: Vec<Sql>,
    /// The definitions of the views and functions that give the query its meaning.
    pub context: Vec<String>,
    pub underlying: Underlying,
    /// The type of each source column that the query needs.
    pub source_types: Vec<String>,
    /// Whether the bodies of SQL functions are part of the query, so that its tables may depend on the search path.
    pub has_inlined_functions: bool,
}

/// The query as freshet stores it: fully qualified, with each `*` spelled out.
pub fn define(text: &str) -> Result<Sql> {
    let plain = dialect::translate(text, dialect::Meaning::Postgresql)?;
    // Errors about names point into the text, so a byte order mark stays where nothing else was changed.
    let statement = Statement::parse(if text.ends_with(&plain) { text } else { &plain })?;
    let usage = statement.rewritten()?.usage();
    for relation in usage.relations() {
        if relation.persistence() == Persistence::Temporary {
            return Err(Error::InvalidQuery(format!("cannot read the temporary {}", relation.described())));
        }
    }
    Ok(statement.deparse())
}

/// Must run with the rights and settings of the query's owner.
pub fn analyze(definition: &Sql) -> Result<Analysis> {
    analyze_again(definition, &[], || Ok(ShardUse::default()))
}

/// Like [`analyze`], given the [`Plan::nullable`] of an earlier time, and what is known of any shards.
pub fn analyze_again(
    definition: &Sql,
    nullable: &[String],
    shard_use: impl FnOnce() -> Result<ShardUse>,
) -> Result<Analysis> {
    let (written, updated_at) = Statement::parse(definition.as_str())?.rewritten()?.without_updated_at_columns();
    let (updated_at_columns, updated_at_values): (Vec<usize>, Vec<Sql>) = updated_at.into_iter().unzip();
    let written_usage = written.usage();
    check_sources(&written_usage)?;
    let Inlined { statement, definitions, resolved_bodies, refusal } = written.inlined()?;
    let usage = statement.usage();

    let splitter = Splitter::new(&usage, shard_use)?;
    let obstacle = obstacles::in_sources(&usage, &splitter).or(refusal).or_else(|| obstacles::in_expressions(&usage));
    let (plan, sharded) = match &obstacle {
        Some(reason) => (Err(Unsupported(reason.clone())), None),
        None => plan_of(&statement, &updated_at_columns, nullable, &splitter)?,
    };
    let is_all_here = splitter.placements.is_empty();
    // Without a plan, the captured changes still tell whether a full refresh is needed at all.
    let captured = match &plan {
        Ok(plan) => Some(scanned_columns(plan, sharded.as_ref())),
        Err(_) if obstacle.is_none() && is_all_here && !usage.reads_clock => Some(mentioned_columns(&usage)),
        Err(_) => None,
    };
    let relations = written_usage.relations().chain(usage.relations()).collect();
    let mut named = statement.named_objects();
    if sharded.is_some() {
        named.extend(splitter.types_made_of_text(&usage));
    }
    let mut underlying = underlying::of(&named)?;
    underlying.facts.extend(resolved_bodies);
    Ok(Analysis {
        has_inlined_functions: !definitions.is_empty(),
        context: context(&relations, &usage.functions, definitions),
        relations,
        behind_views: behind_views(&usage),
        source_types: source_types(&usage, captured.as_ref()),
        captured,
        may_read_unnamed_tables: obstacles::may_read_unnamed_tables(&usage),
        plan,
        sharded,
        columns: written.outputs(),
        updated_at_columns,
        updated_at_values,
        underlying,
    })
}

/// The plan, and what it leaves to other servers.
fn plan_of(
    statement: &Statement,
    left_out: &[usize],
    nullable: &[String],
    splitter: &Splitter,
) -> Result<(IfSupported<Plan>, Option<Sharded>)> {
    let mut split = Ok(None);
    let lower = |query| lower_and_split(&query, left_out, nullable, |plan| split = splitter.split(plan));
    let (mut plan, sharded) = match (statement.syntax()?.and_then(lower), split?) {
        (Ok(plan), Some(sharded)) => (plan, sharded),
        (plan, _) => return Ok((plan, None)),
    };
    if let Some(reason) = splitter.unfitness(&sharded) {
        return Ok((Err(Unsupported(reason)), Some(Sharded { fragments: Vec::new(), ..sharded })));
    }
    plan.set_source_ids(|source| {
        Relation::find(&source.name).filter(|_| sharded.is_copy(&source.name)).map(Relation::id)
    });
    Ok((Ok(plan), Some(sharded)))
}

/// Refuses a query that could not even be refreshed in full.
fn check_sources(usage: &QueryUsage) -> Result<()> {
    for read in &usage.reads {
        if read.is_direct && !read.relation.is_readable(&read.columns) {
            return Err(Error::NotReadable(read.relation.described()));
        }
    }
    if let Some(stream) = streams::among(&usage.relations().collect())?.first() {
        return Err(Error::InvalidQuery(format!("cannot read the stream {}", stream.view)));
    }
    Ok(())
}

/// Views are spelled out all together or not at all, so one relation that the owner may not read keeps all of theirs.
fn behind_views(usage: &QueryUsage) -> BTreeSet<Relation> {
    let through_views = || usage.reads.iter().filter(|read| !read.is_direct);
    if through_views().all(|read| read.relation.is_readable(&read.columns)) {
        return BTreeSet::new();
    }
    through_views().map(|read| read.relation).collect()
}

/// They are sorted, so that neither the names nor the order of the columns matter.
fn source_types(usage: &QueryUsage, captured: Option<&ColumnsByTable>) -> Vec<String> {
    let mut types = Vec::new();
    for read in &usage.reads {
        let needed = captured.and_then(|captured| captured.get(&read.relation));
        let columns = read.columns.iter().filter(|column| needed.is_none_or(|needed| needed.contains(&column.name)));
        types.extend(columns.map(|column| column.declared_type().declaration().to_string()));
    }
    types.sort();
    types
}

/// A plan has been pruned, so it may need fewer columns than the query mentions.
/// A pull gives the changes of the copies, so those are not captured.
fn scanned_columns(plan: &Plan, sharded: Option<&Sharded>) -> ColumnsByTable {
    let mut columns = ColumnsByTable::new();
    for (source, names) in plan.scans().filter(|(source, _)| !sharded.is_some_and(|all| all.is_copy(&source.name))) {
        columns.entry(Relation::new(source.id)).or_default().extend(names.iter().map(|(_, name)| name.clone()));
    }
    columns
}

fn mentioned_columns(usage: &QueryUsage) -> ColumnsByTable {
    let mut columns = ColumnsByTable::new();
    for read in &usage.reads {
        if read.relation.kind() != RelationKind::View {
            columns.entry(read.relation).or_default().extend(read.columns.iter().map(|column| column.name.clone()));
        }
    }
    columns
}

fn context(relations: &BTreeSet<Relation>, functions: &[CalledFunction], inlined: BTreeSet<String>) -> Vec<String> {
    let views = relations.iter().filter(|relation| relation.kind() == RelationKind::View);
    let mut definitions: Vec<String> = views.map(|view| view.view_definition()).collect();
    definitions.extend(functions.iter().filter_map(CalledFunction::definition));
    definitions.extend(inlined);
    definitions.sort();
    definitions
}
