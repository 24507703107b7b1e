//! The tables and streams downstream of a relation.

use crate::catalog::dependencies;
use crate::error::Result;
use crate::pg::relation::Relation;
use std::collections::{BTreeMap, BTreeSet};

pub struct Followers {
    readers: BTreeMap<Relation, Vec<Relation>>,
}

impl Followers {
    pub fn load() -> Result<Self> {
        let mut readers: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (reader, source) in dependencies::all_with_streams()? {
            readers.entry(source).or_default().push(reader);
        }
        Ok(Self { readers })
    }

    /// Those that read the source, directly or through others. Empty unless the current role owns the source.
    pub fn of(&self, source: Relation) -> Vec<Relation> {
        if !source.owner().is_ok_and(|owner| owner.is_held()) {
            return Vec::new();
        }
        let mut found = BTreeSet::new();
        let mut unvisited = vec![source];
        while let Some(relation) = unvisited.pop() {
            let readers = self.readers.get(&relation).into_iter().flatten();
            unvisited.extend(readers.filter(|&&reader| found.insert(reader)));
        }
        found.into_iter().collect()
    }
}
