//! Tests of the wrappers, each inside a server and one transaction.

#[pgrx::pg_schema]
mod tests {
    use crate::error::Error;
    use crate::pg::backend::identity::Role;
    use crate::pg::backend::{identity, spi, time};
    use crate::pg::relation::Relation;
    use crate::pg::transaction::snapshot::SnapshotKind;
    use crate::pg::transaction::{self, snapshot};
    use crate::query::Statement;
    use crate::rows::table::Table;
    use crate::rows::workspace;
    use crate::rows::writer::RowCounts;
    use crate::sql::QualifiedName;
    use crate::sql::sql;
    use pgrx::prelude::*;
    use std::time::Duration;

    fn find(name: &str) -> Option<Relation> {
        Relation::find(&QualifiedName::new("public", name))
    }

    /// Applies weighted rows to a table of 1.0, 1.00 and two NULLs.
    fn write(change: &'static str) -> Result<(RowCounts, String), Error> {
        Spi::run("CREATE TABLE t (v numeric); INSERT INTO t VALUES (1.0), (1.00), (NULL), (NULL); CREATE INDEX i ON t (freshet.key_hash(v))").unwrap();
        let apply = |workspace: &mut workspace::Workspace| {
            let table = Table::open(find("t").unwrap(), &[Some("v".into())], &["v".into()], find("i"))?;
            let rows = sql!(
                "SELECT * FROM (VALUES {change}) AS change (v, w)",
                change = crate::sql::Sql::trusted(change.into())
            );
            Ok(table.write(crate::delta::Edit::Apply { change: &workspace.query(&rows)?, old: None }, false)?.0)
        };
        let written =
            transaction::in_subtransaction(|| snapshot::with(SnapshotKind::Latest, || workspace::with(None, apply)))?;
        Ok((written, Spi::get_one("SELECT array_agg(v::text ORDER BY v::text)::text FROM t").unwrap().unwrap()))
    }

    #[pg_test]
    fn a_write_takes_one_copy_of_the_identical_row() {
        let done = write("(1.00, -1), (NULL, -1), (2, 1), (3, 1), (3, -1)");
        assert_eq!(done, Ok((RowCounts { inserted: 1, deleted: 2 }, "{1.0,2,NULL}".into())));
    }

    #[pg_test]
    fn deleting_a_row_that_is_only_equal_is_an_error() {
        assert_eq!(write("(1.000, -1)"), Err(Error::MissingRow));
    }

    #[pg_test]
    fn a_failed_attempt_undoes_its_work_and_its_settings() {
        let failed = transaction::in_subtransaction(|| {
            Role::current()
                .run(&["TimeZone=Asia/Tokyo"], || spi::execute(&sql!("CREATE TABLE public.t (); SELECT 1 / 0")))
        });
        assert_eq!(failed.unwrap_err().sqlstate(), "22012");
        assert_eq!(find("t"), None);
        assert_ne!(identity::setting("TimeZone").unwrap(), "Asia/Tokyo");
    }

    #[pg_test]
    fn a_stored_query_still_sorts_by_the_column_and_not_by_its_namesake() {
        Spi::run("CREATE TABLE t (a int, b int); INSERT INTO t VALUES (1, 9), (2, 8)").unwrap();
        let stored = Statement::parse("SELECT b AS a FROM t ORDER BY t.a LIMIT 1").unwrap().deparse();
        assert_eq!(Spi::get_one(stored.as_str()), Ok(Some(9)));
    }

    #[pg_test]
    fn intervals_are_read_as_postgresql_reads_them() {
        assert_eq!(time::parse_interval("1 min 500ms"), Some(Duration::from_millis(60_500)));
        assert_eq!(["soon", "-1s", ""].map(time::parse_interval), [None; 3]);
    }
}
