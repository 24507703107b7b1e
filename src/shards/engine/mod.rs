//! The engines that reach a shard. freshet opens no connection itself.
//!
//! `address` has what both need. `dispatch` has the calls, and hands each to `postgres_fdw` or to `citus`.

mod address;
mod citus;
mod dispatch;
mod postgres_fdw;

pub use address::Address;
pub use citus::sweep;
pub use dispatch::{close, exchange, greeting, installed_version, open};
pub use postgres_fdw::{check_sender, close_all, close_those_to};
