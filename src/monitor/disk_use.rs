//! What `pg_total_relation_size` gives, but with partitions, and without a lock.

use crate::catalog;
use crate::error::Result;
use crate::pg::relation::Relation;
use std::collections::{BTreeMap, BTreeSet};

const PARTS: &str = "
    SELECT indrelid::regclass AS whole, indexrelid::regclass AS part FROM pg_index
    UNION ALL SELECT inhparent::regclass, inhrelid::regclass FROM pg_inherits
    UNION ALL SELECT oid::regclass, reltoastrelid::regclass FROM pg_class WHERE reltoastrelid <> 0";

pub struct DiskUse {
    /// Each relation's indexes, partitions and TOAST table.
    parts: BTreeMap<Relation, Vec<Relation>>,
}

impl DiskUse {
    pub fn load() -> Result<Self> {
        let mut parts: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (whole, part) in catalog::query(PARTS, &[], |row| Ok((row.get("whole")?, row.get("part")?)))? {
            parts.entry(whole).or_default().push(part);
        }
        Ok(Self { parts })
    }

    pub fn bytes(&self, table: Relation) -> i64 {
        // A partition's index is a part of the partition, and of its parent's index too.
        let mut found = BTreeSet::new();
        let mut unvisited = vec![table];
        while let Some(relation) = unvisited.pop() {
            if found.insert(relation) {
                unvisited.extend(self.parts.get(&relation).into_iter().flatten());
            }
        }
        found.into_iter().map(Relation::own_bytes).sum::<u64>() as i64
    }
}
