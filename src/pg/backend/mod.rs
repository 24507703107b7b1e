//! The current backend: its database, its role, its settings, its clock, and running SQL in it.

pub mod activity;
pub mod connecting;
pub mod database;
pub mod identity;
mod notices;
pub mod session;
pub mod settings;
pub mod spi;
pub mod time;
mod value;
