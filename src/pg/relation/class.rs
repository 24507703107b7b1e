//! Tables, views and indexes, as PostgreSQL's catalogs describe them.

pub use super::column::Column;
pub use super::column::columns_of;
pub use super::rights::Right;

use crate::error::{Error, Result};
use crate::pg::backend::identity::Role;
use crate::pg::ffi::{compat, error, list, text};
use crate::pg::transaction::lock::LockMode;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::sql::QualifiedName;
use pgrx::FromDatum;
use pgrx::pg_sys::{self, Oid};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Relation(u32);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RelationKind {
    Table,
    Partitioned,
    View,
    Other(&'static str),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Persistence {
    Permanent,
    Unlogged,
    Temporary,
}

pub struct Index {
    pub relation: Relation,
    /// The names of its key columns, with `None` for an expression.
    pub columns: Vec<Option<String>>,
    pub is_unique: bool,
    pub is_primary: bool,
}

impl Relation {
    pub fn new(id: u32) -> Self {
        Self(id)
    }

    pub fn id(self) -> u32 {
        self.0
    }

    pub fn oid(self) -> Oid {
        self.0.into()
    }

    pub fn from_oid(oid: Oid) -> Option<Self> {
        (oid != pg_sys::InvalidOid).then(|| Self(oid.to_u32()))
    }

    /// Takes no lock, and checks no right.
    pub fn find(name: &QualifiedName) -> Option<Self> {
        // SAFETY: the names are C strings.
        Self::from_oid(unsafe {
            pg_sys::get_relname_relid(
                text::palloc(&name.name),
                pg_sys::get_namespace_oid(text::palloc(&name.schema), true),
            )
        })
    }

    /// One that is known to exist.
    pub fn get(name: &QualifiedName) -> Result<Self> {
        Self::find(name).ok_or_else(|| Error::internal(format!("{name} does not exist")))
    }

    /// Where `CREATE TABLE` would put a relation of this name.
    pub fn new_name(name: &str) -> Result<QualifiedName> {
        // SAFETY: a malformed name is an error, and the others give a valid `RangeVar`.
        unsafe {
            let parsed = pg_sys::makeRangeVarFromNameList(compat::parse_name(text::palloc(name)));
            let schema = pg_sys::RangeVarGetCreationNamespace(parsed);
            if pg_sys::isAnyTempNamespace(schema) {
                return Err(Error::Temporary(name.into()));
            }
            let schema = text::owned(pg_sys::get_namespace_name(schema)).unwrap_or_default();
            Ok(QualifiedName::new(&schema, text::owned((*parsed).relname).unwrap_or_default()))
        }
    }

    pub fn class<T>(self, read: impl FnOnce(&pg_sys::FormData_pg_class) -> T) -> Option<T> {
        // SAFETY: the tuple is a row of `pg_class`, and is read before it is released.
        unsafe {
            let tuple = pg_sys::SearchSysCache1(pg_sys::SysCacheIdentifier::RELOID as i32, self.0.into());
            let value = (!tuple.is_null()).then(|| read(&*pg_sys::heap_tuple_get_struct(tuple)))?;
            pg_sys::ReleaseSysCache(tuple);
            Some(value)
        }
    }

    pub fn exists(self) -> bool {
        self.class(|_| ()).is_some()
    }

    pub fn name(self) -> Result<QualifiedName> {
        // SAFETY: both results are null or C strings.
        let (schema, name) = unsafe {
            (
                text::owned(pg_sys::get_namespace_name(pg_sys::get_rel_namespace(self.oid()))),
                text::owned(pg_sys::get_rel_name(self.oid())),
            )
        };
        Ok(QualifiedName::new(&schema.ok_or(Error::Dropped(self.0))?, name.ok_or(Error::Dropped(self.0))?))
    }

    /// Such as `table public.orders`, for messages.
    pub fn described(self) -> String {
        let kind = match self.kind() {
            RelationKind::Table | RelationKind::Partitioned => "table",
            RelationKind::View => "view",
            RelationKind::Other(kind) => kind,
        };
        format!("{kind} {self}")
    }

    pub fn kind(self) -> RelationKind {
        match self.class(|class| class.relkind as u8) {
            Some(pg_sys::RELKIND_RELATION) => RelationKind::Table,
            Some(pg_sys::RELKIND_PARTITIONED_TABLE) => RelationKind::Partitioned,
            Some(pg_sys::RELKIND_VIEW) => RelationKind::View,
            Some(pg_sys::RELKIND_MATVIEW) => RelationKind::Other("materialized view"),
            Some(pg_sys::RELKIND_FOREIGN_TABLE) => RelationKind::Other("foreign table"),
            _ => RelationKind::Other("relation"),
        }
    }

    /// Whether it is a table or a view of any kind.
    pub fn has_rows(self) -> bool {
        self.kind() != RelationKind::Other("relation")
    }

    pub fn persistence(self) -> Persistence {
        match self.class(|class| class.relpersistence as u8) {
            Some(pg_sys::RELPERSISTENCE_UNLOGGED) => Persistence::Unlogged,
            Some(pg_sys::RELPERSISTENCE_TEMP) => Persistence::Temporary,
            _ => Persistence::Permanent,
        }
    }

    /// Whether it is neither PostgreSQL's, nor freshet's, nor temporary.
    pub fn is_users(self) -> bool {
        self.0 >= pg_sys::FirstNormalObjectId
            && self.persistence() != Persistence::Temporary
            && self.name().is_ok_and(|name| name.schema != "freshet")
    }

    /// Whether a trigger sees every change to its rows, a crash included.
    pub fn is_capturable(self) -> bool {
        self.is_users()
            && matches!(self.kind(), RelationKind::Table | RelationKind::Partitioned)
            && self.persistence() == Persistence::Permanent
    }

    pub fn owner(self) -> Result<Role> {
        self.class(|class| Role(class.relowner)).ok_or(Error::Dropped(self.0))
    }

    /// The planner's estimate, with partitions. It scales what `ANALYZE` last saw to the table's size now.
    pub fn estimated_rows(self) -> f64 {
        let estimate = |table: Self| {
            table.with(|it| {
                let (mut pages, mut rows, mut visible) = (0, 0.0, 0.0);
                // SAFETY: the relation is an open table.
                unsafe {
                    pg_sys::estimate_rel_size(
                        std::ptr::from_ref(it).cast_mut(),
                        std::ptr::null_mut(),
                        &mut pages,
                        &mut rows,
                        &mut visible,
                    )
                };
                rows
            })
        };
        self.leaves().into_iter().map(estimate).sum()
    }

    /// Until the transaction ends. The relation may be gone afterwards.
    pub fn lock(self, mode: LockMode) {
        // SAFETY: any OID may be locked.
        unsafe { pg_sys::LockRelationOid(self.oid(), mode as i32) }
    }

    pub fn try_lock(self, mode: LockMode) -> bool {
        // SAFETY: any OID may be locked.
        unsafe { pg_sys::ConditionalLockRelationOid(self.oid(), mode as i32) }
    }

    /// Opens the relation for reading while `read` runs.
    pub fn with<T>(self, read: impl FnOnce(&pg_sys::RelationData) -> T) -> T {
        let lock = LockMode::AccessShare as i32;
        // SAFETY: it is open until `read` has returned. If that fails, the abort closes it.
        unsafe {
            let relation = pg_sys::try_relation_open(self.oid(), lock);
            let value = read(error::or_raise(relation.as_ref().ok_or(Error::Dropped(self.0))));
            pg_sys::relation_close(relation, lock);
            value
        }
    }

    /// Keeps DDL off it while `work` runs. `None` if it has been dropped.
    pub fn with_share_lock<T>(self, work: impl FnOnce() -> T) -> Option<T> {
        self.lock(LockMode::AccessShare);
        let value = self.exists().then(work);
        // SAFETY: the lock was taken above.
        unsafe { pg_sys::UnlockRelationOid(self.oid(), LockMode::AccessShare as i32) };
        value
    }

    /// Locks it against DDL, or the one that has taken its name during the wait.
    pub fn lock_by_name(self) -> Result<Self> {
        let name = self.name()?;
        self.lock(LockMode::AccessShare);
        Self::find(&name).filter(|&it| it != self).map_or(Ok(self), Self::lock_by_name)
    }

    pub fn columns(self) -> Vec<Column> {
        // SAFETY: an open relation has a descriptor.
        self.with(|relation| unsafe { columns_of(relation.rd_att) })
    }

    /// Those that a trigger sees.
    pub fn stored_columns(self) -> Vec<Column> {
        self.columns().into_iter().filter(|column| !column.is_virtual).collect()
    }

    /// The B-trees and hash indexes that are valid and cover every row.
    pub fn indexes(self) -> Vec<Index> {
        let columns = self.columns();
        let name =
            |number: i16| columns.iter().find(|column| column.number == number).map(|column| column.name.clone());
        // SAFETY: the list holds the OIDs of indexes, whose `indkey` starts with their key columns.
        self.with(|table| unsafe {
            let all = list::oids(pg_sys::RelationGetIndexList(std::ptr::from_ref(table).cast_mut()));
            let describe = |relation: Self| {
                relation.with(|index| {
                    let form = &*index.rd_index;
                    let is_whole = pg_sys::RelationGetIndexPredicate(std::ptr::from_ref(index).cast_mut()).is_null();
                    let columns = form
                        .indkey
                        .values
                        .as_slice(form.indnkeyatts as usize)
                        .iter()
                        .map(|&number| name(number))
                        .collect();
                    let finds_rows = [pg_sys::BTREE_AM_OID, pg_sys::HASH_AM_OID].contains(&(*index.rd_rel).relam);
                    (form.indisvalid && is_whole && finds_rows).then_some(Index {
                        relation,
                        columns,
                        is_unique: form.indisunique,
                        is_primary: form.indisprimary,
                    })
                })
            };
            all.into_iter().filter_map(Self::from_oid).filter_map(describe).collect()
        })
    }

    /// Whether it is an index that has every row of its table.
    pub fn is_valid_index(self) -> bool {
        let is_index = self.class(|class| class.relkind as u8 == pg_sys::RELKIND_INDEX) == Some(true);
        // SAFETY: an index has its row of `pg_index`.
        is_index && unsafe { pg_sys::get_index_isvalid(self.oid()) }
    }

    /// The unique indexes that foreign keys refer to, those of other tables too.
    pub fn referenced_indexes(self) -> Vec<Self> {
        // SAFETY: an open relation's list has `numtriggers` triggers.
        self.with(|relation| unsafe {
            let Some(all) = relation.trigdesc.as_ref() else { return Vec::new() };
            let triggers = std::slice::from_raw_parts(all.triggers, all.numtriggers as usize).iter();
            let on_delete = pg_sys::TRIGGER_TYPE_DELETE as i16;
            let actions = triggers.filter(|trigger| trigger.tgisinternal && trigger.tgtype & on_delete != 0);
            actions.filter_map(|trigger| Self::from_oid(trigger.tgconstrindid)).collect()
        })
    }

    /// As it is now. PostgreSQL reads it under the active snapshot, which may be from before it was replaced.
    pub fn view_definition(self) -> String {
        // SAFETY: `pg_get_viewdef` takes an OID and gives text or NULL.
        let read = || unsafe { pgrx::direct_function_call::<&[u8]>(pg_sys::pg_get_viewdef, &[Some(self.0.into())]) };
        snapshot::with(SnapshotKind::Latest, read).map(text::decode).unwrap_or_default()
    }

    /// Whether a statement of this transaction has written to it, and its triggers may not have fired yet.
    pub fn is_being_written(self) -> bool {
        // SAFETY: the relation is open, and `pg_trigger_depth` takes nothing and gives an integer.
        self.with(|relation| unsafe {
            let is_target = pg_sys::CheckRelationLockedByMe(
                std::ptr::from_ref(relation).cast_mut(),
                LockMode::RowExclusive as i32,
                false,
            );
            let in_trigger = || {
                pgrx::direct_function_call_as_datum(pg_sys::pg_trigger_depth, &[])
                    .and_then(|it| i32::from_datum(it, false))
                    > Some(0)
            };
            is_target && (relation.rd_refcnt > 1 || (in_trigger() && pg_sys::AfterTriggerPendingOnRel(self.oid())))
        })
    }

    /// With its indexes and TOAST table.
    pub fn bytes(self) -> i64 {
        // SAFETY: `pg_total_relation_size` takes an OID and gives a bigint or NULL.
        unsafe { pgrx::direct_function_call(pg_sys::pg_total_relation_size, &[Some(self.0.into())]) }.unwrap_or(0)
    }
}

/// Its qualified name, quoted only where needed.
impl std::fmt::Display for Relation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Ok(name) = self.name() else { return write!(f, "{}", self.0) };
        // SAFETY: the arguments and the result are C strings.
        let quoted = unsafe {
            text::owned(pg_sys::quote_qualified_identifier(text::palloc(&name.schema), text::palloc(&name.name)))
        };
        f.write_str(&quoted.unwrap_or_default())
    }
}
