//! The names that a relation and its columns have had in this transaction. The first of them that has been taken
//! counts. If none has, the name is the one that its last holder has now, or had when it was dropped.
//!
//! Anything may take the name from before the transaction. A later name may be just a temporary one, through which
//! others pass too. So only a relation that was created while the holder had that name takes it, and no column does.

use super::journal;
use crate::error::Result;
use crate::pg::relation::{Column, Relation};
use crate::query::Spelling;
use crate::refresh::Renames;
use crate::sql::QualifiedName;
use std::collections::BTreeSet;

#[derive(Clone)]
pub struct NameHistory {
    /// As the query was bound.
    bound: Spelling,
    holder: Relation,
    names: Vec<QualifiedName>,
    /// Of two that have come to one name, the first has the older claim to it.
    columns: Vec<ColumnTrail>,
}

#[derive(Clone)]
struct ColumnTrail {
    bound: String,
    holder: Option<Column>,
    names: Vec<String>,
}

/// What the first name that counts stands for. `find` gets each with its position. The names after it are forgotten.
fn retrace<N, T>(names: &mut Vec<N>, find: impl Fn(usize, &N) -> Option<T>) -> Option<T> {
    let (index, found) = names.iter().enumerate().find_map(|(index, name)| Some((index, find(index, name)?)))?;
    names.truncate(index + 1);
    Some(found)
}

/// As [`retrace`], for the names that `holder` has had.
pub fn retrace_relation(names: &mut Vec<QualifiedName>, holder: Relation) -> Option<Relation> {
    let count = names.len();
    retrace(names, |index, name| {
        let found = Relation::find(name)?;
        let is_successor = journal::read(|journal| journal.successors.contains(&(name.clone(), found)));
        let was_dropped_as = index + 1 == count && !holder.exists();
        (index == 0 || found == holder || is_successor || was_dropped_as).then_some(found)
    })
}

fn change<N: Clone + PartialEq>(bound: &N, names: &[N]) -> Option<(N, N)> {
    names.last().filter(|last| *last != bound).map(|last| (bound.clone(), last.clone()))
}

/// Since the query was bound.
pub fn renames(trails: &[NameHistory]) -> Renames {
    Renames {
        relations: trails.iter().filter_map(|it| change(&it.bound.name, &it.names)).collect(),
        columns: trails.iter().flat_map(|it| &it.columns).filter_map(|it| change(&it.bound, &it.names)).collect(),
        ..Renames::default()
    }
}

impl NameHistory {
    /// It goes on from the one of `earlier` that has come to this relation, if any has.
    pub fn new(bound: Spelling, earlier: &[NameHistory]) -> Self {
        let earlier = earlier.iter().find(|it| it.holder == bound.relation);
        let old = earlier.iter().flat_map(|it| &it.columns).map(|it| (it.holder.clone(), it.names.clone()));
        let mut columns = Vec::<ColumnTrail>::new();
        for (holder, names) in old.chain(bound.columns.iter().map(|it| (Some(it.clone()), vec![it.name.clone()]))) {
            let name = names.last().filter(|name| !columns.iter().any(|it| it.bound == **name)).cloned();
            columns.extend(name.map(|bound| ColumnTrail { bound, holder, names }));
        }
        let names = earlier.map_or_else(|| vec![bound.name.clone()], |it| it.names.clone());
        Self { holder: bound.relation, bound, names, columns }
    }

    /// Whether these are the relation and the columns that the query was bound to, under whatever names.
    pub fn is_bound_to(&self, read: &Spelling) -> bool {
        let (old, new) = (&self.bound.columns, &read.columns);
        self.bound.relation == read.relation && old.len() == new.len() && old.iter().zip(new).all(|(a, b)| a.is(b))
    }

    /// Whether two columns that the query was bound to are read as one, as in the middle of a trade of names, and
    /// none is new. Binding it again could not tell them apart.
    pub fn has_merged(&self, read: &Spelling) -> bool {
        let renames = renames(std::slice::from_ref(self));
        let names: BTreeSet<String> = self.bound.columns.iter().map(|it| renames.column(&it.name)).collect();
        names.len() < self.bound.columns.len() && read.columns.iter().all(|it| names.contains(&it.name))
    }

    /// Whether another relation has one of its names.
    pub fn is_taken(&self) -> bool {
        self.names.iter().filter_map(Relation::find).any(|it| it != self.holder)
    }

    /// The name that it has now, if it got that in this transaction.
    pub fn later_name(&self) -> Option<&QualifiedName> {
        self.names[1..].last()
    }

    /// After a command.
    pub fn advance(&mut self) -> Result<()> {
        match retrace_relation(&mut self.names, self.holder) {
            Some(holder) if holder != self.holder => {
                self.holder = holder;
                self.columns.iter_mut().for_each(|it| it.holder = None);
            }
            Some(_) => {}
            None if self.holder.exists() => self.names.push(self.holder.name()?),
            None => return Ok(()),
        }
        let now = self.holder.columns();
        let renamed: Vec<ColumnTrail> = self.columns.extract_if(.., |it| it.advance(&now)).collect();
        self.columns.extend(renamed);
        Ok(())
    }

    /// What the query is to call the relation that it was bound to and its columns, unless they are called so.
    pub fn print_as(&self) -> Option<Spelling> {
        let (relation, renames) = (self.bound.relation, renames(std::slice::from_ref(self)));
        let columns: Vec<Column> = self.bound.columns.iter().map(|it| it.named(&renames.column(&it.name))).collect();
        let is_actual = relation == self.holder && relation.exists() && {
            let now = relation.columns();
            columns.iter().all(|column| now.iter().any(|it| it.is(column) && it.name == column.name))
        };
        (!is_actual).then_some(Spelling { relation, name: self.names.last()?.clone(), columns })
    }
}

impl ColumnTrail {
    /// Tells whether it has got a new name.
    fn advance(&mut self, now: &[Column]) -> bool {
        let count = self.names.len();
        let named = retrace(&mut self.names, |index, name| {
            let found = now.iter().find(|column| column.name == *name)?;
            let is_holder = self.holder.as_ref().is_some_and(|holder| holder.is(found));
            (index == 0 || index + 1 == count || is_holder).then_some(found)
        });
        let renamed = now.iter().find(|it| named.is_none() && self.holder.as_ref().is_some_and(|old| old.is(it)));
        self.holder = named.or(renamed).cloned();
        self.names.extend(renamed.map(|it| it.name.clone()));
        renamed.is_some()
    }
}
