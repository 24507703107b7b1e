//! The size of a relation's files. PostgreSQL's own functions lock the relation, and so wait for DDL.

use super::class::Relation;
use crate::pg::ffi::text;
use pgrx::pg_sys;

/// The ends of the names of the free space map and the visibility map.
const MAPS: [&str; 2] = ["_fsm", "_vm"];

const SEGMENT_BYTES: u64 = pg_sys::RELSEG_SIZE as u64 * pg_sys::BLCKSZ as u64;

impl Relation {
    /// Without its indexes, its TOAST table and its partitions. A file that is dropped meanwhile counts as empty.
    pub fn own_bytes(self) -> u64 {
        // SAFETY: `pg_relation_filepath` takes an OID and gives text or NULL.
        let path =
            unsafe { pgrx::direct_function_call::<&[u8]>(pg_sys::pg_relation_filepath, &[Some(self.id().into())]) };
        let Some(path) = path.map(text::decode) else { return 0 };
        fork_bytes(&path) + MAPS.iter().map(|map| fork_bytes(&format!("{path}{map}"))).sum::<u64>()
    }
}

/// The path is relative to the data folder, in which a backend runs. A full file is continued in `PATH.1`, and so on.
fn fork_bytes(path: &str) -> u64 {
    let size = |path: &str| std::fs::metadata(path).map_or(0, |file| file.len());
    let mut bytes = size(path);
    let mut segments = 1;
    while bytes == segments * SEGMENT_BYTES {
        bytes += size(&format!("{path}.{segments}"));
        segments += 1;
    }
    bytes
}
