//! One shard, as one link or one loose claim reaches it.

use crate::catalog::links::{Engine, Link};

#[derive(Clone)]
pub struct Address {
    /// The id of the link or of the claim.
    pub id: i32,
    pub engine: Engine,
    pub server: String,
}

impl From<&Link> for Address {
    fn from(link: &Link) -> Self {
        Self { id: link.id, engine: link.engine, server: link.server.clone() }
    }
}
