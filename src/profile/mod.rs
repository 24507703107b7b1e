//! Measures where a refresh spends its time and reads its rows. `docs/design/profiles.md` has the design.
//!
//! | File | Its job |
//! |---|---|
//! | `step.rs` | A finished profile, and its stored form. |
//! | `figures.rs` | What has been measured of each step. |
//! | `reads.rs` | Counts the rows that are read. |
//! | `operators.rs` | Relates the figures of a plan's operators to each other. |
//! | `recording.rs` | Charges time and rows to the step that is running. |
//! | `current.rs` | What the code of a refresh calls. |

mod current;
mod figures;
mod operators;
mod reads;
mod recording;
mod step;

pub use current::{
    abandon, before_query, during, enter, measure, note, note_parallel_workers, pass_reads_to, unmeasured, watch,
    watch_source,
};
pub use reads::Holder;
pub use step::{Profile, Step, Work};
