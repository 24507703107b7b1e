//! Gives the planner guesses for a table that has not been analyzed, or only while it was small. freshet does not
//! analyze a user's table, because that would lock out the user's DDL.
//!
//! - Without statistics, the planner takes a column to have 200 values, however large its table is. A join to 50
//!   changed rows then seems to need a quarter of the table. The guess for a searched column is ten rows for each value.
//! - If a table was analyzed with one row, the planner takes each of its pages to have one row, and a scan seems cheap.
//!   The guess is that the pages are full.
//!
//! The named sets of rows that a query reads have no statistics either. The caller tells how many values they have.

use super::class::Relation;
use crate::pg::ffi::layout::Layout;
use crate::pg::ffi::{list, systable, text};
use pgrx::pg_guard;
use pgrx::pg_sys::{
    self, AttrNumber, HeapTuple, IndexOptInfo, Oid, PlannerInfo, RangeTblEntry, RelOptInfo, VariableStatData,
};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::OnceLock;

const DISTINCT_SHARE: f32 = 0.1;

/// What the planner assumes without statistics.
const NULL_FRACTION: f32 = 0.005;

/// Statistics say little of a table that has grown by this factor since.
const OUTGROWN: u64 = 10;

/// What a page has for rows, and what each row takes beside its values.
const PAGE_BYTES: f64 = 8168.0;
const ROW_OVERHEAD: f64 = 28.0;

/// Each is a table, and the name of one of its columns.
pub type SearchedColumns = Rc<Vec<(Relation, String)>>;

/// For named sets of rows: the number of values in each column, as a share of the rows.
pub type DistinctShares = Rc<BTreeMap<String, Vec<f32>>>;

/// What there is to guess from.
#[derive(Clone)]
pub struct Hints {
    pub searched_columns: SearchedColumns,
    pub distinct_shares: DistinctShares,
}

thread_local! {
    static HINTS: RefCell<Option<Hints>> = RefCell::default();
}

/// The hooks that were installed before these.
struct EarlierHooks {
    table: pg_sys::get_relation_info_hook_type,
    column: pg_sys::get_relation_stats_hook_type,
}

static EARLIER_HOOKS: OnceLock<EarlierHooks> = OnceLock::new();

/// Holds the hints of the enclosing call, and puts them back also while an error unwinds.
struct Enclosing(Option<Hints>);

impl Drop for Enclosing {
    fn drop(&mut self) {
        HINTS.set(self.0.take());
    }
}

/// Guesses for the columns that have hints, and for all tables, in what is planned while `work` runs.
pub fn with<T>(hints: Hints, work: impl FnOnce() -> T) -> T {
    // SAFETY: a backend has one thread, and the hooks that were there are called in turn.
    EARLIER_HOOKS.get_or_init(|| unsafe {
        let table = std::ptr::replace(&raw mut pg_sys::get_relation_info_hook, Some(on_table));
        let column = std::ptr::replace(&raw mut pg_sys::get_relation_stats_hook, Some(on_column));
        EarlierHooks { table, column }
    });
    let _enclosing = Enclosing(HINTS.replace(Some(hints)));
    work()
}

#[pg_guard]
unsafe extern "C-unwind" fn on_table(planner: *mut PlannerInfo, oid: Oid, is_parent: bool, table: *mut RelOptInfo) {
    // SAFETY: the planner passes its description of the locked table that has this OID.
    unsafe {
        if let Some(earlier) = EARLIER_HOOKS.get().and_then(|hooks| hooks.table) {
            pg_sys::ffi::pg_guard_ffi_boundary(|| earlier(planner, oid, is_parent, table));
        }
        if is_parent || HINTS.with_borrow(Option::is_none) {
            return;
        }
        let pages = f64::from((*table).pages);
        let seems_empty = (*table).tuples < pages;
        if !seems_empty && !Relation::new(oid.to_u32()).has_outgrown_statistics(OUTGROWN) {
            return;
        }
        let width = f64::from(pg_sys::get_relation_data_width(oid, std::ptr::null_mut()));
        (*table).tuples = (*table).tuples.max((pages * PAGE_BYTES / (width + ROW_OVERHEAD)).round());
        for index in list::pointers::<IndexOptInfo>((*table).indexlist) {
            if (*index).indpred.is_null() {
                (*index).tuples = (*table).tuples;
            }
        }
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn on_column(
    planner: *mut PlannerInfo,
    entry: *mut RangeTblEntry,
    number: AttrNumber,
    column: *mut VariableStatData,
) -> bool {
    /// The row goes with the planner's memory.
    extern "C-unwind" fn keep(_: HeapTuple) {}

    // SAFETY: the planner passes an entry of its range table, and a description of the column to fill in. For a named
    // set it has set `rel` there. For a table with a BRIN index, the description is uninitialized memory.
    unsafe {
        let is_named_set = (*entry).rtekind == pg_sys::RTEKind::RTE_NAMEDTUPLESTORE;
        let is_filtered_set = is_named_set && has_condition_on((*column).rel, number);
        if !is_filtered_set && let Some(share) = distinct_share(&*entry, number) {
            (*column).statsTuple = guess(share);
            (*column).freefunc = Some(keep);
            return true;
        }
        let Some(earlier) = EARLIER_HOOKS.get().and_then(|hooks| hooks.column) else { return false };
        pg_sys::ffi::pg_guard_ffi_boundary(|| earlier(planner, entry, number, column))
    }
}

/// With statistics but no histogram, the planner would take a `BETWEEN` on this column to leave one row.
///
/// # Safety
/// The pointer is null, or is the planner's description of some rows.
unsafe fn has_condition_on(rows: *mut RelOptInfo, number: AttrNumber) -> bool {
    // SAFETY: promised by the caller. The list has the conditions on these rows alone.
    unsafe {
        if rows.is_null() {
            return false;
        }
        let mut filtered = std::ptr::null_mut();
        for condition in list::items::<pg_sys::RestrictInfo>((*rows).baserestrictinfo) {
            pg_sys::pull_varattnos(condition.clause.cast(), (*rows).relid, &mut filtered);
        }
        pg_sys::bms_is_member(i32::from(number) - pg_sys::FirstLowInvalidHeapAttributeNumber, filtered)
    }
}

/// The guess for a column's number of values, as a share of the rows. `None` if the planner needs none.
fn distinct_share(entry: &RangeTblEntry, number: AttrNumber) -> Option<f32> {
    let hints = HINTS.with_borrow(Option::clone)?;
    if entry.rtekind == pg_sys::RTEKind::RTE_NAMEDTUPLESTORE {
        // SAFETY: such an entry has a name.
        let name = unsafe { text::owned(entry.enrname) }?;
        let index = usize::try_from(number - 1).ok()?;
        return hints.distinct_shares.get(&name)?.get(index).copied();
    }
    lacks_statistics(&hints.searched_columns, entry, number).then_some(DISTINCT_SHARE)
}

fn lacks_statistics(searched: &SearchedColumns, entry: &RangeTblEntry, number: AttrNumber) -> bool {
    if entry.rtekind != pg_sys::RTEKind::RTE_RELATION || searched.is_empty() {
        return false;
    }
    let table = Relation::new(entry.relid.to_u32());
    let Some(name) = table.column_name(number) else { return false };
    if !table.lineage().into_iter().any(|source| searched.contains(&(source, name.clone()))) {
        return false;
    }
    let cache = pg_sys::SysCacheIdentifier::STATRELATTINH as i32;
    // SAFETY: the keys are those of the cache, and it has no fourth.
    let has_statistics =
        unsafe { pg_sys::SearchSysCacheExists(cache, entry.relid.into(), number.into(), entry.inh.into(), 0.into()) };
    !has_statistics || table.has_outgrown_statistics(OUTGROWN)
}

/// A row of `pg_statistic` with no common values and no histogram.
fn guess(distinct_share: f32) -> HeapTuple {
    // SAFETY: zero is a value of each column that is passed by value. Those columns are the row's fixed part.
    systable::with_table(pg_sys::StatisticRelationId, |statistics| unsafe {
        let layout = Layout::from_raw(&(*statistics).rd_att);
        let tuple = layout.form((0..layout.width()).map(|index| layout.attribute(index).attbyval.then_some(0.into())));
        let row = pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_statistic>(tuple);
        // Below zero, this field is a share of the rows.
        (*row).stadistinct = -distinct_share;
        (*row).stanullfrac = NULL_FRACTION;
        tuple
    })
}
