//! Memory contexts, and pointers into them that cannot dangle.
//!
//! PostgreSQL frees memory a whole context at a time: after a row, when an SPI connection ends, and when a transaction
//! ends. Rust's lifetimes do not know of these moments. So a value that keeps such memory holds a [`ContextPtr`], which
//! learns from PostgreSQL when its context is emptied. For example, a query that is parsed inside [`Scratch::run`] and
//! used afterwards raises an internal error, where a raw pointer would read freed memory.

use pgrx::pg_sys::{self, MemoryContext};
use std::cell::RefCell;
use std::ffi::c_void;
use std::rc::{Rc, Weak};

thread_local! {
    /// The contexts that pointers have been made into since they were last emptied, each with a token that lives
    /// until then.
    static WATCHED: RefCell<Vec<(MemoryContext, Rc<()>)>> = RefCell::default();
}

/// A pointer that is valid until a memory context is emptied or deleted, and that refuses to be used afterwards.
pub struct ContextPtr<T> {
    pointer: *mut T,
    token: Weak<()>,
}

impl<T> ContextPtr<T> {
    /// For memory that was allocated in the current context, or in one of its children.
    pub fn new(pointer: *mut T) -> Self {
        // SAFETY: the current context exists.
        unsafe { Self::in_context(current_context(), pointer) }
    }

    /// # Safety
    /// The context exists.
    pub unsafe fn in_context(context: MemoryContext, pointer: *mut T) -> Self {
        // SAFETY: promised by the caller.
        Self { pointer, token: unsafe { watch(context) } }
    }

    /// Panics if the memory has been freed.
    #[track_caller]
    pub fn get(&self) -> *mut T {
        assert!(self.is_valid(), "a value has outlived its memory context");
        self.pointer
    }

    /// The pointer for a `Drop` to clean up with. `None` if the context has been emptied, or if an error is unwinding:
    /// the abort that follows an error cleans up by itself.
    pub fn for_drop(&self) -> Option<*mut T> {
        (self.is_valid() && !std::thread::panicking()).then_some(self.pointer)
    }

    fn is_valid(&self) -> bool {
        self.token.strong_count() > 0
    }
}

/// A token that dies when the context is next emptied or deleted.
///
/// # Safety
/// The context exists.
unsafe fn watch(context: MemoryContext) -> Weak<()> {
    extern "C-unwind" fn on_reset(emptied: *mut c_void) {
        _ = WATCHED.try_with(|watched| watched.borrow_mut().retain(|(context, _)| *context != emptied.cast()));
    }

    let known = WATCHED.with_borrow(|watched| {
        let (_, token) = watched.iter().find(|(other, _)| *other == context)?;
        Some(Rc::downgrade(token))
    });
    if let Some(token) = known {
        return token;
    }
    // SAFETY: the callback's entry is allocated in the context, so it lives until it is called.
    unsafe {
        let size = size_of::<pg_sys::MemoryContextCallback>();
        let callback = pg_sys::MemoryContextAllocZero(context, size).cast::<pg_sys::MemoryContextCallback>();
        (*callback).func = Some(on_reset);
        (*callback).arg = context.cast();
        pg_sys::MemoryContextRegisterResetCallback(context, callback);
    }
    let token = Rc::new(());
    let weak = Rc::downgrade(&token);
    WATCHED.with_borrow_mut(|watched| watched.push((context, token)));
    weak
}

pub fn current_context() -> MemoryContext {
    // SAFETY: a backend has one thread.
    unsafe { pg_sys::CurrentMemoryContext }
}

/// Makes the context the current one while `work` runs.
///
/// # Safety
/// The context exists until `work` has returned.
pub unsafe fn allocating_in<T>(context: MemoryContext, work: impl FnOnce() -> T) -> T {
    // SAFETY: promised by the caller. If `work` fails, the code that catches the error restores the context.
    unsafe {
        let previous = std::ptr::replace(&raw mut pg_sys::CurrentMemoryContext, context);
        let result = work();
        pg_sys::CurrentMemoryContext = previous;
        result
    }
}

/// A memory context that is emptied between rows.
pub struct Scratch(ContextPtr<pg_sys::MemoryContextData>);

impl Scratch {
    pub fn new() -> Self {
        let first_block = pg_sys::ALLOCSET_DEFAULT_INITSIZE as usize;
        let largest_block = pg_sys::ALLOCSET_DEFAULT_MAXSIZE as usize;
        let name = c"freshet row".as_ptr();
        // SAFETY: the name is static, and the parent exists.
        let context =
            unsafe { pg_sys::AllocSetContextCreateInternal(current_context(), name, 0, first_block, largest_block) };
        Self(ContextPtr::new(context))
    }

    /// Frees all that `work` allocates in the current context.
    pub fn run<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let context = self.0.get();
        // SAFETY: the context is this value's own, and is no longer the current one when it is emptied.
        unsafe {
            let result = allocating_in(context, work);
            pg_sys::MemoryContextReset(context);
            pg_sys::check_for_interrupts!();
            result
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Some(context) = self.0.for_drop() {
            // SAFETY: the context is this value's own, and is not the current one.
            unsafe { pg_sys::MemoryContextDelete(context) }
        }
    }
}

#[cfg(any(test, feature = "pg_test"))]
#[pgrx::pg_schema]
mod tests {
    use super::{ContextPtr, Scratch};
    use crate::pg::ffi::list;
    use pgrx::prelude::*;

    #[pg_test(error = "a value has outlived its memory context")]
    fn a_pointer_is_refused_once_its_context_is_emptied() {
        let pointer = Scratch::new().run(|| ContextPtr::new(list::zeroed::<u8>()));
        pointer.get();
    }

    #[pg_test]
    fn emptying_a_context_spares_outer_and_later_pointers() {
        let mut scratch = Scratch::new();
        let outer = ContextPtr::new(list::zeroed::<u8>());
        let first = scratch.run(|| ContextPtr::new(list::zeroed::<u8>()));
        scratch.run(|| {
            let second = ContextPtr::new(list::zeroed::<u8>());
            assert_eq!([outer.is_valid(), first.is_valid(), second.is_valid()], [true, false, true]);
        });
    }
}
