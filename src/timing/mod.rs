//! When a dynamic table or a task is due. Everything here is a pure function of the catalog's rows and the time.

pub mod attempts;
pub mod lag_record;
pub mod schedule;
pub mod spelling;
pub mod tables;
pub mod task_graph;
pub mod waves;
mod zoned;
