//! Lets a refresh use a search index at once.
//!
//! A refresh builds an index just after it has written the table, so PostgreSQL holds the index back: in this
//! transaction, and for as long as an older one runs. A rule that searches once for each key would scan for each.

use super::indexes::SearchIndex;
use crate::catalog::definitions;
use crate::error::Result;
use crate::pg::relation::ReleasedIndex;
use crate::refresh::compile::Compiled;
use std::rc::Rc;

/// The indexes that one refresh uses early.
pub struct EarlyUse {
    compiled: Rc<Compiled>,
    released: Vec<ReleasedIndex>,
}

impl EarlyUse {
    pub fn new(compiled: &Rc<Compiled>) -> Self {
        Self { compiled: compiled.clone(), released: Vec::new() }
    }

    /// Tells whether the index has every row that the refresh sees, and so will be used.
    pub(super) fn allow(&mut self, index: &SearchIndex) -> Result<bool> {
        let Some(relation) = index.find().filter(|relation| relation.is_in_snapshot()) else { return Ok(false) };
        // A table upstream may have been refreshed after this refresh took its snapshot.
        let latest = definitions::find(index.table)?.map(|definition| definition.progress);
        let visible = definitions::visible(index.table)?.map(|definition| definition.progress);
        if latest != visible {
            return Ok(false);
        }
        self.released.extend(ReleasedIndex::new(relation));
        Ok(true)
    }
}

impl Drop for EarlyUse {
    /// What was planned meanwhile does not hold for another snapshot.
    fn drop(&mut self) {
        if !self.released.is_empty() {
            self.compiled.plans.clear();
            self.compiled.indexed_lookups.clear();
        }
    }
}
