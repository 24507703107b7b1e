//! An alias of the select list that is used later in that list, or in another clause of its query.
//!
//! In `SELECT id + 1 AS a, a * 2 FROM t WHERE a > 4`, each later `a` becomes `id + 1`. That happens only where
//! PostgreSQL has found no column of that name.
//!
//! Each function is `unsafe` because its nodes must be valid. Every node is cast by its tag, or by the list that it is in.
#![allow(unsafe_op_in_unsafe_fn)]

use super::budget::Budget;
use super::raw_tree;
use crate::error::{Error, Result};
use crate::pg::ffi::{list, text};
use pgrx::pg_sys::{self, ColumnRef, Node, NodeTag, ParseState, ResTarget, SelectStmt};
use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::c_int;

#[derive(Default)]
pub struct Aliases {
    /// By the location of each reference that could mean an alias.
    references: HashMap<c_int, Alias>,
    pub is_any_used: Cell<bool>,
}

#[derive(Clone, Copy)]
enum Alias {
    Of(*mut ResTarget),
    Ambiguous,
}

impl Aliases {
    pub unsafe fn find(selects: &[*mut SelectStmt]) -> Self {
        let mut aliases = Self::default();
        for &select in selects {
            let select = &*select;
            let mut visible = HashMap::new();
            for target in list::pointers::<ResTarget>(select.targetList) {
                aliases.note_references((*target).val, &visible);
                if let Some(name) = text::owned((*target).name) {
                    visible.entry(name).and_modify(|alias| *alias = Alias::Ambiguous).or_insert(Alias::Of(target));
                }
            }
            for clause in [select.fromClause, select.groupClause, select.windowClause, select.sortClause] {
                aliases.note_references(clause.cast(), &visible);
            }
            aliases.note_references(select.whereClause, &visible);
            aliases.note_references(select.havingClause, &visible);
        }
        aliases
    }

    /// Leaves out the references within subqueries.
    unsafe fn note_references(&mut self, tree: *mut Node, visible: &HashMap<String, Alias>) {
        if visible.is_empty() {
            return;
        }
        raw_tree::walk(tree, &mut |node| {
            if let Some(&alias) = raw_tree::bare_name(node).and_then(|name| visible.get(&name)) {
                self.references.insert((*node.cast::<ColumnRef>()).location, alias);
            }
            (*node).type_ != NodeTag::T_SelectStmt
        });
    }

    /// The analyzer writes into what it reads, so each alias gets a copy of its own expression before the analysis.
    pub unsafe fn copy_expressions(&mut self) {
        let mut copies = HashMap::new();
        for alias in self.references.values_mut() {
            if let Alias::Of(target) = alias {
                *target = *copies.entry(*target).or_insert_with(|| list::copy(*target));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.references.is_empty()
    }

    /// For a reference that PostgreSQL could not resolve. Null if it is to no alias either.
    pub unsafe fn resolve(
        &self,
        state: *mut ParseState,
        reference: *mut ColumnRef,
        budget: &Budget,
    ) -> Result<*mut Node> {
        let alias = self.references.get(&(*reference).location);
        let (Some(&alias), Some(name)) = (alias, raw_tree::bare_name(reference.cast())) else {
            return Ok(std::ptr::null_mut());
        };
        self.is_any_used.set(true);
        let Alias::Of(target) = alias else { return Err(Error::AmbiguousAlias(name)) };
        let value = pg_sys::transformExpr(state, list::copy((*target).val), (*state).p_expr_kind);
        budget.repeat(value, || format!("the alias \"{name}\""))?;
        Ok(value)
    }
}
