//! The current backend: its role, its settings, its clock, and running SQL in it.

pub mod activity;
pub mod identity;
pub mod session;
pub mod spi;
pub mod time;
