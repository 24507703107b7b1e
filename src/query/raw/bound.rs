//! A query that is kept with its names resolved, so that it can be printed again once they have changed.
//!
//! The analyzed tree has OIDs and column numbers in place of names, and PostgreSQL prints it with the names that things
//! have now. So after `ALTER TABLE orders RENAME TO sales`, `SELECT id FROM orders` prints as `SELECT id FROM sales`.
//!
//! A relation can also keep its old name, as it must when tables are swapped. PostgreSQL then prints a stand-in for it,
//! and the old name replaces the stand-in in the text.

use super::raw_query::reordering_list;
use super::statement::Statement;
use crate::pg::ffi::{list, text, tree};
use crate::pg::relation::{Column, Relation};
use crate::sql::{QualifiedName, Sql, sql};
use pgrx::pg_sys;
use std::rc::Rc;

/// The tree is kept as text, so this outlives memory contexts and holds no lock.
#[derive(Clone)]
pub struct Bound(Rc<str>);

/// What a query calls a relation, and those of its columns that it reads.
#[derive(Clone, PartialEq)]
pub struct Spelling {
    pub relation: Relation,
    pub name: QualifiedName,
    pub columns: Vec<Column>,
}

impl Bound {
    pub fn new(statement: &Statement) -> Self {
        // SAFETY: the query is valid, and the result is a C string.
        Self(unsafe { text::owned(pg_sys::nodeToString(statement.as_ptr().cast())) }.unwrap_or_default().into())
    }

    /// The query with the names that things have now, except for the relations in `kept`, which need not exist any
    /// more. Also tells whether one of those relations had to have its columns put back in order, for a list of
    /// aliases.
    pub fn print(&self, kept: &[Spelling]) -> (Sql, bool) {
        let (statement, stand_ins) = self.with_stand_ins(kept);
        let mut printed = statement.deparse().to_string();
        let mut is_reordered = false;
        for StandIn { printed_as, table, columns_in_order } in stand_ins {
            let has_alias_list = printed.split_once(printed_as.as_str()).is_some_and(|(_, rest)| lists_columns(rest));
            let mut replacement = table;
            if has_alias_list && let Some(columns) = columns_in_order {
                replacement = sql!("(SELECT {columns} FROM {table})", columns, table = replacement);
                is_reordered = true;
            }
            printed = printed.replace(printed_as.as_str(), replacement.as_str());
        }
        (Sql::trusted(printed), is_reordered)
    }

    fn with_stand_ins(&self, kept: &[Spelling]) -> (Statement, Vec<StandIn>) {
        let mut stand_ins = Vec::new();
        // SAFETY: the text is that of a query, whose copy stays fit to be printed.
        unsafe {
            let query = pg_sys::stringToNode(text::palloc(&self.0));
            for entry in tree::entries(query.cast()) {
                if entry.tablesample.is_null()
                    && let Some(spelling) = kept.iter().find(|spelling| spelling.relation.oid() == entry.relid)
                {
                    let stand_in = format!("freshet: relation {}", stand_ins.len());
                    let only = if entry.inh { sql!("") } else { sql!("ONLY ") };
                    stand_ins.push(StandIn {
                        printed_as: Sql::name(&stand_in),
                        table: sql!("{only}{name}", only, name = spelling.name),
                        columns_in_order: columns_in_order(entry, spelling),
                    });
                    print_as(entry, &stand_in, spelling);
                }
            }
            (Statement::from_raw(query.cast()), stand_ins)
        }
    }
}

/// One mention of a relation that keeps its name.
struct StandIn {
    printed_as: Sql,
    table: Sql,
    columns_in_order: Option<Sql>,
}

/// Whether the alias that the text starts with has a list of columns. PostgreSQL adds one for a renamed column of
/// `USING`.
fn lists_columns(text: &str) -> bool {
    let mut is_quoted = false;
    for character in text.trim_start().chars() {
        if character == '"' {
            is_quoted = !is_quoted;
        } else if !is_quoted && character != '_' && !character.is_alphanumeric() {
            return character == '(';
        }
    }
    false
}

/// A select list that puts each column that is read where the entry had it. `None` if the relation that now has the
/// name has them there already.
unsafe fn columns_in_order(entry: &pg_sys::RangeTblEntry, spelling: &Spelling) -> Option<Sql> {
    let mut wanted = Vec::new();
    // SAFETY: callers pass the entry of a relation, which has a name for each column: an empty one if it was dropped.
    unsafe {
        for (number, name) in (1..).zip(list::items::<pg_sys::String>((*entry.eref).colnames)) {
            if *name.sval != 0 {
                let read = spelling.columns.iter().find(|column| column.number == number);
                wanted.push(read.map(|column| &column.name));
            }
        }
    }
    let present: Vec<String> =
        Relation::find(&spelling.name)?.columns().into_iter().map(|column| column.name).collect();
    reordering_list(&wanted, &present)
}

/// PostgreSQL prints a relation by the catalog, but a `WITH` query by what its entry says. So the entry becomes one.
unsafe fn print_as(entry: &mut pg_sys::RangeTblEntry, stand_in: &str, spelling: &Spelling) {
    entry.rtekind = pg_sys::RTEKind::RTE_CTE;
    entry.ctename = text::palloc(stand_in);
    // SAFETY: callers pass the entry of a relation, which has a name for each of its columns.
    unsafe {
        if entry.alias.is_null() {
            entry.alias = pg_sys::makeAlias(text::palloc(&spelling.name.name), std::ptr::null_mut());
        }
        let mut names = list::pointers::<pg_sys::String>((*entry.eref).colnames);
        let alias_count = list::cells((*entry.alias).colnames).len();
        for column in &spelling.columns {
            let number = column.number as usize;
            if number > alias_count {
                (*names[number - 1]).sval = text::palloc(&column.name);
            }
        }
    }
}
