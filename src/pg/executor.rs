//! Tells of each marked statement that is about to run.
//!
//! For any other, a hook looks at one list, which is mostly empty, and passes on. It does so without pgrx's
//! guards, which would cost a `setjmp` and take each error through Rust; its frames have nothing to drop.

use super::relation::{Persistence, Relation};
use super::{list, marker};
use pgrx::pg_guard;
use pgrx::pg_sys::{self, NodeTag, QueryDesc, ScanDirection};
use std::collections::BTreeSet;
use std::ffi::c_int;
use std::sync::OnceLock;

struct Hooks {
    listener: fn(&Execution),
    start: pg_sys::ExecutorStart_hook_type,
    run: pg_sys::ExecutorRun_hook_type,
}

static HOOKS: OnceLock<Hooks> = OnceLock::new();

/// Calls `listener` for the rest of the backend's life, at times twice for one statement.
pub fn listen(listener: fn(&Execution)) {
    // SAFETY: a backend has one thread, and the hooks that were there are called in turn.
    HOOKS.get_or_init(|| unsafe {
        let start = std::ptr::replace(&raw mut pg_sys::ExecutorStart_hook, Some(on_start));
        let run = std::ptr::replace(&raw mut pg_sys::ExecutorRun_hook, Some(on_run));
        Hooks { listener, start, run }
    });
}

unsafe extern "C-unwind" {
    fn standard_ExecutorStart(query: *mut QueryDesc, flags: c_int);
    fn standard_ExecutorRun(
        query: *mut QueryDesc,
        direction: ScanDirection::Type,
        count: u64,
        #[cfg(not(feature = "pg18"))] once: bool,
    );
}

unsafe extern "C-unwind" fn on_start(query: *mut QueryDesc, flags: c_int) {
    // SAFETY: PostgreSQL passes a query that has a plan.
    unsafe {
        if marker::marks(&*(*query).plannedstmt).next().is_some() {
            tell(query, flags);
        }
        HOOKS.get().and_then(|hooks| hooks.start).unwrap_or(standard_ExecutorStart)(query, flags)
    }
}

/// `CREATE TABLE ... AS EXECUTE` starts as a `SELECT`, and only now shows where its rows go.
unsafe extern "C-unwind" fn on_run(
    query: *mut QueryDesc,
    direction: ScanDirection::Type,
    count: u64,
    #[cfg(not(feature = "pg18"))] once: bool,
) {
    // SAFETY: PostgreSQL passes a query that has been started.
    unsafe {
        if marker::marks(&*(*query).plannedstmt).next().is_some() && Execution(query).new_table().is_some() {
            tell(query, (*(*query).estate).es_top_eflags);
        }
        let next = HOOKS.get().and_then(|hooks| hooks.run).unwrap_or(standard_ExecutorRun);
        #[cfg(not(feature = "pg18"))]
        next(query, direction, count, once);
        #[cfg(feature = "pg18")]
        next(query, direction, count);
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn tell(query: *mut QueryDesc, flags: c_int) {
    let reads_nothing = flags as u32 & (pg_sys::EXEC_FLAG_EXPLAIN_ONLY | pg_sys::EXEC_FLAG_WITH_NO_DATA) != 0;
    if let Some(hooks) = HOOKS.get().filter(|_| !reads_nothing) {
        (hooks.listener)(&Execution(query));
    }
}

/// The start of the receiver of `CREATE TABLE AS`, which no header declares.
#[repr(C)]
struct IntoReceiver {
    receiver: pg_sys::DestReceiver,
    into: *mut pg_sys::IntoClause,
}

pub struct Execution(*mut QueryDesc);

impl Execution {
    fn plan(&self) -> &pg_sys::PlannedStmt {
        // SAFETY: a query has a plan.
        unsafe { &*(*self.0).plannedstmt }
    }

    pub fn marks(&self) -> BTreeSet<i32> {
        // SAFETY: the plan is valid.
        unsafe { marker::marks(self.plan()) }.collect()
    }

    /// What `CREATE TABLE AS` creates. A materialized view does not count: its next refresh forgets the rows.
    fn new_table(&self) -> Option<&pg_sys::IntoClause> {
        // SAFETY: a receiver's kind tells its type.
        unsafe {
            (*self.0).dest.as_ref().filter(|it| it.mydest == pg_sys::CommandDest::DestIntoRel)?;
            (*(*self.0).dest.cast::<IntoReceiver>()).into.as_ref().filter(|into| into.viewQuery.is_null())
        }
    }

    pub fn writes(&self) -> bool {
        self.plan().commandType != pg_sys::CmdType::CMD_SELECT
            || self.plan().hasModifyingCTE
            || self.new_table().is_some()
    }

    pub fn writes_temporary_table(&self) -> bool {
        // SAFETY: the result relations are indexes, from 1, into the range table.
        unsafe {
            let entries = list::items::<pg_sys::RangeTblEntry>(self.plan().rtable);
            let targets = list::cells(self.plan().resultRelations).iter().map(|it| entries[it.int_value as usize - 1]);
            let is_temporary =
                |into: &pg_sys::IntoClause| pg_sys::isAnyTempNamespace(pg_sys::RangeVarGetCreationNamespace(into.rel));
            targets.filter_map(|it| Relation::from_oid(it.relid)).any(|it| it.persistence() == Persistence::Temporary)
                || self.new_table().is_some_and(is_temporary)
        }
    }

    /// Whether the client sent it outside a transaction block, so that no statement can follow before the commit.
    pub fn is_whole_transaction(&self) -> bool {
        // SAFETY: the active portal is null or valid, and holds a list of plans.
        unsafe {
            let is_this = |sent: &pg_sys::PlannedStmt| match sent.utilityStmt.as_ref() {
                Some(command) => !matches!(command.type_, NodeTag::T_DoStmt | NodeTag::T_CallStmt),
                None => std::ptr::eq(sent, self.plan()),
            };
            !pg_sys::IsTransactionBlock()
                && pg_sys::ActivePortal.as_ref().is_some_and(|it| list::items(it.stmts).into_iter().any(is_this))
        }
    }

    /// Lets it see what a statement that began now would, unless it has been started.
    pub fn renew_snapshot(&self) {
        // SAFETY: the query holds one registration of its snapshot, and whoever pushed that pops the new one.
        unsafe {
            let query = &mut *self.0;
            if !query.estate.is_null() || pg_sys::GetActiveSnapshot() != query.snapshot {
                return;
            }
            pg_sys::PopActiveSnapshot();
            pg_sys::PushCopiedSnapshot(pg_sys::GetTransactionSnapshot());
            let renewed = pg_sys::RegisterSnapshot(pg_sys::GetActiveSnapshot());
            pg_sys::UnregisterSnapshot(std::mem::replace(&mut query.snapshot, renewed));
        }
    }
}
