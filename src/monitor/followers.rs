//! The tables and streams downstream of a relation.

use crate::catalog::dependencies;
use crate::error::Result;
use crate::pg::relation::Relation;
use std::collections::{HashMap, HashSet};

pub struct Followers {
    readers: HashMap<Relation, Vec<Relation>>,
}

impl Followers {
    pub fn load() -> Result<Self> {
        let mut readers: HashMap<_, Vec<_>> = HashMap::new();
        for (reader, source) in dependencies::all_with_streams()? {
            readers.entry(source).or_default().push(reader);
        }
        Ok(Self { readers })
    }

    /// Those that read the source, each with whether it does so directly. Empty unless the current role owns the source.
    pub fn of(&self, source: Relation) -> Vec<(Relation, bool)> {
        if !source.owner().is_ok_and(|owner| owner.is_held()) {
            return Vec::new();
        }
        let readers_of = |relation| self.readers.get(&relation).into_iter().flatten().copied();
        let mut found: Vec<_> = readers_of(source).map(|reader| (reader, true)).collect();
        let mut seen: HashSet<_> = readers_of(source).collect();
        let mut visited = 0;
        while let Some(&(relation, _)) = found.get(visited) {
            found.extend(readers_of(relation).filter(|&reader| seen.insert(reader)).map(|reader| (reader, false)));
            visited += 1;
        }
        found
    }
}
