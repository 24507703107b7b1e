//! Sorts strings of bytes.
//!
//! Records are sorted here while they fit into `work_mem`, which costs a fifth of what PostgreSQL's sort does. Past
//! that size they all move to PostgreSQL's sort, which spills to disk.

use crate::error::Result;
use crate::pg::ffi::layout::{self, OwnedLayout};
use crate::pg::ffi::memory::{self, ContextPtr};
use pgrx::pg_sys;
use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::ptr::null_mut;

/// The OID of the operator `<` for `bytea`.
const BYTEA_LESS_THAN: u32 = 1957;

pub struct Sort {
    in_memory: RefCell<InMemory>,
    spilled: OnceCell<Spilled>,
    /// The context in which the sort was made. A record is often added in a context that is emptied between rows.
    context: ContextPtr<pg_sys::MemoryContextData>,
}

impl Sort {
    pub fn new() -> Self {
        let context = ContextPtr::new(memory::current_context());
        Self { in_memory: RefCell::default(), spilled: OnceCell::new(), context }
    }

    /// The record is the parts, one after another.
    pub fn add(&self, parts: &[&[u8]]) {
        if let Some(spilled) = self.spilled.get() {
            return spilled.add(parts);
        }
        let mut in_memory = self.in_memory.borrow_mut();
        in_memory.add(parts);
        if in_memory.is_over_work_mem() {
            self.spill(std::mem::take(&mut in_memory));
        }
    }

    fn spill(&self, InMemory { bytes, records }: InMemory) {
        // SAFETY: the context exists.
        let spilled = self.spilled.get_or_init(|| unsafe { memory::allocating_in(self.context.get(), Spilled::new) });
        for record in records {
            spilled.add(&[&bytes[record.range]]);
        }
    }

    /// Visits the records in order. Nothing can be added afterwards.
    pub fn drain(&self, visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        match self.spilled.get() {
            Some(spilled) => spilled.drain(visit),
            None => self.in_memory.take().drain(visit),
        }
    }
}

#[derive(Default)]
struct InMemory {
    /// All records, one after another.
    bytes: Vec<u8>,
    records: Vec<Record>,
}

struct Record {
    /// The first eight bytes as a number, which decides most comparisons.
    prefix: u64,
    range: Range<usize>,
}

impl InMemory {
    fn add(&mut self, parts: &[&[u8]]) {
        let start = self.bytes.len();
        for part in parts {
            self.bytes.extend_from_slice(part);
        }
        let prefix = std::array::from_fn(|index| self.bytes.get(start + index).copied().unwrap_or(0));
        self.records.push(Record { prefix: u64::from_be_bytes(prefix), range: start..self.bytes.len() });
    }

    fn is_over_work_mem(&self) -> bool {
        // SAFETY: a backend has one thread.
        let kilobytes = unsafe { pg_sys::work_mem } as usize;
        self.bytes.len() + size_of_val(&self.records[..]) > kilobytes * 1024
    }

    fn drain(self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let Self { bytes, mut records } = self;
        let bytes_of = |record: &Record| &bytes[record.range.clone()];
        records.sort_unstable_by(|first, second| {
            first.prefix.cmp(&second.prefix).then_with(|| bytes_of(first).cmp(bytes_of(second)))
        });
        for record in &records {
            visit(bytes_of(record))?;
        }
        Ok(())
    }
}

/// PostgreSQL's sort, over rows of one `bytea`.
struct Spilled {
    state: ContextPtr<pg_sys::Tuplesortstate>,
    /// Holds the record that is being added. It is in the same memory context as the state.
    slot: *mut pg_sys::TupleTableSlot,
    layout: OwnedLayout,
}

impl Spilled {
    fn new() -> Self {
        let layout = OwnedLayout::new(&[("record", (pg_sys::BYTEAOID, -1, pg_sys::InvalidOid))]);
        let mut column = 1;
        let mut operator = BYTEA_LESS_THAN.into();
        let mut collation = pg_sys::InvalidOid;
        let mut nulls_first = false;
        // SAFETY: there is one sort key, and each of its properties is given. The layout outlives the sort and the
        // slot.
        unsafe {
            let state = pg_sys::tuplesort_begin_heap(
                layout.as_ptr(),
                1,
                &mut column,
                &mut operator,
                &mut collation,
                &mut nulls_first,
                pg_sys::work_mem,
                null_mut(),
                0,
            );
            let slot = pg_sys::MakeSingleTupleTableSlot(layout.as_ptr(), &raw const pg_sys::TTSOpsVirtual);
            Self { state: ContextPtr::new(state), slot, layout }
        }
    }

    fn add(&self, parts: &[&[u8]]) {
        let state = self.state.get();
        let length = pg_sys::VARHDRSZ + parts.iter().map(|part| part.len()).sum::<usize>();
        // SAFETY: the record is a `bytea` with room for its header and each part, and the sort copies it.
        unsafe {
            let record = pg_sys::palloc(length).cast::<u8>();
            pgrx::set_varsize_4b(record.cast(), length as i32);
            let mut end = record.add(pg_sys::VARHDRSZ);
            for part in parts {
                end.copy_from_nonoverlapping(part.as_ptr(), part.len());
                end = end.add(part.len());
            }
            pg_sys::ExecClearTuple(self.slot);
            *(*self.slot).tts_values = record.into();
            *(*self.slot).tts_isnull = false;
            pg_sys::tuplesort_puttupleslot(state, pg_sys::ExecStoreVirtualTuple(self.slot));
            pg_sys::pfree(record.cast());
        }
    }

    fn drain(&self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let state = self.state.get();
        // SAFETY: each record is one that `add` made, and is read before the next is fetched.
        unsafe {
            let slot = pg_sys::MakeSingleTupleTableSlot(self.layout.as_ptr(), &raw const pg_sys::TTSOpsMinimalTuple);
            pg_sys::tuplesort_performsort(state);
            while pg_sys::tuplesort_gettupleslot(state, true, false, slot, null_mut()) {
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

impl Drop for Spilled {
    fn drop(&mut self) {
        if let Some(state) = self.state.for_drop() {
            // SAFETY: the sort is this value's own.
            unsafe { pg_sys::tuplesort_end(state) }
        }
    }
}
