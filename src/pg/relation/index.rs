//! A table's indexes.

use super::class::Relation;
use super::column::Column;
use crate::pg::ffi::list;
use pgrx::{PgRelation, pg_sys};

pub struct Index {
    pub relation: Relation,
    /// The names of its key columns, with `None` for an expression.
    pub columns: Vec<Option<String>>,
    pub is_unique: bool,
    pub is_primary: bool,
}

/// While this lives, this backend's planner uses an index that it would still hold back.
///
/// An index that is built on a recently updated table lacks the rows' older versions. So the planner holds it back
/// until every transaction that was running at the time has ended, also from snapshots that see no such version.
pub struct ReleasedIndex(PgRelation);

impl ReleasedIndex {
    /// `None` if the index is not held back. All queries meanwhile must see what had been written when it was built.
    pub fn new(index: Relation) -> Option<Self> {
        // SAFETY: an open index has its row of `pg_index`, of which the cache holds this backend's own copy.
        unsafe {
            let index = PgRelation::with_lock(index.oid(), pg_sys::AccessShareLock as i32);
            let was_held_back = std::mem::replace(&mut (*(*index.as_ptr()).rd_index).indcheckxmin, false);
            was_held_back.then(|| Self(index))
        }
    }
}

impl Drop for ReleasedIndex {
    fn drop(&mut self) {
        // SAFETY: the index is still open.
        unsafe { (*(*self.0.as_ptr()).rd_index).indcheckxmin = true }
    }
}

impl Relation {
    /// The B-trees and hash indexes that are valid and cover every row.
    pub fn indexes(self) -> Vec<Index> {
        let columns = self.columns();
        // The table stays locked while its indexes are opened.
        self.with_pointer(|table| {
            // SAFETY: the table is open, and the result is a list of OIDs.
            let all = unsafe { list::oids(pg_sys::RelationGetIndexList(table)) };
            all.into_iter().filter_map(|index| usable_index(Self::from_oid(index)?, &columns)).collect()
        })
    }

    /// Whether the relation is an index that has every row of its table.
    pub fn is_valid_index(self) -> bool {
        let is_index = self.class(|class| class.relkind as u8) == Some(pg_sys::RELKIND_INDEX);
        // SAFETY: an index has its row of `pg_index`.
        is_index && unsafe { pg_sys::get_index_isvalid(self.oid()) }
    }
}

fn usable_index(relation: Relation, table_columns: &[Column]) -> Option<Index> {
    let name_of = |&number: &i16| Some(table_columns.iter().find(|column| column.number == number)?.name.clone());
    // SAFETY: an open index has its row of `pg_index`, whose `indkey` starts with the key columns.
    relation.with_pointer(|index| unsafe {
        let form = &*(*index).rd_index;
        let is_partial = !pg_sys::RelationGetIndexPredicate(index).is_null();
        let finds_equal_rows = [pg_sys::BTREE_AM_OID, pg_sys::HASH_AM_OID].contains(&(*(*index).rd_rel).relam);
        if !form.indisvalid || is_partial || !finds_equal_rows {
            return None;
        }
        let columns = form.indkey.values.as_slice(form.indnkeyatts as usize).iter().map(name_of).collect();
        Some(Index { relation, columns, is_unique: form.indisunique, is_primary: form.indisprimary })
    })
}
