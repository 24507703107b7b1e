//! Sorts strings of bytes, spilling past `work_mem`.

use crate::error::Result;
use crate::pg::ffi::layout::{self, Layout};
use pgrx::pg_sys;
use std::cell::{OnceCell, RefCell};
use std::ops::Range;

const BYTEA_LESS_THAN: u32 = 1957;

/// Must be dropped before the memory context in which it was made.
pub struct Sort {
    /// The records while they fit in memory, where sorting them costs a fifth of what PostgreSQL's sort does.
    held: RefCell<Held>,
    spilled: OnceCell<Spill>,
    context: pg_sys::MemoryContext,
}

#[derive(Default)]
struct Held {
    bytes: Vec<u8>,
    /// Each with its first bytes as a number.
    records: Vec<(u64, Range<usize>)>,
}

impl Sort {
    pub fn new() -> Self {
        // SAFETY: a backend has one thread.
        Self { held: RefCell::default(), spilled: OnceCell::new(), context: unsafe { pg_sys::CurrentMemoryContext } }
    }

    /// The record is the parts, one after another.
    pub fn add(&self, parts: &[&[u8]]) {
        if let Some(spill) = self.spilled.get() {
            return spill.add(parts);
        }
        let Held { bytes, records } = &mut *self.held.borrow_mut();
        let start = bytes.len();
        parts.iter().for_each(|part| bytes.extend_from_slice(part));
        let head = std::array::from_fn(|n| bytes.get(start + n).copied().unwrap_or(0));
        records.push((u64::from_be_bytes(head), start..bytes.len()));
        // SAFETY: a backend has one thread, and the sort's context outlives it.
        unsafe {
            if bytes.len() + size_of_val(&records[..]) > pg_sys::work_mem as usize * 1024 {
                let caller = std::ptr::replace(&raw mut pg_sys::CurrentMemoryContext, self.context);
                let (spill, bytes) = (self.spilled.get_or_init(Spill::new), std::mem::take(bytes));
                pg_sys::CurrentMemoryContext = caller;
                std::mem::take(records).into_iter().for_each(|(_, record)| spill.add(&[&bytes[record]]));
            }
        }
    }

    /// Nothing can be added afterwards.
    pub fn drain(&self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        if let Some(spill) = self.spilled.get() {
            return spill.drain(visit);
        }
        let Held { bytes, mut records } = self.held.take();
        records.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| bytes[a.1.clone()].cmp(&bytes[b.1.clone()])));
        records.into_iter().try_for_each(|(_, record)| visit(&bytes[record]))
    }
}

struct Spill {
    state: *mut pg_sys::Tuplesortstate,
    slot: *mut pg_sys::TupleTableSlot,
    layout: Layout,
}

impl Spill {
    fn new() -> Self {
        let layout = Layout::new(&[("record", (pg_sys::BYTEAOID, -1, pg_sys::InvalidOid))]);
        let (mut less, mut collation) = (BYTEA_LESS_THAN.into(), pg_sys::InvalidOid);
        // SAFETY: there is one sort key, and each of its properties is given.
        unsafe {
            let state = pg_sys::tuplesort_begin_heap(
                layout.0,
                1,
                &mut 1,
                &mut less,
                &mut collation,
                &mut false,
                pg_sys::work_mem,
                std::ptr::null_mut(),
                0,
            );
            Self { state, slot: pg_sys::MakeSingleTupleTableSlot(layout.0, &raw const pg_sys::TTSOpsVirtual), layout }
        }
    }

    fn add(&self, parts: &[&[u8]]) {
        let length = pg_sys::VARHDRSZ + parts.iter().map(|part| part.len()).sum::<usize>();
        // SAFETY: the record is a `bytea` with room for its header and each part, and the sort copies it.
        unsafe {
            let record = pg_sys::palloc(length).cast::<u8>();
            let mut end = record.add(pg_sys::VARHDRSZ);
            for part in parts {
                end.copy_from_nonoverlapping(part.as_ptr(), part.len());
                end = end.add(part.len());
            }
            pgrx::set_varsize_4b(record.cast(), length as i32);
            pg_sys::ExecClearTuple(self.slot);
            (*(*self.slot).tts_values, *(*self.slot).tts_isnull) = (record.into(), false);
            pg_sys::tuplesort_puttupleslot(self.state, pg_sys::ExecStoreVirtualTuple(self.slot));
            pg_sys::pfree(record.cast());
        }
    }

    fn drain(&self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        // SAFETY: each record is one that `add` made, and is read before the next is fetched.
        unsafe {
            let slot = pg_sys::MakeSingleTupleTableSlot(self.layout.0, &raw const pg_sys::TTSOpsMinimalTuple);
            pg_sys::tuplesort_performsort(self.state);
            while pg_sys::tuplesort_gettupleslot(self.state, true, false, slot, std::ptr::null_mut()) {
                pg_sys::check_for_interrupts!();
                if let Some(record) = layout::from_slot(slot, [0])[0] {
                    visit(pgrx::varlena_to_byte_slice(record.cast_mut_ptr()))?;
                }
            }
            pg_sys::ExecDropSingleTupleTableSlot(slot);
        }
        Ok(())
    }
}

impl Drop for Spill {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: the sort is this value's own.
            unsafe { pg_sys::tuplesort_end(self.state) }
        }
    }
}
