//! On a node of Citus: the pages of an answer that its hub has yet to fetch.

use super::citus;
use super::statements::{query, update};
use crate::error::Result;
use crate::pg::backend::identity::Role;
use crate::pg::relation::Relation;

/// The page lasts no longer than this fragment, and only until its next pull.
pub fn add(fragment: Relation, answer: &String, number: i64, rows: &String) -> Result<()> {
    update("INSERT INTO freshet.pages VALUES ($1, $2, $3, $4)", &[&fragment, answer, &number, rows])
}

/// Deletes the first page that is left of one of the role's answers, and gives its rows.
pub fn take(answer: &String, owner: Role) -> Result<Option<String>> {
    let taken = query(
        "DELETE FROM freshet.pages WHERE (fragment, answer, number) = (
             SELECT fragment, answer, number FROM freshet.pages JOIN pg_class c ON c.oid = fragment
             WHERE answer = $1 AND relowner = $2::oid ORDER BY number LIMIT 1)
         RETURNING rows",
        &[answer, &i64::from(owner.id())],
        |row| row.get("rows"),
    );
    Ok(taken?.pop())
}

pub fn forget(fragment: Relation) -> Result<()> {
    if citus::is_installed() { update("DELETE FROM freshet.pages WHERE fragment = $1", &[&fragment]) } else { Ok(()) }
}
