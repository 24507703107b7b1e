//! Keeps notices from the client.
//!
//! `client_min_messages` would not do, because it lets `RAISE INFO` through. So the routine that sends each message to
//! the client is replaced for a while by one that leaves out the notices. The server's log gets them as usual.

use crate::pg::ffi::compat::{self, ClientMethods};
use std::cell::Cell;
use std::ffi::{c_char, c_int};

/// The protocol's type for all messages below an error.
const NOTICE_RESPONSE: c_char = b'N' as c_char;

thread_local! {
    /// PostgreSQL's own routines, and the copy of them that withholds notices.
    static METHODS: Cell<Option<(&'static ClientMethods, &'static ClientMethods)>> = const { Cell::new(None) };
}

/// Withholds notices until it is dropped.
pub struct Withheld {
    earlier: *const ClientMethods,
}

impl Withheld {
    pub fn start() -> Self {
        // SAFETY: a backend has one thread. PostgreSQL's routines are static, and a process keeps those that it has.
        unsafe {
            let earlier = compat::PqCommMethods;
            let (own, withholding) = METHODS.get().unwrap_or_else(|| {
                (&*earlier, Box::leak(Box::new(ClientMethods { put_message: put_unless_notice, ..*earlier })))
            });
            METHODS.set(Some((own, withholding)));
            compat::PqCommMethods = withholding;
            Self { earlier }
        }
    }
}

impl Drop for Withheld {
    fn drop(&mut self) {
        // SAFETY: a backend has one thread.
        unsafe { compat::PqCommMethods = self.earlier }
    }
}

unsafe extern "C-unwind" fn put_unless_notice(kind: c_char, message: *const c_char, length: usize) -> c_int {
    match METHODS.get() {
        // SAFETY: the arguments are PostgreSQL's, and this frame has nothing to drop.
        Some((own, _)) if kind != NOTICE_RESPONSE => unsafe { (own.put_message)(kind, message, length) },
        _ => 0,
    }
}
