//! Definitions follow a rename, unless something else takes the old name in the same transaction.
//!
//! A query is bound before the transaction first renames something in it. After each later command it is printed
//! again from that binding, with the names at the ends of its trails, so one that is taken again simply comes back.
//! Once it reads other relations or columns, it is bound again and its trails go on.

use super::name_history::{self, NameHistory};
use super::{journal, locks};
use crate::catalog::definitions::{self, Definition};
use crate::catalog::{self, named_locks};
use crate::error::Result;
use crate::pg::relation::Relation;
use crate::pg::transaction;
use crate::pg::transaction::lock::LockMode;
use crate::pipeline;
use crate::query::{Bound, BoundExpression, Object, Spelling, Statement};
use crate::refresh::{self, Renames};
use crate::sql::{QualifiedName, Sql, sql};
use std::collections::BTreeSet;

#[derive(Clone)]
pub struct Binding {
    query: Bound,
    /// The functions and types that the query names, with the names that they had.
    objects: Vec<(Object, QualifiedName)>,
    /// Those among its options.
    expressions: Vec<BoundExpression>,
    original: Definition,
    /// One for each relation that it names.
    trails: Vec<NameHistory>,
    /// As it was last saved here. One that has been replaced since is left alone.
    saved: Definition,
    /// The table's own columns that have been renamed, from their original names.
    own_columns: Vec<(String, String)>,
    /// The names that relations which it reads, through views too, have given up.
    vacated: Vec<QualifiedName>,
}

/// A table in whose query a command may rename something.
#[derive(Clone)]
pub struct AffectedTable {
    table: Relation,
    /// What lay below its query, if its rows were those of the query. They still are if the command is all followed,
    /// and leaves that as it was.
    fitted: Option<BTreeSet<String>>,
    cause: Cause,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    /// A relation or a column gets a name.
    Relation,
    /// What gets a name may be a function, a type or the like.
    AnyObject,
    /// An enum's label or a type's field gets a name, which shows in values.
    Label,
    /// A list of aliases for a table's columns goes by position, so it has to lose one too.
    DroppedColumn,
}

/// Whether both have the same text wherever a name can stand.
fn is_spelled_alike(one: &Definition, other: &Definition) -> bool {
    (&one.sql, &one.options, &one.immutable_where) == (&other.sql, &other.options, &other.immutable_where)
}

impl Binding {
    fn is_of(&self, definition: &Definition) -> bool {
        is_spelled_alike(&self.saved, definition)
    }

    fn has_changed(&self) -> bool {
        !is_spelled_alike(&self.saved, &self.original)
    }

    /// The names that its relations have got in this transaction.
    pub fn later_names(&self) -> impl Iterator<Item = QualifiedName> {
        self.trails.iter().filter_map(NameHistory::later_name).cloned()
    }

    fn renames(&self) -> Renames {
        let objects = self.objects.iter().filter_map(|(object, old)| Some((old.clone(), object.name()?)));
        Renames {
            objects: objects.filter(|(old, new)| old != new).collect(),
            expressions: self.expressions.clone(),
            ..name_history::renames(&self.trails)
        }
    }

    /// Whether there is a rename that may yet be undone, in a query that still reads what it was bound to.
    fn is_needed(&self, reads: &[Spelling]) -> bool {
        (self.has_changed() || !self.vacated.is_empty())
            && reads.len() == self.trails.len()
            && self.trails.iter().zip(reads).all(|(trail, read)| trail.is_bound_to(read) || trail.has_merged(read))
    }
}

/// Binds the tables that read these, which must be locked. `moved` are about to give up their names.
pub fn bind_readers(sources: &[Relation], moved: &[Relation], cause: Cause) -> Result<Vec<AffectedTable>> {
    let tables = definitions::among(&locks::readers_of(&sources.to_vec())?)?;
    let bound = tables.into_iter().map(|it| transaction::try_or_none(|| bind(it, moved, cause)));
    bound.filter_map(Result::transpose).collect()
}

/// Binds the tables that may use something of this name, or that read one of `moved`. The command may have nothing to
/// do with them, so it holds none of them up.
pub fn bind_mentions(name: &str, moved: &[Relation], cause: Cause) -> Result<Vec<AffectedTable>> {
    let readers = locks::readers_of(&moved.to_vec())?;
    let mut bound = Vec::new();
    for definition in definitions::all()? {
        if readers.contains(&definition.table) || may_mention(&definition, name) {
            bound.extend(locks::with_short_lock_timeout(|| bind(definition, moved, cause))?);
        }
    }
    Ok(bound)
}

/// Spares a command the analysis of every query. However a name is quoted, the words in it stay as they are.
fn may_mention(definition: &Definition, name: &str) -> bool {
    let words = |text: &str| -> BTreeSet<String> {
        let words = text.split(|character: char| !character.is_alphanumeric() && character != '_');
        words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
    };
    let wanted = words(name);
    pipeline::expressions(definition)
        .iter()
        .chain([&definition.sql])
        .any(|text| wanted.is_subset(&words(text.as_str())))
}

/// Binds a table whose `immutable_where` may name it, or one of its own columns.
pub fn bind_condition(table: Relation) -> Result<Option<AffectedTable>> {
    match definitions::find(table)? {
        Some(definition) if definition.immutable_where.is_some() => {
            transaction::try_or_none(|| bind(definition, &[], Cause::Relation))
        }
        _ => Ok(None),
    }
}

fn bind(saved: Definition, moved: &[Relation], cause: Cause) -> Result<AffectedTable> {
    let table = saved.table;
    let known = journal::read(|journal| journal.bindings.get(&table).filter(|it| it.is_of(&saved)).cloned());
    let (mut binding, fitted) = transaction::dry_run(|| {
        let mut original = saved.clone();
        // Following the source's columns saves them, which only the holder of the refresh lock may.
        if named_locks::refresh(table).try_take(LockMode::Exclusive) {
            pipeline::follow_source(&mut original)?;
        }
        let fitting =
            refresh::try_compile(&original)?.filter(|compiled| compiled.built.fingerprint == saved.built.fingerprint);
        let fitted = fitting.map(|compiled| compiled.analysis.underlying.facts.clone());
        let parse = || refresh::parse(&original).and_then(|statement| Ok((spellings(&statement)?, statement)));
        let ((reads, statement), earlier, vacated) = match known {
            None => (parse()?, Vec::new(), Vec::new()),
            Some(known) => match transaction::try_or_none(parse)?.filter(|(reads, _)| !known.is_needed(reads)) {
                None => return Ok((known, fitted)),
                Some(parsed) => (parsed, known.trails, known.vacated),
            },
        };
        let objects = statement.named_objects().into_iter().filter_map(|object| Some((object, object.name()?)));
        let binding = Binding {
            query: Bound::new(&statement),
            objects: objects.collect(),
            expressions: pipeline::bind_expressions(&original)?,
            original,
            trails: reads.into_iter().map(|read| NameHistory::new(read, &earlier)).collect(),
            saved: saved.clone(),
            own_columns: Vec::new(),
            vacated,
        };
        Ok((binding, fitted))
    })?;
    binding.vacated.extend(moved.iter().filter_map(|it| it.name().ok()));
    journal::edit(|journal| journal.bindings.insert(table, binding));
    Ok(AffectedTable { table, fitted, cause })
}

fn spellings(statement: &Statement) -> Result<Vec<Spelling>> {
    let mut spellings = Vec::<Spelling>::new();
    for read in statement.usage().reads {
        match spellings.iter_mut().find(|it| it.relation == read.relation) {
            Some(earlier) => earlier.columns.extend(read.columns),
            None => {
                spellings.push(Spelling { relation: read.relation, name: read.relation.name()?, columns: read.columns })
            }
        }
    }
    Ok(spellings)
}

/// With those of the tables that earlier commands have bound.
pub fn with_others(bound: &[AffectedTable], tables: &[Relation]) -> Vec<AffectedTable> {
    let others = tables.iter().filter(|table| !bound.iter().any(|it| it.table == **table));
    let others = others.map(|&table| AffectedTable { table, fitted: None, cause: Cause::Relation });
    bound.iter().cloned().chain(others).collect()
}

/// After a relation, or with `any_object` anything, has got a name.
pub fn settle_retaken(any_object: bool) -> Result<()> {
    let is_retaken = |it: &Binding| {
        (any_object && it.has_changed())
            || it.trails.iter().any(NameHistory::is_taken)
            || it.vacated.iter().any(|name| Relation::find(name).is_some())
    };
    let tables: Vec<Relation> = journal::read(|journal| {
        journal.bindings.values().filter(|it| is_retaken(it)).map(|it| it.saved.table).collect()
    });
    apply_renames(&with_others(&[], &tables))
}

pub fn apply_renames(bystanders: &[AffectedTable]) -> Result<()> {
    for bystander in bystanders {
        if journal::read(|journal| journal.bindings.contains_key(&bystander.table))
            && let Some(binding) = journal::edit(|journal| journal.bindings.remove(&bystander.table))
            && definitions::find(bystander.table)?.is_some_and(|it| binding.is_of(&it))
        {
            transaction::try_or_none(|| rewrite_names(binding, bystander.clone()))?;
        }
    }
    Ok(())
}

fn rewrite_names(mut binding: Binding, AffectedTable { table, fitted, cause }: AffectedTable) -> Result<()> {
    let of_any_object = matches!(cause, Cause::AnyObject | Cause::Label);
    binding.trails.iter_mut().try_for_each(NameHistory::advance)?;
    let kept: Vec<Spelling> = binding.trails.iter().filter_map(NameHistory::print_as).collect();
    let (renames, original) = (binding.renames(), &binding.original);
    let has_changed = of_any_object || binding.saved.sql != original.sql;
    let resolves =
        || transaction::try_or_none(|| transaction::dry_run(|| refresh::parse(original))).map(|it| it.is_some());
    let print = || transaction::dry_run(|| Ok(binding.query.print(&kept)));
    let has_shifted = match kept.is_empty() {
        true => cause == Cause::DroppedColumn && print()?.0 != original.sql,
        false => transaction::try_or_none(print)?.is_some_and(|(_, is_reordered)| is_reordered),
    };
    let is_followed =
        has_shifted || !renames.relations.is_empty() || !renames.columns.is_empty() || (has_changed && !resolves()?);
    let is_retaken = binding.vacated.extract_if(.., |name| Relation::find(name).is_some()).count() > 0;
    if of_any_object && !is_followed && !binding.has_changed() && binding.vacated.is_empty() && !is_retaken {
        let mut followed = original.clone();
        pipeline::follow_expressions(&mut followed, &renames)?;
        if is_spelled_alike(&followed, original) {
            return Ok(());
        }
    }
    named_locks::refresh(table).take(LockMode::Exclusive);
    let (stored, mut own_columns) = (definitions::get(table)?, Vec::new());
    let Definition { query, sql, options, immutable_where, .. } = original.clone();
    let mut next = Definition { query, sql, options, immutable_where, ..stored };
    if is_followed {
        next.sql = print()?.0;
        own_columns = pipeline::follow_names(&mut next, &renames)?;
        pipeline::follow_source(&mut next)?;
    }
    pipeline::follow_expressions(&mut next, &renames)?;
    // The stored rows are still those of the query, so they get the fingerprint that it has under these names.
    if is_retaken && !is_followed && next.built.fingerprint == binding.saved.built.fingerprint {
        next.built.fingerprint = original.built.fingerprint.clone();
    } else if fitted.is_some()
        && cause != Cause::Label
        && kept.is_empty()
        && !is_retaken
        && own_columns == binding.own_columns
    {
        let compiled = transaction::dry_run(|| refresh::try_compile(&next))?;
        let fitting = compiled.filter(|compiled| Some(&compiled.analysis.underlying.facts) == fitted.as_ref());
        next.built.fingerprint = fitting.and_then(|compiled| compiled.built.fingerprint.clone());
    }
    next.save()?;
    let statements = rename_own_columns(table, &mut binding.own_columns, own_columns)?;
    journal::edit(|journal| journal.bindings.insert(table, Binding { saved: next, ..binding }));
    statements.iter().try_for_each(catalog::execute)?;
    // A drop is refused for the tables that it would break, so those must not count as broken yet.
    if cause == Cause::DroppedColumn { Ok(()) } else { pipeline::review(definitions::get(table)?) }
}

/// The statements that take the table's columns from `applied` to `wanted`, both of which go from the original
/// names. A column that it lacks, or a name that it has another column for, is left out.
fn rename_own_columns(
    table: Relation,
    applied: &mut Vec<(String, String)>,
    wanted: Vec<(String, String)>,
) -> Result<Vec<Sql>> {
    let undone = applied.iter().filter(|(original, _)| !wanted.iter().any(|(it, _)| it == original));
    let originals: Vec<String> = undone.chain(&wanted).map(|(original, _)| original.clone()).collect();
    let [before, after] = [std::mem::take(applied), wanted].map(|columns| Renames { columns, ..Renames::default() });
    let mut names: BTreeSet<String> = table.columns().into_iter().map(|it| it.name).collect();
    let mut statements = Vec::new();
    for original in originals {
        let (mut from, to) = (before.column(&original), after.column(&original));
        if !names.contains(&to) && names.remove(&from) {
            names.insert(to.clone());
            let (name, old, new) = (table.name()?, Sql::name(&from), Sql::name(&to));
            statements.push(sql!("ALTER TABLE {name} RENAME {old} TO {new}", name, old, new));
            from = to;
        }
        applied.extend((from != original).then_some((original, from)));
    }
    Ok(statements)
}
