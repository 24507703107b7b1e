//! The command that fired an event trigger, read from its parse tree.

mod effect;
mod hazard;
mod intent;
mod owner;

pub use effect::Effect;
pub use hazard::Hazard;
pub use intent::Intent;

use crate::pg::ffi::{compat, list, text};
use crate::pg::relation::Relation;
use pgrx::pg_sys::{self, AlterTableType as Alter, NodeTag, RangeVar};

pub struct Command<'a>(&'a pg_sys::EventTriggerData);

impl<'a> Command<'a> {
    /// # Safety
    /// PostgreSQL has passed the data to a call that is running.
    pub unsafe fn new(data: &'a pg_sys::EventTriggerData) -> Self {
        Self(data)
    }
}

/// Takes no lock.
unsafe fn relation(name: *const RangeVar) -> Option<Relation> {
    let (lock, flags) = (pg_sys::NoLock as i32, pg_sys::RVROption::RVR_MISSING_OK);
    // SAFETY: callers pass null, or a name from the parse tree.
    (!name.is_null()).then(|| {
        Relation::from_oid(unsafe { pg_sys::RangeVarGetRelidExtended(name, lock, flags, None, std::ptr::null_mut()) })
    })?
}

/// The relation of that name in the schema where a new one would go.
unsafe fn created(name: *const RangeVar) -> Option<Relation> {
    // SAFETY: callers pass a name from the parse tree.
    unsafe {
        let name = name.as_ref().filter(|it| it.relpersistence as u8 != pg_sys::RELPERSISTENCE_TEMP)?;
        Relation::from_oid(pg_sys::get_relname_relid(name.relname, pg_sys::RangeVarGetCreationNamespace(name)))
    }
}

/// The numbers of the files that hold the rows of a table and its partitions. A rewrite gives it other files.
pub fn files_of(table: Relation) -> Vec<u32> {
    // SAFETY: an open relation has its row of `pg_class`.
    let file_of = |leaf: Relation| leaf.with(|open| unsafe { (*open.rd_rel).relfilenode }.to_u32());
    table.leaves().into_iter().map(file_of).collect()
}

impl Command<'_> {
    /// The same at its start and at its end.
    pub fn id(&self) -> usize {
        self.0.parsetree as usize
    }

    /// # Safety
    /// `T` is the type of nodes with this tag.
    unsafe fn statement<T>(&self, tag: NodeTag) -> Option<&T> {
        // SAFETY: promised by the caller.
        unsafe { list::cast(self.0.parsetree, tag) }
    }

    fn alterations(&self) -> Vec<&pg_sys::AlterTableCmd> {
        // SAFETY: the node is cast by its tag, and lists such commands.
        unsafe {
            let alter = self.statement::<pg_sys::AlterTableStmt>(NodeTag::T_AlterTableStmt);
            alter.map(|it| list::items(it.cmds)).unwrap_or_default()
        }
    }

    /// The columns that it drops, each with whether it says `CASCADE`.
    pub fn dropped_columns(&self) -> Vec<(String, bool)> {
        let drops = self.alterations().into_iter().filter(|it| it.subtype == Alter::AT_DropColumn);
        // SAFETY: the name is a C string.
        drops
            .filter_map(|it| {
                Some((unsafe { text::owned(it.name) }?, it.behavior == pg_sys::DropBehavior::DROP_CASCADE))
            })
            .collect()
    }

    pub fn sets_a_default(&self) -> bool {
        self.alterations().iter().any(|it| it.subtype == Alter::AT_ColumnDefault)
    }

    pub fn adds_or_drops_columns(&self) -> bool {
        self.alterations().iter().any(|it| matches!(it.subtype, Alter::AT_AddColumn | Alter::AT_DropColumn))
    }

    /// Whether it only adds columns, as far as columns go.
    pub fn only_adds_columns(&self) -> bool {
        !self.alterations().iter().any(|it| it.subtype == Alter::AT_DropColumn || compat::rewrites_column(it.subtype))
    }

    /// Whether it is a `DROP` without `CASCADE`.
    pub fn is_restricted_drop(&self) -> bool {
        // SAFETY: each node is cast by its tag.
        let behavior = unsafe {
            (self.statement::<pg_sys::DropStmt>(NodeTag::T_DropStmt).map(|it| it.behavior))
                .or(self.statement::<pg_sys::DropOwnedStmt>(NodeTag::T_DropOwnedStmt).map(|it| it.behavior))
        };
        behavior == Some(pg_sys::DropBehavior::DROP_RESTRICT)
    }
}
