//! The rows of a log table, read and written without SQL, so that a writer needs no rights on it.
//!
//! Each holds a batch: up to a page of one transaction's changes, as an array of typed rows. A bulk write
//! thus costs the log one heap tuple and one index entry for each page, not for each row.

pub use super::append::append;

use super::widening::Reading;
use crate::error::{Error, Result};
use crate::frontier::{Era, Position};
use crate::pg::backend::spi::Value;
use crate::pg::backend::time::Timestamp;
use crate::pg::ffi::array::ElementType;
use crate::pg::ffi::layout::{Cells, Layout, OwnedLayout};
use crate::pg::ffi::list;
use crate::pg::ffi::memory::Scratch;
use crate::pg::relation::{self, Column, Relation};
use crate::rows::consolidate::Consolidator;
use crate::rows::row_set::RowSet;
use crate::rows::values::Values;
use crate::sql::{Sql, sql};
use pgrx::pg_sys;
use std::ops::RangeInclusive;

pub const CHANGES: usize = 9;
pub const ROWS: usize = 10;

/// The columns of a log table, in the order in which they are read and written.
///
/// pg_repack follows writes with a row trigger, which a log's writers do not fire. It passes by a table whose only key
/// may be NULL, so the position is not declared as a primary key.
pub fn column_definitions(row_type: &Sql, key_name: &Sql) -> Sql {
    sql!(
        "era integer, xid xid8, ordinal bigint, committed_at timestamptz, commit_lsn bigint, caused_at timestamptz, \
         gap text, gap_column text, reader integer, changes bigint[] NOT NULL, rows {row_type}[] NOT NULL, \
         CONSTRAINT {key_name} UNIQUE (era, xid, ordinal)",
        row_type,
        key_name
    )
}

/// Whether an index of a log is a B-tree on the position that has an entry for every batch.
///
/// # Safety
/// The index is open.
pub unsafe fn is_position_index(index: pg_sys::Relation) -> bool {
    // SAFETY: an open index has its rows of `pg_class` and `pg_index`, and `indkey` has `indnatts` elements.
    unsafe {
        let form = &*(*index).rd_index;
        let columns = form.indkey.values.as_slice(form.indnatts as usize);
        form.indisvalid && form.indisunique && columns == [1, 2, 3] && (*(*index).rd_rel).relam == pg_sys::BTREE_AM_OID
    }
}

/// On a transaction's last batch in each log that it wrote to.
#[derive(Clone, Copy)]
pub struct Commit {
    pub at: Timestamp,
    /// Rises in commit order for any one row of the source, within an era.
    pub lsn: i64,
    /// For a refresh: when the oldest of the changes that it passes on was committed.
    pub caused_at: Option<Timestamp>,
}

/// Changes that the log does not hold: to one column, or to anything.
#[derive(Clone)]
pub struct Gap {
    pub reason: String,
    pub column: Option<String>,
}

#[derive(Clone)]
pub struct Header {
    pub position: Position,
    pub commit: Option<Commit>,
    pub gap: Option<Gap>,
    /// The id of the one stream or history that it is for, if it is not for all readers.
    pub reader: Option<i32>,
}

/// A row as a value of a log's row type.
#[derive(PartialEq)]
pub struct Packed(Vec<u8>);

impl Packed {
    /// # Safety
    /// The bytes are a value of a composite type, with nothing stored out of line.
    pub(super) unsafe fn new(bytes: &[u8]) -> Self {
        Self(bytes.to_vec())
    }

    pub(super) fn as_ptr(&self) -> *const u8 {
        self.0.as_ptr()
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }
}

/// Of the table itself, in use or not.
pub fn pages(log: Relation) -> u32 {
    // SAFETY: the relation is an open table.
    log.with(|it| unsafe {
        pg_sys::RelationGetNumberOfBlocksInFork(std::ptr::from_ref(it).cast_mut(), pg_sys::ForkNumber::MAIN_FORKNUM)
    })
}

/// A stored batch, which lives until its scan moves on.
pub struct Batch {
    pub header: Header,
    cells: Cells,
    table: pg_sys::Relation,
    tuple: pg_sys::HeapTuple,
}

impl Batch {
    unsafe fn new(table: pg_sys::Relation, tuple: pg_sys::HeapTuple) -> Option<Self> {
        // SAFETY: callers pass a tuple of a log table.
        unsafe {
            let cells = Layout::from_raw(&(*table).rd_att).deform((*tuple).t_data);
            let position =
                Position { era: Era::read(cells[0])?, xid: i64::read(cells[1])? as u64, ordinal: i64::read(cells[2])? };
            let commit = Timestamp::read(cells[3]).zip(i64::read(cells[4]));
            let commit = commit.map(|(at, lsn)| Commit { at, lsn, caused_at: Timestamp::read(cells[5]) });
            let gap = String::read(cells[6]).map(|reason| Gap { reason, column: String::read(cells[7]) });
            Some(Self { header: Header { position, commit, gap, reader: i32::read(cells[8]) }, cells, table, tuple })
        }
    }

    /// The code of each row.
    pub fn changes(&self) -> Vec<i64> {
        // SAFETY: the column is a `bigint[]`.
        unsafe { Vec::read(self.cells[CHANGES]) }.unwrap_or_default()
    }

    /// Some columns of each row, with its code.
    pub fn rows<'a>(&'a self, columns: &'a Projection) -> impl Iterator<Item = (i64, Values<'a>)> {
        let array = self.cells[ROWS].expect("a batch has its rows");
        // SAFETY: the column is an array of a composite type.
        let rows = unsafe {
            let array = pg_sys::pg_detoast_datum(array.cast_mut_ptr()).cast::<pg_sys::ArrayType>();
            ElementType::composite((*array).elemtype).elements(array).flatten()
        };
        // SAFETY: each row is of the projection's row type, and each reading gives a value of its column's type.
        self.changes().into_iter().zip(rows).map(move |(code, row)| unsafe {
            let cells = columns.row_type.deform(row.cast_mut_ptr());
            (code, Values::new(columns.readings.iter().map(|reading| reading.of(&cells)).collect(), &columns.columns))
        })
    }

    /// Adds some columns of each row to the net, with the weight that goes with its code.
    pub fn add_to(&self, net: &Consolidator, columns: &Projection, weight: impl Fn(i64) -> i8) {
        // SAFETY: the projection was made for the net's columns.
        self.rows(columns).for_each(|(code, row)| unsafe { net.add(row.cells_as(net.columns()), weight(code)) });
    }

    /// Adds some columns of each row to rows that have those and a weight, as inserted.
    pub fn copy_to(&self, rows: &RowSet, columns: &Projection) {
        assert_eq!(columns.readings.len() + 1, rows.layout().width());
        // SAFETY: the projection was made for the rows' columns.
        self.rows(columns).for_each(|(_, row)| unsafe {
            rows.push(row.cells_as(&columns.columns).iter().copied().chain([Some(1.into())]))
        });
    }

    /// Leaves a batch that another transaction is deleting.
    pub fn delete(&self) {
        // SAFETY: the tuple is a visible one of this table.
        unsafe {
            pg_sys::LockRelation(self.table, pg_sys::RowExclusiveLock as i32);
            let (command, place) = (pg_sys::GetCurrentCommandId(true), &raw mut (*self.tuple).t_self);
            pg_sys::heap_delete(
                self.table,
                place,
                command,
                std::ptr::null_mut(),
                false,
                &mut Default::default(),
                false,
            );
        }
    }
}

/// Where some columns are in a log's row type.
pub struct Projection {
    row_type: OwnedLayout,
    columns: Vec<Column>,
    readings: Vec<Reading>,
}

/// The layout and the attributes of a log's row type.
fn describe(row_type: Relation) -> (OwnedLayout, Vec<Column>) {
    // SAFETY: an open relation has a descriptor.
    row_type.with(|open| unsafe { (Layout::from_raw(&open.rd_att).copy(), relation::columns_of(open.rd_att)) })
}

impl Projection {
    /// `names` are those that the columns have in the row type. One that it lacks is NULL.
    pub fn new(row_type: Relation, names: &[&str], columns: &[Column]) -> Result<Self> {
        assert_eq!(names.len(), columns.len());
        let (row_type, stored) = describe(row_type);
        let mut readings = Vec::new();
        for (name, wanted) in names.iter().zip(columns) {
            if stored.iter().any(|attribute| attribute.name == *name && !attribute.has_base_type_of(wanted)) {
                return Err(Error::internal(format!("the log has another type for the column {name}")));
            }
            readings.push(Reading::new(&stored, name, wanted));
        }
        Ok(Self { row_type, columns: columns.to_vec(), readings })
    }

    /// Reads the columns by their own names, whatever types the log holds them in.
    pub fn converting(row_type: Relation, columns: &[Column]) -> Self {
        let (row_type, stored) = describe(row_type);
        let readings = columns.iter().map(|wanted| Reading::converting(&stored, wanted)).collect();
        Self { row_type, columns: columns.to_vec(), readings }
    }
}

/// Visits the batches in the ranges that the active snapshot sees, in order, for as long as `visit` says to go on.
pub fn scan(log: Relation, ranges: &[RangeInclusive<Position>], mut visit: impl FnMut(&Batch) -> bool) {
    let mut scratch = Scratch::new();
    // SAFETY: the table is an open log, and each batch is visited before the scan moves on.
    log.with(|table| unsafe {
        let table = std::ptr::from_ref(table).cast_mut();
        let index = position_index(table);
        for range in ranges {
            let mut visit_tuple = |tuple| {
                scratch.run(|| match Batch::new(table, tuple) {
                    Some(batch) if range.contains(&batch.header.position) => visit(&batch),
                    _ => true,
                })
            };
            for keys in scan_keys(range) {
                let goes_on = match index {
                    Some(_) => each_tuple(table, index, keys, &mut visit_tuple),
                    None => each_tuple_sorted(table, keys, &mut visit_tuple),
                };
                if !goes_on {
                    return;
                }
            }
        }
    })
}

/// A cancelled `REINDEX CONCURRENTLY` leaves an invalid index beside the one to use. A half restored log has none.
unsafe fn position_index(table: pg_sys::Relation) -> Option<pg_sys::Oid> {
    // SAFETY: callers pass an open log, and each index is open while it is examined.
    unsafe {
        let indexes = list::oids(pg_sys::RelationGetIndexList(table)).into_iter().filter_map(Relation::from_oid);
        let mut fitting =
            indexes.filter(|index| index.with(|open| is_position_index(std::ptr::from_ref(open).cast_mut())));
        fitting.next().map(Relation::oid)
    }
}

/// Tells whether `visit` has always said to go on.
unsafe fn each_tuple(
    table: pg_sys::Relation,
    index: Option<pg_sys::Oid>,
    mut keys: Vec<pg_sys::ScanKeyData>,
    visit: &mut dyn FnMut(pg_sys::HeapTuple) -> bool,
) -> bool {
    // SAFETY: callers pass an open log, its position index, and keys that fit its first two columns.
    unsafe {
        let scan = pg_sys::systable_beginscan(
            table,
            index.unwrap_or_default(),
            index.is_some(),
            pg_sys::GetActiveSnapshot(),
            keys.len() as i32,
            keys.as_mut_ptr(),
        );
        let mut goes_on = true;
        while goes_on && let Some(tuple) = pg_sys::systable_getnext(scan).as_mut() {
            goes_on = visit(tuple);
        }
        pg_sys::systable_endscan(scan);
        goes_on
    }
}

/// As [`each_tuple`], for a log without an index. New batches fill the holes that old ones left, so the table itself
/// is in no order.
unsafe fn each_tuple_sorted(
    table: pg_sys::Relation,
    keys: Vec<pg_sys::ScanKeyData>,
    visit: &mut dyn FnMut(pg_sys::HeapTuple) -> bool,
) -> bool {
    let mut places = Vec::new();
    // SAFETY: as for `each_tuple`. A fetched tuple is visited while its buffer is pinned.
    unsafe {
        each_tuple(table, None, keys, &mut |tuple| {
            places.extend(Batch::new(table, tuple).map(|batch| (batch.header.position, (*tuple).t_self)));
            true
        });
        places.sort_by_key(|&(position, _)| position);
        places.into_iter().all(|(_, place)| {
            let mut tuple = pg_sys::HeapTupleData { t_self: place, ..Default::default() };
            let mut buffer = 0;
            if !pg_sys::heap_fetch(table, pg_sys::GetActiveSnapshot(), &mut tuple, &mut buffer, false) {
                return true;
            }
            let goes_on = visit(&mut tuple);
            pg_sys::ReleaseBuffer(buffer);
            goes_on
        })
    }
}

/// The conditions of the scans that together cover a range.
fn scan_keys(range: &RangeInclusive<Position>) -> Vec<Vec<pg_sys::ScanKeyData>> {
    use pg_sys::*;
    let key = |column: i16, strategy: u32, function: u32, value: Datum| {
        let mut key = ScanKeyData::default();
        // SAFETY: each function below compares the type of its column.
        unsafe { ScanKeyInit(&mut key, column, strategy as u16, function.into(), value) };
        key
    };
    let (first, last) = (range.start(), range.end());
    let era = |of: &Position| key(1, BTEqualStrategyNumber, F_INT4EQ, of.era.into());
    let from = key(2, BTGreaterEqualStrategyNumber, F_XID8GE, first.xid.into());
    let to = key(2, BTLessEqualStrategyNumber, F_XID8LE, last.xid.into());
    if first.era == last.era {
        return vec![vec![era(first), from, to]];
    }
    if *last == Position::LAST {
        return vec![vec![era(first), from], vec![key(1, BTGreaterStrategyNumber, F_INT4GT, first.era.into())]];
    }
    let between = vec![
        key(1, BTGreaterStrategyNumber, F_INT4GT, first.era.into()),
        key(1, BTLessStrategyNumber, F_INT4LT, last.era.into()),
    ];
    vec![vec![era(first), from], between, vec![era(last), to]]
}
