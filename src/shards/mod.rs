//! How a hub talks to its shards. `docs/design/shards.md` has the whole design, and `fragments/` is the other end.
//!
//! | File | Its job |
//! |---|---|
//! | `messages` | what the two sides say |
//! | `engine/` | gets that there and back, by postgres_fdw or by Citus |
//! | `waiting` | limits a wait for a shard, and shows it to `freshet.health` |
//! | `snapshots` | how old the rows are that a transaction sees on its shards |
//! | `survey` | asks each shard whether it can keep fragments |
//! | `claiming`, `releaser`, `parting` | see to it that no fragment outlives its table |
//!
//! `refresh/pull.rs` asks for the fragments' changes, and applies them to the hub's copies.

mod claiming;
pub mod engine;
pub mod messages;
mod parting;
mod releaser;
mod snapshots;
mod survey;
mod waiting;

pub use claiming::{claim, forget, hand_over_loose_claims, remove_link, run_claim_worker, start_afresh};
pub use parting::{release_before_parting, run_parting_worker};
pub use releaser::{look_for_loose_claims, run_releaser};
pub use snapshots::{note_shard_ahead, oldest_snapshot, shard_ahead};
pub use survey::{find_unfit, survey};
pub use waiting::{
    failure_of, is_outage, lately_silent, lock_timeout_for_shards, may_spare_query, no_answer, note_answer, promptly,
    silent_server,
};
