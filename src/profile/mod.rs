//! Measures a refresh.

mod reads;

pub use reads::ReadMeter;
