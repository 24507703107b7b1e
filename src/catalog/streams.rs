//! Streams. The offset of each is its frontier as a reader.

use super::authors;
use super::statements::{finds_row, query, query_visible, update};
use crate::error::{Error, Result};
use crate::frontier::Frontier;
use crate::options::{Choice, choice};
use crate::pg::backend::spi::Row;
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::Relation;
use crate::sql::Sql;

choice!(StreamMode for "mode" { Standard = "standard", AppendOnly = "append_only", Changelog = "changelog" });

#[derive(Clone, Debug)]
pub struct Stream {
    pub view: Relation,
    /// The number by which the view asks for the stream's rows. A stream that starts anew gets another number.
    pub id: i32,
    pub mode: StreamMode,
    /// The columns that identify a row, or `None` for the whole row. A table of at most one row has an empty key.
    pub key: Option<Vec<String>>,
    /// What each column of the view shows: the source's column of that name, or one of the stream's own.
    pub columns: Vec<String>,
    /// A column of the view that cannot take its source's wider type while something depends on it.
    pub blocked: Option<String>,
}

fn stream(row: &Row) -> Result<Stream> {
    let mode = StreamMode::parse(&row.get::<String>("mode")?)?;
    Ok(Stream {
        view: row.get("name")?,
        id: row.get("id")?,
        mode,
        key: row.get("key")?,
        columns: row.get("columns")?,
        blocked: row.get("blocked")?,
    })
}

pub fn among(views: &Vec<Relation>) -> Result<Vec<Stream>> {
    query("SELECT * FROM freshet.stream_definitions WHERE name = ANY ($1)", &[views], stream)
}

pub fn blocked() -> Result<Vec<Stream>> {
    query("SELECT * FROM freshet.stream_definitions WHERE blocked IS NOT NULL", &[], stream)
}

pub fn get(view: Relation) -> Result<Stream> {
    // A view that has been dropped gets its own error.
    view.name()?;
    among(&vec![view])?.pop().ok_or_else(|| Error::NotStream(view.to_string()))
}

pub fn with_id(id: i32) -> Result<Stream> {
    let mut found = query("SELECT * FROM freshet.stream_definitions WHERE id = $1", &[&id], stream)?;
    found.pop().ok_or(Error::NoSuchStream(id))
}

/// The columns of the table's primary key, in the order of the table.
pub fn primary_key(table: Relation) -> Result<Option<Vec<String>>> {
    let names = query(
        "SELECT attname::text FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
         WHERE conrelid = $1 AND contype = 'p' ORDER BY attnum",
        &[&table],
        |row| row.get("attname"),
    )?;
    Ok(if names.is_empty() { None } else { Some(names) })
}

/// Whether a deferrable constraint makes exactly these columns unique.
pub fn is_deferrable_key(table: Relation, key: &Vec<String>) -> Result<bool> {
    let sql = "SELECT FROM pg_constraint c JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
               WHERE conrelid = $1 AND contype IN ('p', 'u') AND condeferrable
               GROUP BY c.oid HAVING array_agg(attname::text) @> $2 AND array_agg(attname::text) <@ $2";
    finds_row(sql, &[&table, key])
}

/// Whether a physical standby is receiving this server's WAL. A logical subscriber is connected to a database.
pub fn has_standby() -> Result<bool> {
    let sql = "SELECT FROM pg_stat_activity WHERE backend_type = 'walsender' AND datid IS NULL";
    finds_row(sql, &[])
}

/// The options of a view, each as `ALTER VIEW ... SET` takes it.
pub fn view_options(view: Relation) -> Result<Vec<Sql>> {
    query(
        "SELECT format('%I = %L', option_name, option_value) AS quoted FROM pg_class, pg_options_to_table(reloptions)
         WHERE oid = $1",
        &[&view],
        |row| row.get("quoted").map(Sql::trusted),
    )
}

impl Stream {
    /// Whether the stream's owner has asked that each reader's own rights on the source count.
    pub fn is_security_invoker(&self) -> Result<bool> {
        let sql = "SELECT FROM pg_class, pg_options_to_table(reloptions)
                   WHERE oid = $1 AND CASE option_name WHEN 'security_invoker' THEN option_value::boolean END";
        finds_row(sql, &[&self.view])
    }

    pub fn save(&self) -> Result<()> {
        update(
            "INSERT INTO freshet.stream_definitions VALUES ($1, $2, $3, $4, $5, $6)
             ON CONFLICT (name) DO UPDATE SET (mode, key, columns, blocked) = ($3, $4, $5, $6)",
            &[&self.view, &self.id, &self.mode.word().to_string(), &self.key, &self.columns, &self.blocked],
        )
    }

    pub fn delete(&self) -> Result<()> {
        authors::forget(self.view)?;
        update("DELETE FROM freshet.stream_definitions WHERE name = $1", &[&self.view])
    }

    /// The stream's offset as the active snapshot sees it. `None` if the stream is newer than that snapshot.
    pub fn visible_offset(&self) -> Result<Option<Frontier>> {
        let sql = "SELECT frontier FROM freshet.stream_definitions JOIN freshet.readers ON reader = name WHERE id = $1";
        let mut found: Vec<String> = query_visible(sql, &[&self.id], |row| row.get("frontier"))?;
        let Some(text) = found.pop() else { return Ok(None) };
        Ok(Some(text.parse()?))
    }

    pub fn note_consumer(&self, consumer: Option<String>, kind: Option<String>) -> Result<()> {
        update(
            "UPDATE freshet.stream_definitions SET consumer = $2, consumer_kind = $3 WHERE name = $1",
            &[&self.view, &consumer, &kind],
        )
    }

    /// Notes nothing while an edit of the source has the row. That edit's commit waits for the consumer.
    pub fn note_consumed(&self) -> Result<()> {
        update(
            "UPDATE freshet.stream_definitions SET last_consumed_at = $2
             WHERE name = (SELECT name FROM freshet.stream_definitions WHERE name = $1 FOR NO KEY UPDATE SKIP LOCKED)",
            &[&self.view, &Timestamp::now()],
        )
    }
}
