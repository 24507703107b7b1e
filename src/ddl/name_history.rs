//! The names that a relation and its columns have had in this transaction.
//!
//! A query follows a rename, unless something else takes the old name. So after each command the names are retraced
//! from the first. The first name that has been taken counts. If none has, the query uses the name that the last
//! holder has now, or had when it was dropped.
//!
//! Anything may take the name from before the transaction. A later name may be just a temporary one, through which
//! others pass too. So only a relation that was created while the holder had that name takes it, and no column does.
//!
//! Example: after `orders` is renamed to `backup`, the names are `[orders, backup]` and the query reads `backup`. Then
//! `rebuilt` is renamed to `orders`. The names are `[orders]` again, and the holder is the table that was `rebuilt`.

use crate::error::Result;
use crate::pg::relation::{Column, Relation};
use crate::query::Spelling;
use crate::refresh::Renames;
use crate::sql::QualifiedName;
use std::collections::BTreeSet;

/// A relation that was created while a source had a name that it got in this transaction. It may take that name.
#[derive(Clone, PartialEq)]
pub struct Successor {
    pub name: QualifiedName,
    pub relation: Relation,
}

#[derive(Clone)]
pub struct NameHistory {
    /// The relation and its columns as the query was bound to them.
    bound: Spelling,
    /// The relation that the query is to read.
    holder: Relation,
    /// Never empty. The last is the name that the query is to use.
    names: Vec<QualifiedName>,
    /// Of two columns that have come to one name, the first has the older claim to it.
    columns: Vec<ColumnHistory>,
}

#[derive(Clone)]
struct ColumnHistory {
    /// The name that the column had when the query was bound.
    bound: String,
    holder: Option<Column>,
    names: Vec<String>,
}

/// What the first name that counts stands for. The names after that one are forgotten. `find` gets each name with
/// its position.
fn retrace<Name, Holder>(names: &mut Vec<Name>, find: impl Fn(usize, &Name) -> Option<Holder>) -> Option<Holder> {
    for index in 0..names.len() {
        if let Some(holder) = find(index, &names[index]) {
            names.truncate(index + 1);
            return Some(holder);
        }
    }
    None
}

/// As [`retrace`], for the names that `holder` has had.
pub fn retrace_relation(
    names: &mut Vec<QualifiedName>,
    holder: Relation,
    successors: &[Successor],
) -> Option<Relation> {
    let count = names.len();
    retrace(names, |index, name| {
        let found = Relation::find(name)?;
        let is_successor = successors.contains(&Successor { name: name.clone(), relation: found });
        let was_dropped_as = index + 1 == count && !holder.exists();
        (index == 0 || found == holder || is_successor || was_dropped_as).then_some(found)
    })
}

/// The bound name and the last one, if they differ.
fn rename<Name: Clone + PartialEq>(bound: &Name, names: &[Name]) -> Option<(Name, Name)> {
    let last = names.last()?;
    if last == bound { None } else { Some((bound.clone(), last.clone())) }
}

/// The renames since the query was bound.
pub fn renames(histories: &[NameHistory]) -> Renames {
    let mut renames = Renames::default();
    for history in histories {
        renames.relations.extend(rename(&history.bound.name, &history.names));
        for column in &history.columns {
            renames.columns.extend(rename(&column.bound, &column.names));
        }
    }
    renames
}

impl NameHistory {
    /// If one of the `earlier` histories has come to this relation, the new history goes on from there.
    pub fn new(bound: Spelling, earlier: &[NameHistory]) -> Self {
        let mut names = vec![bound.name.clone()];
        let mut candidates = Vec::new();
        if let Some(earlier) = earlier.iter().find(|history| history.holder == bound.relation) {
            names.clone_from(&earlier.names);
            candidates.extend(earlier.columns.iter().map(|column| (column.holder.clone(), column.names.clone())));
        }
        candidates.extend(bound.columns.iter().map(|column| (Some(column.clone()), vec![column.name.clone()])));

        let mut columns = Vec::<ColumnHistory>::new();
        for (holder, names) in candidates {
            if let Some(name) = names.last()
                && !columns.iter().any(|column| column.bound == *name)
            {
                columns.push(ColumnHistory { bound: name.clone(), holder, names });
            }
        }
        Self { holder: bound.relation, bound, names, columns }
    }

    fn renames(&self) -> Renames {
        renames(std::slice::from_ref(self))
    }

    /// Whether these are the relation and the columns that the query was bound to, under whatever names.
    pub fn is_bound_to(&self, read: &Spelling) -> bool {
        self.bound.relation == read.relation
            && self.bound.columns.len() == read.columns.len()
            && self.bound.columns.iter().zip(&read.columns).all(|(old, new)| old.is(new))
    }

    /// Whether two columns that the query was bound to are read as one, as in the middle of a trade of names, and
    /// none is new. Binding the query again could not tell them apart.
    pub fn has_merged(&self, read: &Spelling) -> bool {
        let renames = self.renames();
        let names: BTreeSet<String> = self.bound.columns.iter().map(|column| renames.column(&column.name)).collect();
        names.len() < self.bound.columns.len() && read.columns.iter().all(|column| names.contains(&column.name))
    }

    /// Whether another relation has one of the names.
    pub fn is_taken(&self) -> bool {
        self.names.iter().filter_map(Relation::find).any(|relation| relation != self.holder)
    }

    /// The name that the relation has now, if it got that in this transaction.
    pub fn later_name(&self) -> Option<&QualifiedName> {
        self.names[1..].last()
    }

    /// Takes in what a command has done.
    pub fn advance(&mut self, successors: &[Successor]) -> Result<()> {
        match retrace_relation(&mut self.names, self.holder, successors) {
            Some(holder) if holder != self.holder => {
                self.holder = holder;
                for column in &mut self.columns {
                    column.holder = None;
                }
            }
            Some(_) => {}
            None if self.holder.exists() => self.names.push(self.holder.name()?),
            None => return Ok(()),
        }
        // A column that has just got its name has the newest claim to it, so it goes last.
        let now = self.holder.columns();
        let renamed: Vec<ColumnHistory> = self.columns.extract_if(.., |column| column.advance(&now)).collect();
        self.columns.extend(renamed);
        Ok(())
    }

    /// What the query is to call the relation and the columns that it was bound to. `None` if those are their real
    /// names, which PostgreSQL prints by itself.
    pub fn print_as(&self) -> Option<Spelling> {
        let relation = self.bound.relation;
        let renames = self.renames();
        let columns: Vec<Column> =
            self.bound.columns.iter().map(|column| column.named(&renames.column(&column.name))).collect();
        if relation == self.holder && relation.exists() {
            let now = relation.columns();
            if columns.iter().all(|column| now.iter().any(|real| real.is(column) && real.name == column.name)) {
                return None;
            }
        }
        Some(Spelling { relation, name: self.names.last()?.clone(), columns })
    }
}

impl ColumnHistory {
    /// Takes in the columns that the relation has now. Tells whether this column has got a new name.
    fn advance(&mut self, now: &[Column]) -> bool {
        let count = self.names.len();
        let is_holder = |column: &Column| self.holder.as_ref().is_some_and(|holder| holder.is(column));
        let named = retrace(&mut self.names, |index, name| {
            let found = now.iter().find(|column| column.name == *name)?;
            (index == 0 || index + 1 == count || is_holder(found)).then_some(found)
        });
        if named.is_some() {
            self.holder = named.cloned();
            return false;
        }
        self.holder = now.iter().find(|column| is_holder(column)).cloned();
        let Some(renamed) = &self.holder else { return false };
        self.names.push(renamed.name.clone());
        true
    }
}
