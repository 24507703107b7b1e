//! Remembers which lookups have an index, so that a refresh need not ask the planner again.

use crate::pg::relation::Relation;
use crate::pg::relation::invalidation::CacheVersion;
use crate::physical::Search;
use std::cell::{Cell, RefCell};

#[derive(PartialEq)]
pub struct IndexedLookup {
    search: Search,
    tables: Vec<Relation>,
    /// An index on only some of the columns may no longer do once the tables have doubled.
    magnitude: Option<u32>,
}

impl IndexedLookup {
    pub fn new(search: &Search, tables: &[Relation]) -> Self {
        let pages: u64 = tables.iter().map(|table| table.pages()).sum();
        Self { search: search.clone(), tables: tables.to_vec(), magnitude: pages.checked_ilog2() }
    }
}

#[derive(Default)]
pub struct IndexedLookups {
    known: RefCell<Vec<(IndexedLookup, CacheVersion)>>,
    /// Whether the arrangements have been compared with the indexes that the sources have now. A new index makes the
    /// table be compiled again, which resets this.
    pub has_checked_arrangements: Cell<bool>,
}

impl IndexedLookups {
    /// Whether the lookup had an index, and none of its tables has gained or lost one since.
    pub fn has(&self, lookup: &IndexedLookup) -> bool {
        let known = self.known.borrow();
        known.iter().any(|(known, version)| known == lookup && version.holds_for(known.tables.iter().copied()))
    }

    pub fn clear(&self) {
        self.known.take();
    }

    pub fn add(&self, lookup: IndexedLookup, version: CacheVersion) {
        let mut known = self.known.borrow_mut();
        known.retain(|(known, _)| known.search != lookup.search);
        known.push((lookup, version));
    }
}
