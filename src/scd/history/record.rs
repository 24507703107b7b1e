//! Writes versions, under the active snapshot and as the history's owner.

use super::queries::{Part, Queries};
use super::shape::HistoryShape;
use crate::capture::{Log, Unread};
use crate::catalog::definitions::{self, Definition};
use crate::catalog::own_changes;
use crate::catalog::readers::Subscription;
use crate::delta::Edit;
use crate::error::{Error, Result};
use crate::frontier::{Frontier, Position, Snapshot, Xid};
use crate::pg::backend::identity;
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::{Column, Relation};
use crate::pg::transaction::lock::LockMode;
use crate::rows::row_set::RowSet;
use crate::rows::table::Table;
use crate::rows::workspace::{self, Workspace};
use crate::rows::writer::RowCounts;
use crate::scd::interference;
use crate::scd::raw::commits::NetByCommit;
use crate::scd::type2::claim_stored_keys;
use crate::sql::{Sql, sql};
use crate::{catalog, refresh};

/// A key's latest version is one step down an index, whatever the statistics say.
const TUNING: [&str; 3] = ["jit=off", "random_page_cost=1", "enable_indexscan=on"];

#[derive(Default)]
pub struct Replayed {
    pub changes: u64,
    pub written: RowCounts,
    /// Why some states could not be recorded.
    pub skipped: Option<String>,
}

/// Records what other transactions have committed since the frontier.
pub fn replay(definition: &Definition, subscription: &Subscription, frontier: &Frontier) -> Result<Replayed> {
    let log = Log::from(subscription.log);
    let mut columns = log.source.stored_columns();
    let stored = definition.table.columns();
    columns.retain(|it| subscription.columns.contains(&it.name) && stored.iter().any(|own| own.name == it.name));
    let (logged, lost) = (log.columns()?, log.lost_columns(frontier)?);
    if let Some(column) = columns.iter().find(|it| !logged.contains(&it.name) || lost.contains(&it.name)) {
        let skipped = format!("{} has changed its column {}", log.source.described(), column.name);
        return Ok(Replayed { skipped: Some(skipped), ..Replayed::default() });
    }
    let shape = HistoryShape::of(&definition.options)?;
    let queries = refresh::as_owner(definition, || shape.queries(definition, &columns))?;
    let column = |name: &String| columns.iter().find(|it| it.name == *name);
    let (read, aliased): (Vec<Column>, Vec<Column>) = (queries.followed())
        .filter_map(|field| column(&field.name).map(|it| (it.clone(), it.named(field.alias.as_str()))))
        .unzip();
    let read_changes = |workspace: &mut Workspace, frontier: &Frontier| {
        let net = NetByCommit::new(&aliased);
        Unread { log, reader: definition.id, frontier }.replay(&read, |operation, origin, row| {
            net.add(row, operation.weight(), origin);
            Ok(())
        })?;
        workspace.add("changes", net.into_rows()?)
    };
    let creator = rest_of_creator(&shape, frontier)?;
    let has_gap = || Ok::<_, Error>(log.backlog(frontier, &subscription.columns)?.gap.is_some());
    let fills = Unread { log, reader: definition.id, frontier }.fills()?;
    // After a gap, the rows that the source has now say nothing of those that it had.
    let has_fills = fills.iter().any(|fill| fill.commit.is_some()) && log.source.name()? == shape.source && !has_gap()?;
    run(definition, &queries, |mut recorder| {
        let mut written = RowCounts::default();
        if let Some(creator) = &creator
            && read_changes(recorder.workspace, creator)? > 0
        {
            written = recorder.overwrite()?;
        }
        let changes = read_changes(recorder.workspace, frontier)?;
        if changes == 0 && !has_fills {
            return Ok(Replayed::default());
        }
        if has_fills {
            let rows = queries.source_rows(&sql!("{name}", name = shape.source));
            own_changes::without_own_writes(|| recorder.keep("present", &rows))?;
            recorder.keep("states", &queries.logged_states())?;
            recorder.line_up(&queries.with_filled_states(&fills))?;
        } else {
            recorder.line_up(&queries.logged_states())?;
        }
        let mut skipped = None;
        if recorder.finds(&sql!("SELECT 1 FROM timeline WHERE NOT sound LIMIT 1"))? {
            recorder.line_up(&queries.repaired_states(has_gap()?))?;
            skipped = Some(format!("a key of {} was NULL or in two rows", log.source.described()));
        }
        Ok(Replayed { changes, written: sum(written, recorder.record()?), skipped })
    })
}

pub fn sum(one: RowCounts, other: RowCounts) -> RowCounts {
    RowCounts { inserted: one.inserted + other.inserted, deleted: one.deleted + other.deleted }
}

/// The first versions may hold writes that the creating transaction went on to change, and so never committed.
/// If its later changes are still unread, this gives a frontier that has only those ahead.
fn rest_of_creator(shape: &HistoryShape, frontier: &Frontier) -> Result<Option<Frontier>> {
    let Position { era, xid, .. } = frontier.reader;
    if !shape.is_loaded_by(era, xid) || era != catalog::era()? {
        return Ok(None);
    }
    Ok(Some(Frontier { reader: frontier.reader, snapshot: Snapshot::new(i64::MAX as Xid, []) }))
}

/// Which of the source's rows a comparison reads.
#[derive(Clone, Copy)]
pub enum ComparedRows {
    Committed,
    WithOwnWrites,
}

/// Records how the source's rows differ from the open versions, as changes made at that moment.
pub fn compare(definition: &Definition, source: Relation, moment: Timestamp, seen: ComparedRows) -> Result<RowCounts> {
    let shape = HistoryShape::of(&definition.options)?;
    let moment = moment.to_sql();
    let queries = refresh::as_owner(definition, || shape.queries(definition, &source.stored_columns()))?;
    let rows = queries.source_rows(&sql!("{name}", name = shape.source));
    run(definition, &queries, |mut recorder| {
        match seen {
            ComparedRows::Committed => own_changes::without_own_writes(|| recorder.keep("present", &rows))?,
            ComparedRows::WithOwnWrites => recorder.keep("present", &rows)?,
        }
        recorder.finds(&queries.check_keys())?;
        if !recorder.finds(&queries.any_row())? {
            return recorder.fill(&moment);
        }
        recorder.line_up(&queries.present_states(&moment))?;
        recorder.record()
    })
}

fn run<T>(definition: &Definition, queries: &Queries, work: impl Fn(Recorder) -> Result<T>) -> Result<T> {
    let table = definition.table;
    // Only a transaction that is writing the table makes claims.
    table.lock(LockMode::RowExclusive);
    if claim_stored_keys(definition)? {
        let mut stored = definitions::get(table)?;
        stored.options = stored.options.with("claims_keys", [true]);
        stored.save()?;
    }
    let steps = || workspace::with(None, |workspace| work(Recorder { table, queries, workspace }));
    let tuned = || identity::with_settings(&TUNING, steps);
    let as_owner = || refresh::as_owner(definition, || identity::unforced_on(table, tuned));
    let outcome = crate::scd::with_room_for_long_keys(definition, as_owner);
    // Versions are written by their place, which the owner's correction may have changed. These are PostgreSQL's words.
    outcome.map_err(|error| match error.to_string().starts_with("tuple concurrently ") {
        true => Error::CorrectedSince(table.to_string()),
        false => error,
    })
}

struct Recorder<'a, 'b> {
    table: Relation,
    queries: &'a Queries,
    workspace: &'a mut Workspace<'b>,
}

impl Recorder<'_, '_> {
    fn keep(&mut self, name: &str, query: &Sql) -> Result<()> {
        let rows = self.workspace.query(query)?;
        self.workspace.add(name, rows).map(drop)
    }

    fn finds(&self, query: &Sql) -> Result<bool> {
        Ok(self.workspace.query(query)?.count() > 0)
    }

    /// Puts the states of each key after its latest version.
    fn line_up(&mut self, states: &Sql) -> Result<()> {
        self.keep("states", states)?;
        self.keep("latest", &self.queries.latest())?;
        self.keep("timeline", &self.queries.timeline())
    }

    /// Writes the versions for the states that are lined up.
    fn record(&mut self) -> Result<RowCounts> {
        let queries = self.queries;
        self.replace(&self.workspace.query(&queries.open())?, &queries.versions())
    }

    /// Writes the first version of each row in `present`.
    fn fill(&mut self, moment: &Sql) -> Result<RowCounts> {
        let queries = self.queries;
        let no_rows = self.open()?.no_rows();
        self.replace(&no_rows, &queries.first_versions(moment))
    }

    /// Gives the open versions the values that `changes` leaves them with, and starts no version.
    fn overwrite(&mut self) -> Result<RowCounts> {
        let queries = self.queries;
        self.line_up(&queries.logged_states())?;
        self.replace(&self.workspace.query(&queries.open())?, &queries.overwritten())
    }

    fn replace(&mut self, old: &RowSet, versions: &Sql) -> Result<RowCounts> {
        self.keep("versions", versions)?;
        let new = self.workspace.get("versions")?;
        let written = match self.open()?.write(Edit::Replace { old, new }, false) {
            Err(Error::TriggerInterferes(_)) => return Err(interference::blame(self.table)?),
            outcome => outcome?.0,
        };
        interference::refuse(self.table, self.workspace, &self.queries.misfits())?;
        Ok(written)
    }

    fn open(&self) -> Result<Table> {
        let fields = &self.queries.fields;
        let names: Vec<_> = fields.iter().map(|it| Some(it.alias.to_string())).collect();
        let start = fields.iter().filter(|it| it.part == Part::ValidFrom);
        let key: Vec<_> = self.queries.key_fields().chain(start).map(|it| it.alias.to_string()).collect();
        Table::open(self.table, &names, &key, None).map(Table::letting_triggers_edit)
    }
}
