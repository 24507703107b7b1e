//! Builds what a lookup needs: in the middle of the refresh that needs it, or after a fill if every refresh will.

use super::arrangements;
use super::early_use::EarlyUse;
use super::way::{self, Way};
use crate::delta::Served;
use crate::error::Result;
use crate::pg::relation::invalidation::CacheVersion;
use crate::physical::{Arranged, Lookup, Lookups, Program};
use crate::refresh::indexed_lookups::IndexedLookup;
use crate::refresh::ready::ReadyTable;
use crate::refresh::session::as_owner;

/// Must run as the table's owner. A preview has no `early_use`, and builds nothing.
pub fn serve(
    ready: &ReadyTable,
    program: &Program,
    arranged: &Arranged,
    lookup: &Lookup,
    early_use: Option<&mut EarlyUse>,
) -> Result<Served> {
    let tables = way::tables_of(program, arranged, lookup);
    let indexed = IndexedLookup::new(&lookup.search, &tables);
    if ready.compiled.indexed_lookups.has(&indexed) {
        return Ok(Served::Directly);
    }
    let cache_version = CacheVersion::now();
    let is_indexed = match (way::choose(&ready.definition, program, arranged, lookup)?, early_use) {
        (Way::ShortScan, _) => true,
        (Way::ExistingIndex, _) => {
            ready.compiled.indexed_lookups.add(indexed, cache_version);
            true
        }
        (Way::OwnIndex(index), Some(early_use)) => early_use.allow(&index)?,
        (Way::NewIndex(index), Some(early_use)) => index.create()? && early_use.allow(&index)?,
        (Way::NewArrangement, Some(_)) => {
            if arrangements::create(ready, program, lookup.search.node)? {
                return Ok(Served::ByNewArrangement);
            }
            false
        }
        (Way::LongScan, _) | (_, None) => false,
    };
    Ok(if is_indexed { Served::Directly } else { Served::ByLongScan })
}

/// A rule that searches its own state table, as that of a window does, does so for any change. Waiting would spare
/// nothing, and would leave a live view without the index.
pub fn index_own_rows(ready: &ReadyTable, program: &Program) -> Result<()> {
    let definition = &ready.definition;
    let arranged = Arranged::new();
    let mut lookups = Lookups::default();
    for (id, operator) in program.operators() {
        for search in operator.method.searches().into_iter().filter(|search| search.node == id) {
            for lookup in lookups.follow(&program.plan, &arranged, search) {
                if let Way::NewIndex(index) =
                    as_owner(definition, || way::choose(definition, program, &arranged, &lookup))?
                {
                    index.create()?;
                }
            }
        }
    }
    Ok(())
}
