//! The indexes that freshet adds to its own tables for lookups.
//!
//! Nothing records them. A name such as `freshet_by_4be1c2a07d15_31` has a hash of what the index is on, and a
//! serial number. So all readers that search a dynamic table in the same way arrive at one index.
//!
//! A B-tree refuses a value of over about 2,700 bytes. Such values are rare in keys, so the index is first tried on the
//! columns as they are. If the table has a long value, the index gets only what cannot be too long.

use crate::catalog::definitions::{self, Definition};
use crate::catalog::{self, dependencies};
use crate::error::Result;
use crate::pg::relation::Relation;
use crate::pg::relation::polite_locks::lock_within;
use crate::pg::transaction;
use crate::pg::transaction::lock::LockMode;
use crate::pg::transaction::snapshot;
use crate::physical::{Arranged, Lookup, Program, Within};
use crate::plan::{Col, Op, SortKey};
use crate::profile::{self, Work};
use crate::refresh::compile::{digest, try_compile};
use crate::refresh::{altering, storage};
use crate::sql::{Sql, sql};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

const PREFIX: &str = "freshet_by_";

/// How many digits of a hash say what the index is on.
const HASH_LENGTH: usize = 12;

/// So many columns of so many bytes each always fit an entry of a B-tree.
const MOST_NARROW_COLUMNS: usize = 4;
const WIDEST_NARROW_COLUMN: usize = 500;

/// A short refresh upstream is worth waiting for, since the search would otherwise scan.
const WAIT_FOR_UPSTREAM: Duration = Duration::from_millis(50);

thread_local! {
    static TO_REVIEW: RefCell<BTreeSet<Relation>> = RefCell::default();
}

pub struct SearchIndex {
    pub table: Relation,
    /// Each key with the position of its column in the table.
    keys: Vec<(usize, SortKey)>,
    /// How many of the keys the search has values for.
    given: usize,
    /// The expressions of a GiST index that takes the B-tree's place. `$1` is the table's first column.
    ranges: Option<Sql>,
}

impl SearchIndex {
    /// The index that would serve the lookup, on the one table that has its columns.
    pub fn for_lookup(program: &Program, arranged: &Arranged, lookup: &Lookup) -> Option<Self> {
        let search = lookup.in_table.as_ref()?;
        let mut keys = Vec::new();
        let table = if let Some(state) = program.table_of(arranged, search.node) {
            for key in search.index_keys() {
                keys.push((state.position(key.column)?, key));
            }
            Relation::find(&state.table)?
        } else {
            let Op::Scan { source, names } = &program.plan[search.node].op else { return None };
            let table = Relation::new(source.id);
            let columns = table.columns();
            for key in search.index_keys() {
                let name = key.column.definition_in(names)?;
                keys.push((columns.iter().position(|column| column.name == *name)?, key));
            }
            table
        };
        let given = keys.iter().filter(|(_, key)| search.equal.contains(&key.column)).count();
        let mut ranges = None;
        if let Within::Overlap(period) = search.within {
            let numbers: Vec<(Col, usize)> = keys.iter().map(|(position, key)| (key.column, position + 1)).collect();
            let columns = search.equal.iter().chain([&period.start, &period.end]);
            if columns.into_iter().any(|column| column.definition_in(&numbers).is_none()) {
                return None;
            }
            let parameter = |column: Col| Sql::parameters(column.definition_in(&numbers).copied());
            ranges = Some(Sql::list(period.index_expressions(&search.equal, parameter)));
        }
        Some(Self { table, keys, given, ranges })
    }

    /// The start of the index's name, which stays right through renames and dumps.
    fn name_start(&self) -> String {
        let keys = self.keys.iter().map(|(position, key)| key.template().fill(|_| sql!("{position}", position)));
        format!("{PREFIX}{}_", &digest(Sql::list(keys.chain(self.ranges.clone())).as_str())[..HASH_LENGTH])
    }

    fn is(&self, index: Relation) -> bool {
        index.name().is_ok_and(|name| name.name.starts_with(&self.name_start()))
    }

    pub fn find(&self) -> Option<Relation> {
        search_indexes(self.table).into_iter().find(|&index| self.is(index))
    }

    /// Tells whether the table could get an index. Not every type has a B-tree or a hash. And a table upstream may be
    /// in the middle of a refresh of its own, which is not waited for.
    pub fn create(&self) -> Result<bool> {
        let is_upstream = self.table.is_users() && !self.table.has_been_target();
        if is_upstream && !lock_within(&[self.table], LockMode::Share, WAIT_FOR_UPSTREAM)? {
            return Ok(false);
        }
        for definition in self.definitions() {
            let statement = sql!(
                "CREATE INDEX {name} ON {table} {definition}",
                name = Sql::name(&format!("{}{}", self.name_start(), catalog::next_id()?)),
                table = self.table.name()?,
                definition
            );
            let build = || transaction::in_subtransaction(|| catalog::execute(&statement));
            match profile::during(Work::Index(self.table.to_string()), build) {
                Ok(()) => {
                    snapshot::see_own_writes();
                    return Ok(true);
                }
                Err(cause) if cause.is_about_circumstances() => return Err(cause),
                Err(_) => {}
            }
        }
        Ok(false)
    }

    /// What may follow the table in `CREATE INDEX`, from the best to the least.
    fn definitions(&self) -> Vec<Sql> {
        let columns = self.table.columns();
        let name = |position: usize| Sql::name(&columns[position].name);
        if let Some(ranges) = &self.ranges {
            return vec![sql!("USING gist ({list})", list = ranges.fill(name))];
        }
        let b_tree = |keys: &[&(usize, SortKey)]| {
            let list = Sql::list(keys.iter().map(|(position, key)| key.template().fill(|_| name(*position))));
            sql!("({list})", list)
        };
        let is_narrow = |(position, _): &&(usize, SortKey)| {
            columns[*position].declared_type().width.is_some_and(|bytes| bytes <= WIDEST_NARROW_COLUMN)
        };
        let all: Vec<_> = self.keys.iter().collect();
        let narrow: Vec<_> = self.keys.iter().filter(is_narrow).take(MOST_NARROW_COLUMNS).collect();

        let mut definitions = vec![b_tree(&all)];
        let has_narrow_value = self.keys[..self.given].iter().any(|key| is_narrow(&key));
        if self.given > 0 && !has_narrow_value {
            definitions.push(sql!("USING hash ({column})", column = name(self.keys[0].0)));
        }
        if !narrow.is_empty() {
            definitions.push(b_tree(&narrow));
        }
        definitions
    }
}

fn search_indexes(table: Relation) -> Vec<Relation> {
    let mut indexes: Vec<Relation> = table.indexes().into_iter().map(|index| index.relation).collect();
    indexes.retain(|index| index.name().is_ok_and(|name| name.name.starts_with(PREFIX)));
    indexes
}

fn drop_index(index: Relation) -> Result<()> {
    catalog::execute(&sql!("DROP INDEX {name}", name = index.name()?))
}

/// Drops all the table's search indexes, and tells whether it had any. Each comes back when it is next needed.
pub fn drop_search_indexes(table: Relation) -> Result<bool> {
    let indexes = search_indexes(table);
    if indexes.is_empty() {
        return Ok(false);
    }
    altering::dropping_indexes(table, || indexes.into_iter().try_for_each(drop_index))?;
    Ok(true)
}

/// Has the commit drop freshet's indexes on a dynamic table that neither the table nor a reader of it would use. Any
/// earlier, the table's readers would wait for the rest of the transaction.
pub fn review_indexes_at_commit(table: Relation) -> Result<()> {
    if table.exists() && definitions::exists(table)? {
        TO_REVIEW.with_borrow_mut(|tables| tables.insert(table));
    }
    Ok(())
}

/// The key index of an earlier query is left if the table was in use when that query was replaced.
pub fn review_leftover_key_index(definition: &Definition) -> Result<()> {
    if storage::key_indexes(definition, definition.table).len() > 1 {
        review_indexes_at_commit(definition.table)?;
    }
    Ok(())
}

/// The tables that were named to [`review_indexes_at_commit`] since the last call.
pub fn take_tables_to_review() -> BTreeSet<Relation> {
    TO_REVIEW.try_with(RefCell::take).unwrap_or_default()
}

/// Readers must not queue behind this, so a table that is in use keeps its indexes until the next review.
pub fn drop_unused_indexes(table: Relation) -> Result<()> {
    if !table.try_lock(LockMode::AccessShare) || !table.exists() {
        return Ok(());
    }
    let Some(definition) = definitions::find(table)? else { return Ok(()) };
    let mut unused = unused_search_indexes(table)?;
    unused.extend(outdated_key_indexes(&definition)?);
    if !unused.is_empty() && table.try_lock(LockMode::AccessExclusive) {
        for index in unused {
            // PostgreSQL refuses while a query of this session reads the table.
            transaction::try_or_none(|| drop_index(index))?;
        }
    }
    Ok(())
}

fn unused_search_indexes(table: Relation) -> Result<Vec<Relation>> {
    let mut unused = search_indexes(table);
    if unused.is_empty() {
        return Ok(unused);
    }
    let mut users = vec![table];
    users.extend(dependencies::readers_of(&vec![table])?.into_iter().map(|(reader, _)| reader));
    users.retain(|user| user.exists());
    for definition in definitions::among(&users)? {
        let Some(compiled) = try_compile(&definition)? else { continue };
        let Some(program) = &compiled.program else { continue };
        for lookup in &program.lookups {
            if let Some(wanted) = SearchIndex::for_lookup(program, &Arranged::new(), lookup)
                && wanted.table == table
            {
                unused.retain(|&index| !wanted.is(index));
            }
        }
        if unused.is_empty() {
            break;
        }
    }
    Ok(unused)
}

/// The key indexes of earlier queries, once the present query has its own.
fn outdated_key_indexes(definition: &Definition) -> Result<Vec<Relation>> {
    let mut indexes = storage::key_indexes(definition, definition.table);
    if indexes.len() < 2 {
        return Ok(Vec::new());
    }
    let Some(compiled) = try_compile(definition)? else { return Ok(Vec::new()) };
    let Some(program) = &compiled.program else { return Ok(Vec::new()) };
    let present = storage::find_key_index(definition, program.table());
    indexes.retain(|&index| Some(index) != present);
    Ok(indexes)
}
