//! PostgreSQL's C interface: errors, text, lists, trees and tuples, and what differs between versions.

pub mod compat;
pub mod error;
pub mod layout;
pub mod list;
pub mod print;
pub mod text;
pub mod tree;
pub mod unguarded;
