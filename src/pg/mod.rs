//! Safe wrappers around PostgreSQL. All `unsafe` code, and all that differs between versions, is here.
//!
//! An error inside PostgreSQL unwinds as a panic up to [`transaction::in_subtransaction`] or the entry point.
//! Aborting the (sub)transaction then restores the user, the settings, the snapshot and SPI, and frees
//! memory and files. So the wrappers restore nothing while unwinding, and their `Drop`s do nothing then.

pub mod backend;
pub mod ffi;
pub mod relation;
pub mod transaction;
pub mod worker;
