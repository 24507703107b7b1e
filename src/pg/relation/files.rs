//! The files that hold a table's rows, and the relations that come with a table.

use super::class::Relation;
use crate::pg::ffi::list;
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
        // SAFETY: the table is open, and the result is a list of OIDs.
        let indexes = self.with_pointer(|table| unsafe { list::oids(pg_sys::RelationGetIndexList(table)) });
        relations.extend(indexes.into_iter().filter_map(Self::from_oid));
        if let Some(toast) = self.class(|class| class.reltoastrelid).and_then(Self::from_oid) {
            relations.extend(toast.with_attachments());
        }
        relations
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
        if self.class(|class| class.relam) != Some(pg_sys::HEAP_TABLE_AM_OID) {
            return;
        }
        for block in 0..self.pages() as u32 {
            pg_sys::check_for_interrupts!();
            // SAFETY: the block is one of this heap's. It is changed under its lock, in the copy that is then logged.
            self.with_pointer(|table| unsafe {
                let buffer = pg_sys::ReadBuffer(table, block);
                pg_sys::LockBuffer(buffer, pg_sys::BUFFER_LOCK_EXCLUSIVE as i32);
                let record = pg_sys::GenericXLogStart(table);
                freeze_own_rows(pg_sys::GenericXLogRegisterBuffer(record, buffer, 0).cast());
                pg_sys::GenericXLogFinish(record);
                pg_sys::UnlockReleaseBuffer(buffer);
            });
        }
    }
}

/// # Safety
/// The page is a heap's, and nothing else reads or writes it meanwhile.
unsafe fn freeze_own_rows(page: *mut PageHeaderData) {
    // SAFETY: the page's items lie between its header and `pd_lower`, and a normal item points at a row on the page.
    unsafe {
        let count = usize::from((*page).pd_lower).saturating_sub(size_of::<PageHeaderData>()) / size_of::<ItemIdData>();
        for item in (*page).pd_linp.as_slice(count).iter().filter(|item| item.lp_flags() == pg_sys::LP_NORMAL) {
            let row = page.byte_add(item.lp_off() as usize).cast::<HeapTupleHeaderData>();
            if transaction::is_own((*row).t_choice.t_heap.t_xmin.into_inner()) {
                (*row).t_infomask |= pg_sys::HEAP_XMIN_FROZEN as u16;
            }
        }
    }
}
