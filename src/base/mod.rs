//! Plain values and pure functions that every other layer uses.

pub mod due;
pub mod error;
pub mod floor;
pub mod frontier;
pub mod names;
pub mod options;
mod report;
pub mod schedule;
mod slips;
pub mod spelling;
pub mod sql;
pub mod token;
pub mod turns;
