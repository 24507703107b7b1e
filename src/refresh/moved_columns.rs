//! Gives a column that is dropped and added again all that it had: grants, comments, indexes, constraints and the like.
//!
//! They are made again while the table is still empty, so that takes only a moment. The refill then builds the indexes.
//!
//! Example: `amount` moves with its values, and gets back its comment and its `NOT NULL`. If it moves and its values
//! cannot be cast, it starts as NULL. It then gets back the comment, and a notice names the `NOT NULL`.

use crate::catalog::belongings::{self, Belonging};
use crate::error::Result;
use crate::pg::backend::{identity, spi};
use crate::pg::ffi::error;
use crate::pg::relation::Relation;
use crate::pg::transaction;
use std::cell::RefCell;
use std::rc::Rc;

/// An index that names no tablespace was in the database's own.
const OWN_TABLESPACE: &str = "default_tablespace=";

/// The belongings that the moved columns of one command have yet to get back. Its clones share them.
#[derive(Clone, Default)]
pub struct Missing(Rc<RefCell<Vec<Belonging>>>);

impl Missing {
    /// For just before the command. It leaves the `emptied` columns without their values.
    pub fn note(&self, table: Relation, moved: &Vec<String>, emptied: &[String]) -> Result<()> {
        let mut all = belongings::of_columns(table, moved)?;
        for belonging in all.iter_mut().filter(|belonging| belonging.reads.iter().any(|name| emptied.contains(name))) {
            belonging.statements = None;
        }
        self.0.replace(all);
        Ok(())
    }

    /// For just after the command. What does not fit the new columns stays missing.
    pub fn give_back(&self) -> Result<()> {
        for belonging in self.0.take() {
            if !make_again(&belonging)? {
                self.0.borrow_mut().push(belonging);
            }
        }
        Ok(())
    }

    pub fn mention(&self, table: Relation) {
        for Belonging { description, .. } in self.0.take() {
            let detail = "A column has moved, and this does not fit the new columns or their values.";
            error::notice(format!("{table} loses {description}"), detail.into());
        }
    }
}

/// Tells whether it could.
fn make_again(belonging: &Belonging) -> Result<bool> {
    let Some(statements) = &belonging.statements else { return Ok(false) };
    let run = || identity::with_settings(&[OWN_TABLESPACE], || spi::execute(statements));
    Ok(transaction::try_or_none(|| spi::as_role(belonging.role, run))?.is_some())
}
