//! The files that hold a table's rows, and the relations that come with a table.

use super::class::{Relation, RelationKind};
use crate::pg::ffi::{compat, list};
use crate::pg::transaction;
use pgrx::pg_sys::{self, HeapTupleHeaderData, ItemIdData, PageHeaderData};

impl Relation {
    /// The number of the relation's file. A command that rewrites the relation gives it another.
    pub fn file(self) -> Option<u32> {
        self.class(|class| class.relfilenode.to_u32())
    }

    /// All that a query on this table may open: the table, its TOAST table, and the indexes of both.
    pub fn with_attachments(self) -> Vec<Self> {
        let mut relations = vec![self];
        relations.extend(self.all_indexes());
        if let Some(toast) = self.toast_table() {
            relations.extend(toast.with_attachments());
        }
        relations
    }

    pub fn all_indexes(self) -> Vec<Self> {
        // SAFETY: the table is open, and the result is a list of OIDs.
        let indexes = self.with_pointer(|table| unsafe { list::oids(pg_sys::RelationGetIndexList(table)) });
        indexes.into_iter().filter_map(Self::from_oid).collect()
    }

    fn toast_table(self) -> Option<Self> {
        self.class(|class| class.reltoastrelid).and_then(Self::from_oid)
    }

    /// Whether all the table's rows are in one heap, which is its own.
    pub fn is_lone_heap(self) -> bool {
        let is_heap = self.class(|class| class.relam) == Some(pg_sys::HEAP_TABLE_AM_OID);
        self.kind() == RelationKind::Table && is_heap && self.tree().len() == 1
    }

    /// Empties the table as `TRUNCATE` does, but fires no trigger and asks no foreign key.
    ///
    /// Others read the old files until the commit. So writers must be locked out of the table and its attachments from
    /// now on, and queries at the commit.
    pub fn give_empty_files(self) {
        // SAFETY: the table is open, and the name of the command is a C string.
        self.with_pointer(|table| unsafe {
            pg_sys::CheckTableNotInUse(table, c"ALTER TABLE".as_ptr());
            pg_sys::pgstat_count_truncate(table);
        });
        self.give_empty_file();
        if let Some(toast) = self.toast_table() {
            toast.give_empty_files();
        }
        self.rebuild_indexes();
    }

    /// Builds the table's indexes in new files, and checks their constraints. The locks are those of
    /// [`Self::give_empty_files`]. `REINDEX` would keep queries out, and so would a parallel worker.
    pub fn rebuild_indexes(self) {
        let is_reindex = true;
        let is_parallel = false;
        for index in self.all_indexes() {
            index.give_empty_file();
            self.with_pointer(|table| {
                // SAFETY: the table and its index are open, and the index has an empty file.
                index.with_pointer(|index| unsafe {
                    pg_sys::index_build(table, index, pg_sys::BuildIndexInfo(index), is_reindex, is_parallel)
                })
            });
        }
    }

    fn give_empty_file(self) {
        // SAFETY: the relation is open, and has a file. Locks on its old pages and rows would mean nothing in the new one.
        self.with_pointer(|relation| unsafe {
            compat::widen_predicate_locks(relation);
            compat::set_new_file(relation);
        });
    }

    /// Raises the error of `ALTER TABLE ... TYPE` if another table stores values of this table's row type.
    pub fn refuse_stored_row_type(self) {
        // SAFETY: the table is open, and has its row of `pg_class`.
        self.with_pointer(|table| unsafe {
            pg_sys::find_composite_type_dependencies((*(*table).rd_rel).reltype, table, std::ptr::null())
        })
    }

    /// Lets every snapshot see the rows that a rewrite has copied, as `COPY FREEZE` does. To an older snapshot the
    /// table would otherwise look empty.
    ///
    /// The current subtransaction must have rewritten the table. The file then goes with a rollback, and no other
    /// transaction knows of it before the commit.
    pub fn freeze_rewritten_rows(self) {
        self.edit_own_rows(|row| row.t_infomask |= pg_sys::HEAP_XMIN_FROZEN as u16);
    }

    /// Deletes the frozen rows that the current subtransaction has loaded into a new file, so that only older snapshots
    /// see them. No trigger fires, and logical decoding finds no change.
    pub fn delete_loaded_rows(self) {
        // SAFETY: callers are in a transaction.
        let deleter = unsafe { pg_sys::GetCurrentTransactionId() };
        self.edit_own_rows(|row| {
            row.t_choice.t_heap.t_xmax = deleter;
            row.t_infomask &= !(pg_sys::HEAP_XMAX_INVALID as u16);
            row.t_infomask2 |= pg_sys::HEAP_KEYS_UPDATED as u16;
        });
        if let Some(toast) = self.toast_table() {
            toast.delete_loaded_rows();
        }
        // SAFETY: callers are in a transaction. The rows now count as deleted by the command that loaded them.
        unsafe { pg_sys::CommandCounterIncrement() };
    }

    /// Edits the header of each row that this transaction has written.
    fn edit_own_rows(self, edit: impl Fn(&mut HeapTupleHeaderData)) {
        if self.class(|class| class.relam) != Some(pg_sys::HEAP_TABLE_AM_OID) {
            return;
        }
        // SAFETY: the relation is an open heap.
        let count = |heap| unsafe { pg_sys::RelationGetNumberOfBlocksInFork(heap, pg_sys::ForkNumber::MAIN_FORKNUM) };
        for block in 0..self.with_pointer(count) {
            pg_sys::check_for_interrupts!();
            // SAFETY: the block is one of this heap's. It is changed under its lock, in the copy that is then logged.
            self.with_pointer(|table| unsafe {
                let buffer = pg_sys::ReadBuffer(table, block);
                pg_sys::LockBuffer(buffer, pg_sys::BUFFER_LOCK_EXCLUSIVE as i32);
                let record = pg_sys::GenericXLogStart(table);
                edit_own_rows_on(pg_sys::GenericXLogRegisterBuffer(record, buffer, 0).cast(), &edit);
                pg_sys::GenericXLogFinish(record);
                pg_sys::UnlockReleaseBuffer(buffer);
            });
        }
    }
}

/// # Safety
/// The page is a heap's, and nothing else reads or writes it meanwhile.
unsafe fn edit_own_rows_on(page: *mut PageHeaderData, edit: impl Fn(&mut HeapTupleHeaderData)) {
    // SAFETY: the page's items lie between its header and `pd_lower`, and a normal item points at a row on the page.
    unsafe {
        let count = usize::from((*page).pd_lower).saturating_sub(size_of::<PageHeaderData>()) / size_of::<ItemIdData>();
        for item in (*page).pd_linp.as_slice(count).iter().filter(|item| item.lp_flags() == pg_sys::LP_NORMAL) {
            let row = page.byte_add(item.lp_off() as usize).cast::<HeapTupleHeaderData>();
            if transaction::is_own((*row).t_choice.t_heap.t_xmin.into_inner()) {
                edit(&mut *row);
            }
        }
    }
}
