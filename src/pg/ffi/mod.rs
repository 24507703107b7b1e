//! PostgreSQL's C interface: errors, memory, text, lists, trees and tuples, and what differs between versions.

pub mod array;
pub mod compat;
pub mod error;
pub mod layout;
pub mod list;
pub mod memory;
pub mod print;
pub mod systable;
pub mod text;
pub mod toast;
pub mod tree;
pub mod unguarded;
