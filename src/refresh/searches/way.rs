//! Chooses how a lookup finds its rows: the first way that will do, from the cheapest to keep to the dearest.

use super::indexes::SearchIndex;
use super::planner;
use crate::catalog::definitions::{self, Definition};
use crate::delta;
use crate::error::Result;
use crate::pg::relation::Relation;
use crate::physical::{Arranged, Lookup, Program, tables_under};
use crate::plan::Op;

/// Tables of up to so many pages are scanned as quickly as they are searched.
const FEW_PAGES: u64 = 2;

pub enum Way {
    ShortScan,
    ExistingIndex,
    /// An index that was made for this lookup, though the planner holds it back, or a long value has kept it from
    /// having all the columns.
    OwnIndex(SearchIndex),
    /// An index on a state table, on an arrangement or on a dynamic table upstream.
    NewIndex(SearchIndex),
    NewArrangement,
    LongScan,
}

/// The sources and the tables of freshet's that a lookup reads.
pub fn tables_of(program: &Program, arranged: &Arranged, lookup: &Lookup) -> Vec<Relation> {
    let mut tables = Vec::new();
    for id in tables_under(&program.plan, arranged, lookup.search.node) {
        if let Some(state) = program.table_of(arranged, id) {
            tables.extend(Relation::find(&state.table));
        } else if let Op::Scan { source, .. } = &program.plan[id].op {
            tables.push(Relation::new(source.id));
        }
    }
    tables
}

/// Must run as the table's owner.
pub fn choose(definition: &Definition, program: &Program, arranged: &Arranged, lookup: &Lookup) -> Result<Way> {
    if tables_of(program, arranged, lookup).iter().all(|table| table.pages() <= FEW_PAGES) {
        return Ok(Way::ShortScan);
    }
    if planner::share_of_allowance(&delta::probe(program, arranged, &lookup.search))? <= 1.0 {
        return Ok(Way::ExistingIndex);
    }
    if let Some(index) = SearchIndex::for_lookup(program, arranged, lookup)
        && may_index(definition, program, arranged, lookup, index.table)?
    {
        return Ok(if index.find().is_some() { Way::OwnIndex(index) } else { Way::NewIndex(index) });
    }
    let node = lookup.search.node;
    let can_be_arranged = program.arrangements.contains_key(&node) && !arranged.contains(&node);
    Ok(if can_be_arranged { Way::NewArrangement } else { Way::LongScan })
}

/// An index can refuse a long value, and a refresh then drops that index. So only a table that nobody else writes may
/// get one. Snapshots and histories can be corrected by hand.
fn may_index(
    definition: &Definition,
    program: &Program,
    arranged: &Arranged,
    lookup: &Lookup,
    table: Relation,
) -> Result<bool> {
    if lookup.in_table.as_ref().is_some_and(|search| program.table_of(arranged, search.node).is_some()) {
        return Ok(true);
    }
    let Some(upstream) = definitions::find(table)? else { return Ok(false) };
    Ok(!upstream.kind.keeps_history() && table.owner()? == definition.table.owner()?)
}

/// The way in the words of `freshet.explain`. Must run as the table's owner.
pub fn describe_way(
    definition: &Definition,
    program: &Program,
    arranged: &Arranged,
    lookup: &Lookup,
) -> Result<String> {
    Ok(match choose(definition, program, arranged, lookup)? {
        Way::ShortScan => "by a scan, while the table is small".into(),
        Way::ExistingIndex | Way::OwnIndex(_) => "by an index".into(),
        Way::NewIndex(index) => format!("by an index on {}, which is made when it is first needed", index.table),
        Way::NewArrangement => "in an indexed copy of the rows, which is made when it is first needed".into(),
        Way::LongScan => "by a scan, because no table can hold the rows".into(),
    })
}
