//! A command's parse tree, and simple questions about it.

use crate::pg::ffi::{compat, list, text};
use pgrx::pg_sys::{self, AlterTableType as Alter, DropBehavior, NodeTag};

pub struct Command<'a>(pub(super) &'a pg_sys::EventTriggerData);

/// A column that `ALTER TABLE` drops.
pub struct DroppedColumn {
    pub name: String,
    /// Whether the command says `CASCADE` for it.
    pub cascades: bool,
}

impl<'a> Command<'a> {
    /// # Safety
    /// PostgreSQL has passed the data to a call that is running.
    pub unsafe fn new(data: &'a pg_sys::EventTriggerData) -> Self {
        Self(data)
    }

    /// The same at the command's start and at its end, and different from that of any other running command.
    pub fn id(&self) -> usize {
        self.0.parsetree as usize
    }

    pub(super) fn tag(&self) -> NodeTag {
        // SAFETY: a command has a parse tree.
        unsafe { (*self.0.parsetree).type_ }
    }

    /// The parse tree, if it has this tag.
    ///
    /// # Safety
    /// `T` is the type of nodes with this tag.
    pub(super) unsafe fn statement<T>(&self, tag: NodeTag) -> Option<&T> {
        // SAFETY: the caller promises the type.
        unsafe { list::cast(self.0.parsetree, tag) }
    }

    /// The parts of an `ALTER TABLE`. Any other command has none.
    pub(super) fn alterations(&self) -> Vec<&pg_sys::AlterTableCmd> {
        // SAFETY: the node is cast by its tag, and its list holds `AlterTableCmd`s.
        unsafe {
            match self.statement::<pg_sys::AlterTableStmt>(NodeTag::T_AlterTableStmt) {
                Some(alter) => list::items(alter.cmds),
                None => Vec::new(),
            }
        }
    }

    fn has_alteration(&self, kind: Alter::Type) -> bool {
        self.alterations().iter().any(|alteration| alteration.subtype == kind)
    }

    pub fn dropped_columns(&self) -> Vec<DroppedColumn> {
        let mut columns = Vec::new();
        for alteration in self.alterations() {
            if alteration.subtype == Alter::AT_DropColumn
                // SAFETY: the name is a C string.
                && let Some(name) = unsafe { text::owned(alteration.name) }
            {
                columns.push(DroppedColumn { name, cascades: alteration.behavior == DropBehavior::DROP_CASCADE });
            }
        }
        columns
    }

    pub fn sets_a_default(&self) -> bool {
        self.has_alteration(Alter::AT_ColumnDefault)
    }

    pub fn adds_or_drops_columns(&self) -> bool {
        self.has_alteration(Alter::AT_AddColumn) || self.has_alteration(Alter::AT_DropColumn)
    }

    pub(super) fn retypes_columns(&self) -> bool {
        self.alterations().iter().any(|alteration| compat::rewrites_column(alteration.subtype))
    }

    /// Whether the command drops and retypes no column.
    pub fn only_adds_columns(&self) -> bool {
        !self.has_alteration(Alter::AT_DropColumn) && !self.retypes_columns()
    }

    /// Whether the command is a `DROP` without `CASCADE`.
    pub fn is_restricted_drop(&self) -> bool {
        // SAFETY: each node is cast by its tag.
        unsafe {
            if let Some(drop) = self.statement::<pg_sys::DropStmt>(NodeTag::T_DropStmt) {
                return drop.behavior == DropBehavior::DROP_RESTRICT;
            }
            let drop_owned = self.statement::<pg_sys::DropOwnedStmt>(NodeTag::T_DropOwnedStmt);
            drop_owned.is_some_and(|drop| drop.behavior == DropBehavior::DROP_RESTRICT)
        }
    }

    pub fn sets_owner(&self) -> bool {
        self.tag() == NodeTag::T_AlterOwnerStmt || self.has_alteration(Alter::AT_ChangeOwner)
    }

    pub fn adds_constraint(&self) -> bool {
        self.has_alteration(Alter::AT_AddConstraint)
    }

    pub fn creates_trigger(&self) -> bool {
        self.tag() == NodeTag::T_CreateTrigStmt
    }

    pub fn defines_subscription(&self) -> bool {
        matches!(self.tag(), NodeTag::T_CreateSubscriptionStmt | NodeTag::T_AlterSubscriptionStmt)
    }

    pub fn creates_or_updates_extension(&self) -> bool {
        matches!(self.tag(), NodeTag::T_CreateExtensionStmt | NodeTag::T_AlterExtensionStmt)
    }

    pub fn alters_domain(&self) -> bool {
        self.tag() == NodeTag::T_AlterDomainStmt
    }

    /// Whether the command gives a name to something that is no relation.
    pub fn names_object(&self) -> bool {
        use NodeTag::*;
        let tag = self.tag();
        let is_type = matches!(tag, T_CreateEnumStmt | T_CreateDomainStmt | T_CreateRangeStmt | T_AlterEnumStmt);
        is_type || matches!(tag, T_CreateFunctionStmt | T_DefineStmt | T_CompositeTypeStmt | T_CreateSchemaStmt)
    }
}
