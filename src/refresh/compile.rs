//! What a definition means now.
//!
//! A definition is SQL text, so it names its sources, views and functions. Any of these can be replaced without a
//! change to the text. So the text is compiled again whenever PostgreSQL invalidates something that it names. The
//! *fingerprint* is a digest of all that gives the query its meaning. After `CREATE OR REPLACE VIEW` on a source, the
//! fingerprint differs from the stored one, and the next refresh rebuilds the table. After `CREATE INDEX`, the query is
//! compiled again too, but usually to the same fingerprint, and then the stored rows still fit.

use super::expectations::{conditions, judged_query, kept_query};
use super::indexed_lookups::IndexedLookups;
use super::row_keys::implied_key;
use super::session::as_owner;
use super::shard_use::shard_use;
use crate::catalog::definitions::{CompiledInfo, Definition};
use crate::catalog::dependencies::{self, UpstreamScope};
use crate::catalog::operator_names::OperatorNames;
use crate::catalog::{authors, citus, formats};
use crate::error::{Error, Result};
use crate::options::{Choice, RefreshMode};
use crate::pg::relation::Relation;
use crate::pg::relation::invalidation::CacheVersion;
use crate::pg::transaction;
use crate::pg::transaction::lock::LockMode;
use crate::physical::{Program, StateTable, TargetTable};
use crate::plan::Op;
use crate::query::{self, Analysis, Condition, Sharded, Statement};
use crate::rows::workspace::Plans;
use crate::sql::{QualifiedName, Sql};
use md5::{Digest, Md5};
use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::rc::Rc;

pub struct Compiled {
    /// The query with the verdicts of its expectations, and the query without the rows that those drop.
    pub judged_query: Sql,
    pub kept_query: Sql,
    /// Of `judged_query`, but its `columns` are only those of the table.
    pub analysis: Analysis,
    /// `None` in mode `full`.
    pub program: Option<Program>,
    /// The table, for when it is compared with its query as a whole.
    pub whole: StateTable,
    pub immutable_where: Option<Condition>,
    /// The key that follows from the query, as positions among the columns of `whole`.
    pub implied_key: Option<Vec<usize>>,
    pub info: CompiledInfo,
    pub plans: Plans,
    pub indexed_lookups: IndexedLookups,
    operator_names: OnceCell<OperatorNames>,
    /// The definition that was compiled.
    definition: Definition,
    cache_version: CacheVersion,
    /// The sources with the partitions and children that they had, the row types below the query, the copies, and
    /// Citus's nodes.
    watched: Vec<Relation>,
}

impl Compiled {
    /// The tables and views that the query reads.
    pub fn sources(&self) -> Vec<Relation> {
        self.analysis.relations.iter().copied().collect()
    }

    /// The sources, with the partitions and children that they have now.
    pub fn source_trees(&self) -> Vec<Relation> {
        source_trees(&self.analysis)
    }

    /// What a profile calls the operators, if there is a program.
    pub fn operator_names(&self) -> Option<&OperatorNames> {
        let program = self.program.as_ref()?;
        Some(self.operator_names.get_or_init(|| OperatorNames::of(&program.plan)))
    }

    /// What the shards keep, if the table pulls them.
    pub fn sharded(&self) -> Option<&Sharded> {
        self.analysis.sharded.as_ref().filter(|_| self.program.is_some())
    }

    pub fn has_gained_partition(&self) -> bool {
        self.source_trees().iter().any(|part| !self.watched.contains(part))
    }

    /// Whether compiling this definition would start from the same input.
    fn is_of(&self, definition: &Definition) -> bool {
        let old = &self.definition;
        let is_same_text = old.sql == definition.sql
            && old.settings == definition.settings
            && old.requested_mode == definition.requested_mode
            && old.expectations == definition.expectations
            && old.immutable_where == definition.immutable_where;
        // The definition has what it had before, or what was compiled from that. Anything else was stored by a backend
        // that has seen later DDL.
        let stored = &definition.compiled_info;
        let knows_nullable = stored.nullable == old.compiled_info.nullable || stored.nullable == self.info.nullable;
        let knows_fingerprint =
            stored.fingerprint == old.compiled_info.fingerprint || stored.fingerprint == self.info.fingerprint;
        is_same_text && knows_nullable && knows_fingerprint
    }

    /// Locks the sources, and tells whether no DDL has touched anything that this was compiled from.
    fn lock_and_check(&self) -> bool {
        let mut relations = Vec::new();
        for source in &self.analysis.relations {
            relations.extend(source.lock_tree(LockMode::AccessShare));
        }
        relations.extend(&self.watched);
        relations.push(self.definition.table);
        self.cache_version.holds_for(relations)
    }
}

fn source_trees(analysis: &Analysis) -> Vec<Relation> {
    analysis.relations.iter().flat_map(|source| source.tree()).collect()
}

thread_local! {
    /// The cache is never dropped, because PostgreSQL cannot be called any more when a backend's statics are.
    static CACHE: ManuallyDrop<RefCell<HashMap<Relation, Rc<Compiled>>>> = ManuallyDrop::default();
}

/// Locks all that the query reads against DDL.
pub fn compile(definition: &Definition) -> Result<Rc<Compiled>> {
    let cached = CACHE.with(|cache| cache.borrow().get(&definition.table).cloned());
    if let Some(cached) = cached
        && cached.is_of(definition)
        && cached.lock_and_check()
    {
        return Ok(cached);
    }
    let compiled = Rc::new(compile_anew(definition)?);
    CACHE.with(|cache| {
        let mut cache = cache.borrow_mut();
        let is_new = cache.insert(definition.table, compiled.clone()).is_none();
        // DDL compiles all the readers of a source, so looking for dropped tables each time would take quadratic time.
        if is_new && cache.len().is_power_of_two() {
            cache.retain(|table, _| table.exists());
        }
    });
    Ok(compiled)
}

fn compile_anew(definition: &Definition) -> Result<Compiled> {
    let table = definition.table;
    let cache_version = CacheVersion::now();
    authors::check(table, || table.described())?;
    if citus::is_distributed(table)? {
        let cause = "Citus has distributed it, and freshet writes only to local tables".into();
        return Err(Error::Broken { table: table.to_string(), cause });
    }
    let (analysis, immutable_where) = transaction::in_subtransaction(|| as_owner(definition, || analyze(definition)))
        .map_err(|error| broken_by_names(table, error))?;
    refuse_foreign_replacements(table, &analysis.relations.iter().copied().collect())?;

    let target = TargetTable {
        table: definition.result_table()?,
        updated_at_columns: analysis.updated_at_columns.clone(),
        has_immutable_rows: immutable_where.is_some(),
        has_expectations: !definition.expectations.is_empty(),
    };
    // The logs do not hold the changes that a released row has missed.
    let can_release_rows = immutable_where.as_ref().is_some_and(|condition| condition.can_release);
    let full_reason = full_reason(definition, &analysis, can_release_rows);
    let program = match (&analysis.plan, &full_reason) {
        (Ok(plan), None) => {
            let side_table = |node| QualifiedName::internal(format!("store_{}_{node}", definition.id));
            Some(Program::new(plan.clone(), &target, side_table))
        }
        _ => None,
    };

    let plan = analysis.plan.as_ref().ok();
    let info = CompiledInfo {
        fingerprint: Some(fingerprint(definition, &analysis, program.as_ref(), immutable_where.as_ref())?),
        full_reason,
        is_captured: analysis.captured.is_some() && analysis.sharded.is_none() && !can_release_rows,
        reads_clock: plan.is_some_and(|plan| plan.reads_clock()),
        nullable: plan.map(|plan| plan.nullable.clone()).unwrap_or_default(),
        state_format: formats::STATE,
    };
    let mut watched = source_trees(&analysis);
    watched.extend(&analysis.underlying.row_types);
    watched.extend(analysis.sharded.iter().flat_map(Sharded::copies).filter_map(|copy| Relation::find(&copy.table)));
    watched.extend(analysis.sharded.as_ref().and_then(|_| citus::table_of_nodes()));
    let plans = Plans::new(program.iter().flat_map(searched_columns).collect());
    Ok(Compiled {
        judged_query: judged_query(definition),
        kept_query: kept_query(definition),
        implied_key: implied_key(definition, &analysis)?,
        whole: StateTable::whole(&target, analysis.columns.len()),
        analysis,
        program,
        immutable_where,
        info,
        plans,
        indexed_lookups: IndexedLookups::default(),
        operator_names: OnceCell::new(),
        definition: definition.clone(),
        cache_version,
        watched,
    })
}

/// The columns of the sources in which a refresh looks for given values.
fn searched_columns(program: &Program) -> Vec<(Relation, String)> {
    let mut columns = Vec::new();
    for search in program.lookups.iter().filter_map(|lookup| lookup.in_table.as_ref()) {
        let Op::Scan { source, names } = &program.plan[search.node].op else { continue };
        for name in search.equal.iter().filter_map(|column| column.definition_in(names)) {
            columns.push((Relation::new(source.id), name.clone()));
        }
    }
    columns
}

fn analyze(definition: &Definition) -> Result<(Analysis, Option<Condition>)> {
    let mut analysis =
        query::analyze_again(&judged_query(definition), &definition.compiled_info.nullable, || shard_use(definition))?;
    analysis.columns.pop_if(|_| !definition.expectations.is_empty());
    if definition.expectations.iter().any(conditions::reads_whole_row) {
        let names = definition.table.columns().into_iter().map(|column| Sql::name(&column.name));
        analysis.underlying.facts.insert(Sql::list(names).to_string());
    }
    let Some(text) = &definition.immutable_where else { return Ok((analysis, None)) };
    let condition = query::condition(definition.table, text, &analysis.updated_at_columns)?;
    conditions::refuse_other_inputs(definition, &analysis.updated_at_columns)?;
    Ok((analysis, Some(condition)))
}

/// Why every refresh is full, if it is.
fn full_reason(definition: &Definition, analysis: &Analysis, can_release_rows: bool) -> Option<String> {
    if let Err(unsupported) = &analysis.plan {
        return Some(unsupported.0.clone());
    }
    if can_release_rows {
        return Some("a row may cease to meet immutable_where as time passes".into());
    }
    if definition.requested_mode == RefreshMode::Full {
        return Some(definition.options.full_reason().unwrap_or_else(|| "refresh_mode is full".into()));
    }
    None
}

/// The fingerprint is stored, so a change to its parts or to their order rebuilds every table.
fn fingerprint(
    definition: &Definition,
    analysis: &Analysis,
    program: Option<&Program>,
    immutable_where: Option<&Condition>,
) -> Result<String> {
    let types = Sql::list(analysis.columns.iter().map(|column| column.of.declaration()));
    let mut parts = vec![
        program.map(Program::printed).unwrap_or_default(),
        immutable_where.map(|condition| condition.template().to_string()).unwrap_or_default(),
        judged_query(definition).to_string(),
        definition.table.owner()?.name().to_string(),
        types.to_string(),
    ];
    parts.extend(definition.expectations.iter().map(|expectation| expectation.on_violation.word().to_string()));
    parts.extend(analysis.source_types.iter().cloned());
    parts.extend(analysis.sharded.iter().flat_map(Sharded::copies).map(|copy| copy.aliases().to_string()));
    parts.extend(analysis.context.iter().cloned());
    parts.extend(analysis.underlying.facts.iter().cloned());
    Ok(digest(&parts.join("\0")))
}

pub fn digest(text: &str) -> String {
    format!("{:x}", Md5::digest(text))
}

/// A name or a type that no longer resolves makes the table broken, unless that is on a shard. No DDL here mends that.
pub fn broken_by_names(table: Relation, error: Error) -> Error {
    let is_here = !matches!(error, Error::ShardFailed { .. });
    if is_here && error.is_about_names() {
        Error::Broken { table: table.to_string(), cause: error.to_string() }
    } else {
        error
    }
}

/// Refuses a source that took the name of a dropped one and has another owner. Otherwise, whoever may create a table
/// under that name could feed the reader, and have it run their code.
pub fn refuse_foreign_replacements(table: Relation, sources: &Vec<Relation>) -> Result<()> {
    let Some(foreign_replacement) = dependencies::foreign_replacement(table, sources)? else { return Ok(()) };
    let cause = format!(
        "{} belongs neither to its owner nor to that of the one that was dropped",
        foreign_replacement.described()
    );
    Err(Error::Broken { table: table.to_string(), cause })
}

/// Parses the query with its expectations as its owner, who need not be allowed to read the sources.
pub fn parse(definition: &Definition) -> Result<Statement> {
    as_owner(definition, || Statement::parse(judged_query(definition).as_str()))
}

/// What the query compiles to now, if it still compiles.
pub fn try_compile(definition: &Definition) -> Result<Option<Rc<Compiled>>> {
    transaction::try_or_none(|| compile(definition))
}

/// Refuses a query that reads the table itself, directly or through other tables.
pub fn refuse_cycle(table: Relation, analysis: &Analysis) -> Result<()> {
    for &source in &analysis.relations {
        if source == table || dependencies::upstream(source, UpstreamScope::All)?.contains(&table) {
            return Err(Error::Cycle(table.to_string()));
        }
    }
    Ok(())
}
