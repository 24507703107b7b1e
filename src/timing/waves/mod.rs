//! Which refreshes run when, so that each table sees all its sources at one moment.
//!
//! A *wave* brings some due tables, and all the tables upstream of them, to one moment. It consists of *steps*, each of
//! which is one transaction. The first step refreshes the tables that read plain tables, under one snapshot. That
//! snapshot is the wave's moment. Each other table is a step of its own, which is ready once its inputs are done.
//!
//! Say that `debits` and `credits` read `entries`, and `balance` reads both. The first step is `[debits, credits]`, and
//! the second is `[balance]`. The wave keeps `debits` and `credits` until `balance` has taken its snapshot. They can
//! then go into another wave, however long `balance` takes.
//!
//! | File | Its job |
//! |---|---|
//! | `graph.rs` | The tables in their order, and what follows from their definitions. |
//! | `step.rs` | A step, and a table's part in a wave. |
//! | `choice.rs` | Which due tables can start now. |
//! | `forming.rs` | The waves for those tables. |
//! | `progress.rs` | What follows when a step starts or ends. |

mod choice;
mod forming;
mod graph;
mod progress;
mod step;
#[cfg(test)]
mod tests;

pub use graph::Description;
pub use progress::Waves;
pub use step::{Inputs, Moment, Refreshed, Step};
