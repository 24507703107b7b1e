//! The commands by which a restore completes an object: its owner, its constraints and its triggers.

use super::Command;
use pgrx::pg_sys::{self, AlterTableType, NodeTag};

impl Command<'_> {
    pub fn sets_owner(&self) -> bool {
        // SAFETY: the node is cast by its tag.
        let is_alter_owner = unsafe { self.statement::<pg_sys::AlterOwnerStmt>(NodeTag::T_AlterOwnerStmt) }.is_some();
        is_alter_owner || self.alterations().iter().any(|change| change.subtype == AlterTableType::AT_ChangeOwner)
    }

    pub fn adds_constraint(&self) -> bool {
        self.alterations().iter().any(|change| change.subtype == AlterTableType::AT_AddConstraint)
    }

    pub fn creates_trigger(&self) -> bool {
        // SAFETY: the node is cast by its tag.
        unsafe { self.statement::<pg_sys::CreateTrigStmt>(NodeTag::T_CreateTrigStmt) }.is_some()
    }
}
