//! Keeps a translation in proportion to its text.
//!
//! An alias and an argument may each be used twice, so `a + a AS b, b + b AS c, ...` would double with each step.

use crate::error::{Error, Result};
use crate::pg::ffi::tree;
use pgrx::pg_sys::{self, Node};
use std::cell::Cell;

const NODES_FOR_ANY_TEXT: usize = 100_000;
const NODES_FOR_EACH_BYTE: usize = 10;

/// How many more nodes may be repeated.
pub struct Budget(Cell<usize>);

impl Budget {
    pub fn for_text(length: usize) -> Self {
        Self(Cell::new(NODES_FOR_ANY_TEXT + NODES_FOR_EACH_BYTE * length))
    }

    /// # Safety
    /// `repeated` is an analyzed tree.
    pub unsafe fn spend(&self, repeated: *mut Node) -> Result<()> {
        let mut nodes = 0;
        // SAFETY: promised by the caller.
        unsafe { tree::walk(repeated, &mut |_| nodes += 1) };
        let left = self.0.get().checked_sub(nodes).ok_or_else(|| Error::TooComplexToTranslate {
            what: "its aliases and arguments would be repeated too often".into(),
            remedy: "Compute some of the expressions in a subquery or in WITH.",
        })?;
        self.0.set(left);
        Ok(())
    }

    /// As [`Self::spend`], for an expression that must have the same value each time. `what` names it to the user.
    ///
    /// # Safety
    /// `repeated` is an analyzed expression.
    pub unsafe fn repeat(&self, repeated: *mut Node, what: impl FnOnce() -> String) -> Result<()> {
        // SAFETY: promised by the caller.
        unsafe {
            if pg_sys::contain_volatile_functions(repeated) {
                return Err(Error::RepeatedVolatile(what()));
            }
            self.spend(repeated)
        }
    }
}
