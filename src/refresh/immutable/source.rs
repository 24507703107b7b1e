//! One source in a replay: its pending changes, and its rows as they were after a commit.

use super::pending::LoggedSource;
use super::rule::image;
use crate::capture::Unread;
use crate::capture::raw::by_commit::ChangesByCommit;
use crate::error::Result;
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::{Column, Relation};
use crate::plan::Col;
use crate::refresh::queries::Queries;
use crate::sql::{Sql, sql};

pub struct ReplayedSource<'a> {
    pub logged: &'a LoggedSource,
    /// Stand for the logged columns, in their order.
    pub columns: Vec<Col>,
    /// The name of a row's slice. `None` if a row can affect any slice.
    pub slice: Option<Sql>,
}

impl ReplayedSource<'_> {
    pub fn table(&self) -> Relation {
        self.logged.log.source
    }

    /// The name of the pending changes, which have the columns, `version`, `committed_at` and `w`.
    pub fn changes(&self) -> Sql {
        sql!("changes_{id}", id = i64::from(self.table().id()))
    }

    /// The name of the present rows of some slices, together with the changes that undo each commit.
    pub fn undo(&self) -> Sql {
        sql!("undo_{id}", id = i64::from(self.table().id()))
    }

    /// An item of `FROM` for the present rows.
    pub fn present(&self) -> Result<Sql> {
        let named = self.logged.columns.iter().zip(&self.columns);
        let list = named.map(|(name, column)| sql!("{name} AS {column}", name = Sql::name(name), column));
        Ok(sql!("(SELECT {list} FROM {table}) AS present", list = Sql::list(list), table = self.table().name()?))
    }

    /// A select list of the columns, and then more.
    pub fn list_with(&self, more: Sql) -> Sql {
        Sql::list(self.columns.iter().map(|column| sql!("{column}", column)).chain([more]))
    }

    /// Gives a query for the rows that [`Self::changes`] names. This transaction's own changes come after every commit.
    pub fn read_log(&self, queries: &mut Queries) -> Result<Sql> {
        let LoggedSource { log, frontier, reader, transactions, .. } = self.logged;
        let mut logged: Vec<Column> = log.source.columns();
        logged.retain(|column| self.logged.columns.contains(&column.name));
        logged.sort_by(|a, b| a.name.cmp(&b.name));
        let aliases: Vec<(&str, String)> =
            logged.iter().zip(&self.columns).map(|(column, alias)| (column.name.as_str(), alias.to_string())).collect();
        let aliased: Vec<Column> =
            logged.iter().zip(&aliases).map(|(column, (_, alias))| column.named(alias)).collect();

        let committed = ChangesByCommit::new(&aliased);
        Unread { log: *log, reader: *reader, frontier }.replay(&logged, |operation, origin, row| {
            committed.add(row, operation.weight(), origin);
            Ok(())
        })?;
        let committed = queries.keep(&format!("committed_{}", log.source.id()), committed.into_rows()?)?;
        let is_own = |transaction| matches!(transactions.get(&transaction), Some(None));
        let (own, _) = log.net_changes_of(frontier, &aliases, is_own)?;
        let own = queries.keep(&format!("own_{}", log.source.id()), own)?;
        Ok(sql!(
            "SELECT {committed_list} FROM {committed} UNION ALL SELECT {own_list} FROM {own}",
            committed_list = self.list_with(sql!("version, committed_at, w")),
            committed,
            own_list = self.list_with(sql!(
                "{last}, {now}, w",
                last = i64::MAX,
                now = Timestamp::transaction_start().to_sql()
            )),
            own
        ))
    }

    /// A query for the rows that the source had after the commit `cut.version`. Columns that are not logged are NULL.
    pub fn after_cut(&self) -> Sql {
        let outputs = self.table().columns().into_iter().map(|column| {
            let value = match self.logged.column(&column.name) {
                Some(logged) => sql!("{logged}", logged),
                None => sql!("CAST(NULL AS {of})", of = column.base_type()),
            };
            sql!("{value} AS {name}", value, name = Sql::name(&column.name))
        });
        sql!(
            "SELECT {outputs} FROM (
               SELECT *, sum(w) OVER identical AS copies, row_number() OVER identical AS copy
               FROM {undo} WHERE version IS NULL OR version > cut.version WINDOW identical AS (PARTITION BY {image})
             ) AS counted WHERE copy <= copies",
            outputs = Sql::list(outputs),
            undo = self.undo(),
            image = image(&self.columns)
        )
    }
}
