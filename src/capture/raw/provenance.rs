//! What a row's header tells of the change that a trigger is firing for.

use crate::pg::relation::trigger::{Firing, TriggerEvent};
use pgrx::pg_sys::{self, CommandId, HeapTupleHeader, TransactionId};

/// What `t_ctid` holds as its offset in a row that an update has moved to another partition.
const MOVED_PARTITIONS: u16 = 0xfffd;

// These raise no error, and each captured row would pay for pgrx's guards.
unsafe extern "C-unwind" {
    fn HeapTupleHeaderGetCmin(header: HeapTupleHeader) -> CommandId;
    fn HeapTupleHeaderGetCmax(header: HeapTupleHeader) -> CommandId;
    fn TransactionIdIsCurrentTransactionId(id: TransactionId) -> bool;
}

#[derive(Clone, Copy)]
pub struct Provenance {
    /// The statement that made the change. The statements that a trigger runs have higher numbers.
    pub command: CommandId,
    /// Whether the row that goes was written by an earlier transaction.
    pub removes_older_row: bool,
    /// Whether the change is the delete with which an update moves a row to another partition. The insert fires next.
    pub is_departure: bool,
}

impl Provenance {
    /// `None` for `TRUNCATE`, and for a table that is not a heap.
    pub fn of(firing: &Firing) -> Option<Self> {
        let event = firing.event()?;
        let data = firing.data();
        // SAFETY: a row trigger on a heap has the stored row, which this transaction has inserted or removed.
        unsafe {
            let is_heap = data.tg_trigslot.as_ref()?.tts_ops == &raw const pg_sys::TTSOpsBufferHeapTuple;
            if !is_heap {
                return None;
            }
            let header = data.tg_trigtuple.as_ref()?.t_data;
            if event == TriggerEvent::Insert {
                let command = HeapTupleHeaderGetCmin(header);
                return Some(Self { command, removes_older_row: false, is_departure: false });
            }
            let is_known_committed = (*header).t_infomask & pg_sys::HEAP_XMIN_COMMITTED as u16 != 0;
            let writer = (*header).t_choice.t_heap.t_xmin;
            Some(Self {
                command: HeapTupleHeaderGetCmax(header),
                removes_older_row: is_known_committed || !TransactionIdIsCurrentTransactionId(writer),
                is_departure: (*header).t_ctid.ip_posid == MOVED_PARTITIONS,
            })
        }
    }
}
