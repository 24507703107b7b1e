//! What a definition means now. Definitions are bound by name, so this is derived again whenever anything
//! that it names has changed, and its fingerprint tells whether the stored rows still fit.

use super::row_keys::implied_key;
use crate::catalog::definitions::{CompiledInfo, Definition};
use crate::catalog::dependencies::{self, UpstreamScope};
use crate::catalog::{authors, formats};
use crate::error::{Error, Result};
use crate::options::RefreshMode;
use crate::pg::relation::Relation;
use crate::pg::relation::invalidation::CacheVersion;
use crate::pg::transaction;
use crate::pg::transaction::lock::LockMode;
use crate::physical::{Program, StateTable, TargetTable};
use crate::query::{self, Analysis, Condition, Statement};
use crate::rows::workspace::Plans;
use crate::sql::{QualifiedName, Sql};
use md5::{Digest, Md5};
use std::cell::RefCell;
use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::rc::Rc;

pub struct Compiled {
    pub analysis: Analysis,
    /// `None` in mode `full`.
    pub program: Option<Program>,
    /// The table, for when it is compared with its query as a whole.
    pub whole: StateTable,
    /// `immutable_where`.
    pub frozen: Option<Condition>,
    /// The key that follows from the query, as positions among the columns of `whole`.
    pub implied_key: Option<Vec<usize>>,
    pub built: CompiledInfo,
    pub plans: Plans,
    stamp: CacheVersion,
    /// What it read, with the partitions and children that those had, and the row types below it.
    parts: Vec<Relation>,
    input: (Sql, Vec<String>, RefreshMode, Option<String>),
    /// As the definition had it. `built` has these and maybe more, which compile to the same.
    nullable: Vec<String>,
    /// As the definition had it. One that is neither this nor `built`'s comes from a backend that knows better.
    fingerprint: Option<String>,
}

impl Compiled {
    /// The tables and views that the query reads.
    pub fn sources(&self) -> Vec<Relation> {
        self.analysis.relations.iter().copied().collect()
    }

    /// The sources, with the partitions and children that they have now.
    pub fn source_trees(&self) -> Vec<Relation> {
        self.analysis.relations.iter().flat_map(|source| source.tree()).collect()
    }

    pub fn has_gained_partition(&self) -> bool {
        self.analysis.relations.iter().flat_map(|it| it.tree()).any(|part| !self.parts.contains(&part))
    }
}

thread_local! {
    /// PostgreSQL cannot be called any more when a backend's statics are dropped.
    static CACHE: ManuallyDrop<RefCell<HashMap<Relation, Rc<Compiled>>>> = ManuallyDrop::default();
}

pub fn digest(text: &str) -> String {
    format!("{:x}", Md5::digest(text))
}

/// Locks all that the query reads against DDL.
pub fn compile(definition: &Definition) -> Result<Rc<Compiled>> {
    let table = definition.table;
    let input = (
        definition.sql.clone(),
        definition.settings.clone(),
        definition.requested_mode,
        definition.immutable_where.clone(),
    );
    let nullable = &definition.built.nullable;
    let fits =
        |known: &Rc<Compiled>| known.input == input && [&known.nullable, &known.built.nullable].contains(&nullable);
    let stored = &definition.built.fingerprint;
    let is_latest = |known: &Rc<Compiled>| [&known.fingerprint, &known.built.fingerprint].contains(&stored);
    if let Some(known) = CACHE.with(|cache| cache.borrow().get(&table).cloned()).filter(fits).filter(is_latest) {
        let parts: Vec<Relation> =
            known.analysis.relations.iter().flat_map(|it| it.lock_tree(LockMode::AccessShare)).collect();
        if known.stamp.holds_for(parts.into_iter().chain(known.parts.iter().copied()).chain([table])) {
            return Ok(known);
        }
    }
    let (stamp, owner) = (CacheVersion::now(), table.owner()?);
    authors::check(table, || table.described())?;
    let read = || {
        let analysis = query::analyze_again(&definition.sql, nullable)?;
        let frozen =
            definition.immutable_where.as_ref().map(|text| query::condition(table, text, &analysis.updated_at_columns));
        Ok((frozen.transpose()?, analysis))
    };
    let (frozen, analysis) = transaction::in_subtransaction(|| owner.run(&definition.settings, read))
        .map_err(|error| broken_by_names(table, error))?;
    refuse_foreign_replacements(table, &analysis.relations.iter().copied().collect())?;
    let target = TargetTable {
        table: definition.result_table()?,
        updated_at_columns: analysis.updated_at_columns.clone(),
        has_immutable_rows: frozen.is_some(),
    };
    // The logs do not hold the changes that a released row has missed.
    let can_release = frozen.as_ref().is_some_and(|condition| condition.can_release);
    let (program, full_reason) = match (&analysis.plan, definition.requested_mode) {
        (Err(unsupported), _) => (None, Some(unsupported.0.clone())),
        _ if can_release => (None, Some("a row may cease to meet immutable_where as time passes".into())),
        (_, RefreshMode::Full) => (None, definition.options.full_reason().or(Some("refresh_mode is full".into()))),
        (Ok(plan), _) => {
            let side_table = |node| QualifiedName::internal(format!("store_{}_{node}", definition.id));
            (Some(Program::new(plan.clone(), &target, side_table)), None)
        }
    };
    let whole = StateTable::whole(&target, analysis.columns.len());
    let plan = program.as_ref().map(Program::printed);
    let types: Vec<Sql> = analysis.columns.iter().map(|column| column.of.declaration()).collect();
    let parts = [
        plan.unwrap_or_default(),
        frozen.as_ref().map_or(String::new(), |condition| condition.template().to_string()),
        definition.sql.to_string(),
        owner.name().to_string(),
        Sql::list(types).to_string(),
    ];
    let facts: Vec<String> = analysis.underlying.facts.iter().cloned().collect();
    let fingerprint = Some(digest(&[&parts[..], &analysis.context, &facts].concat().join("\0")));
    let built = CompiledInfo {
        fingerprint,
        full_reason,
        is_captured: analysis.captured.is_some() && !can_release,
        reads_clock: analysis.plan.as_ref().is_ok_and(|plan| plan.reads_clock()),
        nullable: analysis.plan.as_ref().map_or(Vec::new(), |plan| plan.nullable.clone()),
        state_format: formats::STATE,
    };
    let row_types = analysis.underlying.row_types.iter().copied();
    let parts = analysis.relations.iter().flat_map(|it| it.tree()).chain(row_types).collect();
    let compiled = Rc::new(Compiled {
        implied_key: implied_key(definition, &analysis)?,
        analysis,
        program,
        whole,
        frozen,
        built,
        plans: Plans::default(),
        stamp,
        parts,
        input,
        nullable: nullable.clone(),
        fingerprint: stored.clone(),
    });
    CACHE.with(|cache| {
        let mut cache = cache.borrow_mut();
        cache.retain(|table, _| table.exists());
        cache.insert(table, compiled.clone());
    });
    Ok(compiled)
}

/// A name or a type that no longer resolves makes the table broken.
pub fn broken_by_names(table: Relation, error: Error) -> Error {
    if error.is_about_names() { Error::Broken { table: table.to_string(), cause: error.to_string() } } else { error }
}

/// Or whoever may create a table where a source was dropped could feed the reader, and have it run their code.
pub fn refuse_foreign_replacements(table: Relation, sources: &Vec<Relation>) -> Result<()> {
    let Some(foreign_replacement) = dependencies::foreign_replacement(table, sources)? else { return Ok(()) };
    let cause = format!(
        "{} belongs neither to its owner nor to that of the one that was dropped",
        foreign_replacement.described()
    );
    Err(Error::Broken { table: table.to_string(), cause })
}

/// Parses the query as its owner, who need not be allowed to read the sources.
pub fn parse(definition: &Definition) -> Result<Statement> {
    definition.table.owner()?.run(&definition.settings, || Statement::parse(definition.sql.as_str()))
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
