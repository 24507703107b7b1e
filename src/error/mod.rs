//! Every error that freshet raises, with its SQLSTATE, its message and its hint. A new error goes into `list.rs`.

mod classes;
mod declare;
mod key_fault;
mod list;
mod report;
mod reporting;
mod syntax_hints;

pub use key_fault::KeyFault;
pub use list::Error;
pub use report::Report;

pub type Result<T, E = Error> = std::result::Result<T, E>;
