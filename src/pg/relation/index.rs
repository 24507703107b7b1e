//! A table's indexes.

use super::class::Relation;
use super::column::Column;
use crate::pg::ffi::list;
use pgrx::pg_sys;

pub struct Index {
    pub relation: Relation,
    /// The names of its key columns, with `None` for an expression.
    pub columns: Vec<Option<String>>,
    pub is_unique: bool,
    pub is_primary: bool,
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
