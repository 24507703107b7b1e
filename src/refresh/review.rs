//! What DDL on a table's sources does to its definition, ahead of its next refresh.

use super::compile::{Compiled, broken_by_names, compile, refuse_foreign_replacements};
use super::maintain;
use crate::catalog::definitions::{Definition, TableKind};
use crate::catalog::dependencies;
use crate::dialect::SqlText;
use crate::error::{Error, Result};
use crate::pg::relation::Relation;
use crate::pg::transaction;
use crate::query::{BoundExpression, RawQuery, Statement};
use crate::sql::{QualifiedName, Sql, sql};
use std::rc::Rc;

/// Pairs of an old and a new name.
#[derive(Default)]
pub struct Renames {
    pub relations: Vec<(QualifiedName, QualifiedName)>,
    pub columns: Vec<(String, String)>,
    /// Functions and types.
    pub objects: Vec<(QualifiedName, QualifiedName)>,
    /// The expressions among a table's options, as they were bound under the old names.
    pub expressions: Vec<BoundExpression>,
}

impl Renames {
    /// The name that a column has now.
    pub fn column(&self, name: &String) -> String {
        self.columns.iter().find(|(old, _)| old == name).map_or(name, |(_, new)| new).clone()
    }

    /// The text that an expression has now. See [`BoundExpression::follow`].
    pub fn expression(&self, typed: &str, from: &Sql, new_name: impl Fn(i16, &String) -> String) -> Result<String> {
        let bare = bare(typed);
        let Some(bound) = self.expressions.iter().find(|bound| bound.typed == bare) else { return Ok(typed.into()) };
        let followed = bound.follow(from, new_name)?;
        Ok(if followed == bare { typed.into() } else { followed.to_string() })
    }
}

/// An expression that has been accepted as an option, fit to stand within a statement.
fn bare(typed: &str) -> Sql {
    Sql::trusted(SqlText::before_semicolon(typed.trim_start_matches('\u{feff}')).into())
}

impl Definition {
    /// Makes `sql` fit the columns that the source has now, if it is to follow them.
    pub fn follow_source(&mut self) -> Result<()> {
        self.keep_aliases()?;
        maintain::of(self).map_or(Ok(()), |keeper| keeper.follow_source(self))
    }

    /// A source that was dropped may come back with its columns in another order.
    fn keep_aliases(&mut self) -> Result<()> {
        if !self.progress.failure_state.broken {
            return Ok(());
        }
        for (name, before) in dependencies::lost_columns(self.table)? {
            let Some(source) = Relation::find(&name) else { continue };
            let after: Vec<String> = source.columns().into_iter().map(|column| column.name).collect();
            let kept = RawQuery::parse(&self.sql).with_aliases_kept(&name, &before, &after);
            if kept != self.sql {
                self.sql = kept;
                self.show_sql();
                self.save()?;
            }
        }
        Ok(())
    }

    /// Makes `sql` the query that users see, below any comment that theirs began with. A keeper has its own rules.
    fn show_sql(&mut self) {
        if maintain::of(self).is_none() {
            let typed = self.query.trim_start_matches('\u{feff}');
            let start = SqlText::new(typed).tokens().unwrap_or_default().first().map_or(0, |token| token.start);
            self.query = format!("{}{}", &typed[..start], self.sql);
        }
    }

    /// The names of the options that are expressions.
    fn expression_options(&self) -> &'static [&'static str] {
        if self.kind == TableKind::Snapshot { &["key", "updated_at"] } else { &["valid_to_current"] }
    }

    /// Those options, and `immutable_where`.
    pub fn expressions(&self) -> Vec<Sql> {
        let options = self.expression_options().iter().flat_map(|name| self.options.all(name));
        options.chain(self.immutable_where.clone()).map(|typed| bare(&typed)).collect()
    }

    /// What follows `FROM` in a query for the rows that its expressions are on.
    fn expression_rows(&self) -> Result<Sql> {
        if self.kind == TableKind::Snapshot {
            return Ok(sql!("({rows}) AS source", rows = self.sql));
        }
        Ok(sql!("{table}", table = self.table.name()?))
    }

    pub fn bind_expressions(&self) -> Result<Vec<BoundExpression>> {
        let from = self.expression_rows()?;
        self.table.owner()?.run(&self.settings, || {
            self.expressions().into_iter().filter_map(|typed| BoundExpression::new(typed, &from).transpose()).collect()
        })
    }

    /// Gives its expressions the names that functions, types and the table's own columns have now.
    pub fn follow_expressions(&mut self, renames: &Renames) -> Result<()> {
        if renames.expressions.is_empty() {
            return Ok(());
        }
        let (from, settings) = (self.expression_rows()?, self.settings.clone());
        self.table.owner()?.run(&settings, || {
            for option in self.expression_options() {
                let follow = |typed: &str| renames.expression(typed, &from, |_, name| name.clone());
                self.options = self.options.clone().map(option, follow)?;
            }
            if let Some(typed) = &self.immutable_where {
                let own_name = |number, old: &String| self.table.column_name(number).unwrap_or_else(|| old.clone());
                self.immutable_where = Some(renames.expression(typed, &from, own_name)?);
            }
            Ok(())
        })
    }

    /// A snapshot or a history would add a column of its key again, empty, and then take every key for a new one.
    pub fn check_own_key(&self) -> Result<()> {
        if !self.kind.keeps_history() || self.progress.data_timestamp.is_none() {
            return Ok(());
        }
        let key = Sql::list(self.options.all("key").into_iter().map(Sql::trusted));
        let query = sql!("SELECT {key} FROM {table} AS source", key, table = self.table.name()?);
        match self.table.owner()?.run(&self.settings, || Statement::parse(query.as_str())) {
            Err(error) if error.sqlstate() == "42703" => {
                let cause = format!("a column of its key was dropped or renamed: {error}");
                Err(Error::Broken { table: self.table.to_string(), cause })
            }
            _ => Ok(()),
        }
    }

    /// Carries renames that `sql` has followed over to the options. Gives the table's columns to rename.
    pub fn follow_names(&mut self, renames: &Renames) -> Result<Vec<(String, String)>> {
        self.show_sql();
        maintain::of(self).map_or(Ok(Vec::new()), |keeper| keeper.follow_names(self, renames))
    }

    /// As its owner, who need not be allowed to read it.
    pub fn parse(&self) -> Result<Statement> {
        self.table.owner()?.run(&self.settings, || Statement::parse(self.sql.as_str()))
    }

    /// What the query compiles to now, if it does.
    pub fn compiled(&self) -> Result<Option<Rc<Compiled>>> {
        transaction::try_or_none(|| compile(self))
    }

    /// The relations that its names stand for now, or why it is broken. Leaves no trace.
    fn resolve(&self) -> Result<Vec<Relation>> {
        transaction::dry_run(|| {
            let mut definition = self.clone();
            definition.follow_source()?;
            let statement = definition.parse()?;
            maintain::of(self).map_or(Ok(()), |keeper| keeper.check_columns(&definition, &statement.outputs()))?;
            let reads = self.table.owner()?.run(&self.settings, || statement.rewritten())?.usage().reads;
            let relations = reads.iter().map(|read| read.relation).collect();
            refuse_foreign_replacements(self.table, &relations).map(|()| relations)
        })
        .map_err(|error| broken_by_names(self.table, error))
    }

    /// As [`Self::resolve`], with `None` where that cannot be told, as for lack of rights.
    fn resolution(&self) -> Result<Option<Result<Vec<Relation>>>> {
        transaction::try_or_none(|| match self.resolve() {
            Err(error) if !matches!(error, Error::Broken { .. }) => Err(error),
            outcome => Ok(outcome),
        })
    }

    /// Why it is broken now, if it is.
    pub fn breakage(&self) -> Result<Option<Error>> {
        Ok(self.resolution()?.and_then(Result::err))
    }

    /// Records what it reads now, or that it is broken.
    pub fn review(mut self) -> Result<()> {
        match self.resolution()? {
            None => Ok(()),
            Some(Err(broken)) => self.mark_broken(&broken),
            Some(Ok(relations)) => {
                self.keep_aliases()?;
                dependencies::set(self.table, relations)?;
                let mut progress = self.progress.clone();
                if progress.failure_state.broken {
                    progress.failure_state = Default::default();
                }
                self.set_progress(progress)
            }
        }
    }

    pub fn mark_broken(mut self, error: &Error) -> Result<()> {
        let mut progress = self.progress.clone();
        (progress.failure_state.broken, progress.failure_state.last_error) = (true, Some(error.to_string()));
        self.set_progress(progress)
    }
}
