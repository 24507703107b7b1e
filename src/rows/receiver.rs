//! Hands each row of a running query to a Rust function, so that no row need be kept.

use crate::pg::ffi::layout::Layout;
use pgrx::pg_guard;
use pgrx::pg_sys::{self, DestReceiver, TupleTableSlot};

/// PostgreSQL knows only the first field.
#[repr(C)]
struct Receiver<'a> {
    callbacks: DestReceiver,
    layout: &'a Layout,
    visit: &'a mut dyn FnMut(*mut TupleTableSlot),
}

/// Lends `run` a receiver for a query. `visit` gets a slot with each row, which is of this layout. What it allocates
/// stays until the query ends.
pub fn with<T>(
    layout: &Layout,
    visit: &mut dyn FnMut(*mut TupleTableSlot),
    run: impl FnOnce(*mut DestReceiver) -> T,
) -> T {
    let callbacks = DestReceiver {
        receiveSlot: Some(receive),
        rStartup: Some(check_types),
        rShutdown: Some(do_nothing),
        rDestroy: Some(do_nothing),
        mydest: pg_sys::CommandDest::DestNone,
    };
    let mut receiver = Receiver { callbacks, layout, visit };
    run((&raw mut receiver).cast())
}

#[pg_guard]
unsafe extern "C-unwind" fn check_types(receiver: *mut DestReceiver, _operation: i32, descriptor: pg_sys::TupleDesc) {
    // SAFETY: only a `Receiver` has this callback, and the descriptor is that of the running query.
    let (expected, given) = unsafe { ((*receiver.cast::<Receiver>()).layout, Layout::from_raw(&descriptor)) };
    assert!(given.types().eq(expected.types()), "a query's result has changed its types");
}

#[pg_guard]
unsafe extern "C-unwind" fn receive(slot: *mut TupleTableSlot, receiver: *mut DestReceiver) -> bool {
    // SAFETY: only a `Receiver` has this callback.
    let receiver = unsafe { &mut *receiver.cast::<Receiver>() };
    (receiver.visit)(slot);
    true
}

extern "C-unwind" fn do_nothing(_receiver: *mut DestReceiver) {}
