//! A relation, and what its row in `pg_class` says of it.

use crate::error::{Error, Result};
use crate::pg::backend::identity::Role;
use crate::pg::ffi::{compat, error, systable, text};
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::sql::QualifiedName;
use pgrx::pg_sys::{self, Oid};

/// The OID of a table, a view, an index or a composite type. The relation need not exist.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Relation(u32);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RelationKind {
    Table,
    Partitioned,
    View,
    /// With the words by which a message calls it.
    Other(&'static str),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Persistence {
    Permanent,
    Unlogged,
    Temporary,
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

    /// `None` for the invalid OID.
    pub fn from_oid(oid: Oid) -> Option<Self> {
        if oid == pg_sys::InvalidOid { None } else { Some(Self(oid.to_u32())) }
    }

    /// Takes no lock, and checks no right.
    pub fn find(name: &QualifiedName) -> Option<Self> {
        let may_be_missing = true;
        // SAFETY: the names are C strings.
        Self::from_oid(unsafe {
            let schema = pg_sys::get_namespace_oid(text::palloc(&name.schema), may_be_missing);
            pg_sys::get_relname_relid(text::palloc(&name.name), schema)
        })
    }

    /// Finds a relation that is known to exist.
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

    /// Reads the relation's row of `pg_class`, without a lock. `None` if the relation does not exist.
    pub(super) fn class<T>(self, read: impl FnOnce(&pg_sys::FormData_pg_class) -> T) -> Option<T> {
        // SAFETY: the tuple is a row of `pg_class`, and is read before it is released.
        unsafe {
            let tuple = pg_sys::SearchSysCache1(pg_sys::SysCacheIdentifier::RELOID as i32, self.0.into());
            if tuple.is_null() {
                return None;
            }
            let value = read(&*pg_sys::heap_tuple_get_struct(tuple));
            pg_sys::ReleaseSysCache(tuple);
            Some(value)
        }
    }

    /// Keeps the relation open, under `ACCESS SHARE`, while `read` runs. Raises an error if it has been dropped.
    /// `read` cannot keep the reference, and needs `unsafe` to follow any pointer in it.
    pub fn with<T>(self, read: impl FnOnce(&pg_sys::RelationData) -> T) -> T {
        let lock = pg_sys::AccessShareLock as i32;
        // SAFETY: the relation is open until `read` has returned. If `read` fails, the abort closes it.
        unsafe {
            let relation = pg_sys::try_relation_open(self.oid(), lock);
            let value = read(error::or_raise(relation.as_ref().ok_or(Error::Dropped(self.0))));
            pg_sys::relation_close(relation, lock);
            value
        }
    }

    /// Works like [`Self::with`], for code that hands the open relation to PostgreSQL.
    pub fn with_pointer<T>(self, work: impl FnOnce(pg_sys::Relation) -> T) -> T {
        self.with(|relation| work(std::ptr::from_ref(relation).cast_mut()))
    }

    pub fn exists(self) -> bool {
        self.class(|_| ()).is_some()
    }

    /// Whether the active snapshot sees that the relation exists.
    pub fn is_in_snapshot(self) -> bool {
        let oid_column = pg_sys::Anum_pg_class_oid as i16;
        let key = systable::key(oid_column, pg_sys::BTEqualStrategyNumber, pg_sys::F_OIDEQ, self.oid().into());
        let index = Some(pg_sys::ClassOidIndexId.into());
        let mut is_found = false;
        // SAFETY: the key is on the column that this index of `pg_class` covers.
        systable::with_table(pg_sys::RelationRelationId, |classes| unsafe {
            systable::each_tuple(classes, index, snapshot::active_pointer(), &mut [key], |_| {
                is_found = true;
                false
            })
        });
        is_found
    }

    pub fn name(self) -> Result<QualifiedName> {
        // SAFETY: the result is null or a C string.
        let schema = unsafe { text::owned(pg_sys::get_namespace_name(pg_sys::get_rel_namespace(self.oid()))) };
        // SAFETY: the result is null or a C string.
        let name = unsafe { text::owned(pg_sys::get_rel_name(self.oid())) };
        match (schema, name) {
            (Some(schema), Some(name)) => Ok(QualifiedName::new(&schema, name)),
            _ => Err(Error::Dropped(self.0)),
        }
    }

    /// The relation's kind and name, for messages: `table public.orders`.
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

    pub fn is_foreign(self) -> bool {
        self.class(|class| class.relkind as u8) == Some(pg_sys::RELKIND_FOREIGN_TABLE)
    }

    /// Whether the relation is a table or a view of any kind.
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

    /// Whether the relation is a dynamic table that another relation keeps for its own work.
    pub fn is_hidden(self) -> bool {
        self.name().is_ok_and(|name| name.is_hidden())
    }

    /// Whether the relation is a user's: neither PostgreSQL's, nor freshet's, nor temporary. A hidden table counts as
    /// its owner's.
    pub fn is_users(self) -> bool {
        self.0 >= pg_sys::FirstNormalObjectId
            && self.persistence() != Persistence::Temporary
            && self.name().is_ok_and(|name| name.schema != "freshet" || name.is_hidden())
    }

    /// Whether the relation is a user's table that a crash does not empty. Triggers can see every change to such a
    /// table.
    pub fn is_permanent_user_table(self) -> bool {
        self.is_users()
            && matches!(self.kind(), RelationKind::Table | RelationKind::Partitioned)
            && self.persistence() == Persistence::Permanent
    }

    pub fn owner(self) -> Result<Role> {
        self.class(|class| Role(class.relowner)).ok_or(Error::Dropped(self.0))
    }

    /// The view's query as it is now. PostgreSQL reads it under the active snapshot, which may be from before the view
    /// was replaced, so this takes a new one.
    pub fn view_definition(self) -> String {
        // SAFETY: `pg_get_viewdef` takes an OID and gives text or NULL.
        let read = || unsafe { pgrx::direct_function_call::<&[u8]>(pg_sys::pg_get_viewdef, &[Some(self.0.into())]) };
        snapshot::with(SnapshotKind::Latest, read).map(text::decode).unwrap_or_default()
    }

    /// The planner's estimate, partitions included. The planner scales what `ANALYZE` last saw to the present size.
    pub fn estimated_rows(self) -> f64 {
        self.leaves().into_iter().map(Self::estimated_own_rows).sum()
    }

    fn estimated_own_rows(self) -> f64 {
        let mut pages = 0;
        let mut rows = 0.0;
        let mut visible_fraction = 0.0;
        // SAFETY: the relation is an open table.
        self.with_pointer(|table| unsafe {
            pg_sys::estimate_rel_size(table, std::ptr::null_mut(), &mut pages, &mut rows, &mut visible_fraction)
        });
        rows
    }

    /// How many pages a scan would read, partitions included.
    pub fn pages(self) -> u64 {
        // SAFETY: the relation is an open table.
        let count = |table| unsafe { pg_sys::RelationGetNumberOfBlocksInFork(table, pg_sys::ForkNumber::MAIN_FORKNUM) };
        self.leaves().into_iter().map(|leaf| u64::from(leaf.with_pointer(count))).sum()
    }

    /// Whether the table has grown by this factor since it was last analyzed, vacuumed or indexed.
    pub fn has_outgrown_statistics(self, factor: u64) -> bool {
        let known = self.class(|class| class.relpages).unwrap_or(0).max(1) as u64;
        self.kind() == RelationKind::Table && self.pages() >= factor * known
    }

    /// The size on disk, with indexes and the TOAST table.
    pub fn bytes(self) -> i64 {
        // SAFETY: `pg_total_relation_size` takes an OID and gives a bigint or NULL.
        unsafe { pgrx::direct_function_call(pg_sys::pg_total_relation_size, &[Some(self.0.into())]) }.unwrap_or(0)
    }
}

/// The qualified name, quoted only where needed. A dropped relation shows as its OID.
impl std::fmt::Display for Relation {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Ok(name) = self.name() else { return write!(formatter, "{}", self.0) };
        // SAFETY: the arguments and the result are C strings.
        let quoted = unsafe {
            text::owned(pg_sys::quote_qualified_identifier(text::palloc(&name.schema), text::palloc(&name.name)))
        };
        formatter.write_str(&quoted.unwrap_or_default())
    }
}
