//! Splits a plan whose sources are on other servers. `docs/design/shards.md` has the whole design.
//!
//! A *fragment* is a part of the plan that each shard computes from its own rows. The hub keeps a *copy* of all the
//! shards' results, and the rest of the plan scans that copy.
//!
//! | File | Its job |
//! |---|---|
//! | `shards` | what the splitter is told of the shards |
//! | `spread` | finds the nodes that shards can compute, each from its own rows |
//! | `early_totals` | adds up rows on the shards, below whatever the hub has to do |
//! | `cut` | walks down from the root, and replaces each fragment by its copy |
//! | `local_rows` | the same fragment over the partitions that the hub has itself |

mod cut;
mod early_totals;
mod local_rows;
mod shards;
mod spread;

pub use cut::{Fragment, split};
pub use shards::{Layout, Partitioning, Shards};

#[cfg(test)]
mod tests;
