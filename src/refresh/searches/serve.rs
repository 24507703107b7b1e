//! Builds what a lookup needs, in the middle of the refresh that needs it.

use super::arrangements;
use super::way::{self, Way};
use crate::delta::Served;
use crate::error::Result;
use crate::pg::relation::invalidation::CacheVersion;
use crate::physical::{Arranged, Lookup, Program};
use crate::refresh::indexed_lookups::IndexedLookup;
use crate::refresh::ready::ReadyTable;

/// Must run as the table's owner. A preview passes `false` for `may_build`.
pub fn serve(
    ready: &ReadyTable,
    program: &Program,
    arranged: &Arranged,
    lookup: &Lookup,
    may_build: bool,
) -> Result<Served> {
    let tables = way::tables_of(program, arranged, lookup);
    let indexed = IndexedLookup::new(&lookup.search, &tables);
    if ready.compiled.indexed_lookups.has(&indexed) {
        return Ok(Served::Directly);
    }
    let cache_version = CacheVersion::now();
    match way::choose(&ready.definition, program, arranged, lookup)? {
        Way::ShortScan => Ok(Served::Directly),
        Way::ExistingIndex => {
            ready.compiled.indexed_lookups.add(indexed, cache_version);
            Ok(Served::Directly)
        }
        Way::NewIndex(index) if may_build && index.create()? => Ok(Served::Directly),
        Way::NewArrangement if may_build && arrangements::create(ready, program, lookup.search.node)? => {
            Ok(Served::ByNewArrangement)
        }
        Way::NewIndex(_) | Way::NewArrangement | Way::LongScan => Ok(Served::ByLongScan),
    }
}
