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
pub struct Bound {
    tree: Rc<str>,
    /// Whether the query calls a function in `FROM` that gives the rows of a table or of a type. Its text then lists
    /// their columns, so a column's new name gives it a new text.
    pub lists_columns_of_function: bool,
}

/// What a query calls a relation, and those of its columns that it reads.
#[derive(Clone, PartialEq)]
pub struct Spelling {
    pub relation: Relation,
    pub name: QualifiedName,
    pub columns: Vec<Column>,
}

impl Bound {
    pub fn new(statement: &Statement) -> Self {
        let copy = statement.copy();
        let mut lists_columns_of_function = false;
        // SAFETY: the copy is a valid query that stays fit to be printed, and the result is a C string.
        let tree = unsafe {
            for entry in tree::entries(copy.as_ptr()) {
                lists_columns_of_function |= forget_own_names(entry);
            }
            text::owned(pg_sys::nodeToString(copy.as_ptr().cast()))
        };
        Self { tree: tree.unwrap_or_default().into(), lists_columns_of_function }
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
            let query = pg_sys::stringToNode(text::palloc(&self.tree));
            for entry in tree::entries(query.cast()) {
                follow_own_names(entry);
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

/// The table or the composite type whose rows the entry's one function gives.
unsafe fn row_type_of(entry: &pg_sys::RangeTblEntry) -> Option<Relation> {
    // SAFETY: callers pass a valid entry, and one of another kind has no functions.
    unsafe {
        let [function] = list::items::<pg_sys::RangeTblFunction>(entry.functions)[..] else { return None };
        Relation::from_oid(pg_sys::get_typ_typrelid(pg_sys::exprType(function.funcexpr)))
    }
}

/// PostgreSQL prints an alias for each column of a function, and an alias would keep a name that its column gives up.
/// So this takes the aliases from a function's entry if they only repeat the columns' names, and tells whether it did.
unsafe fn forget_own_names(entry: &mut pg_sys::RangeTblEntry) -> bool {
    // SAFETY: callers pass a valid entry, which has a name for each column.
    unsafe {
        let Some(row_type) = row_type_of(entry) else { return false };
        let names = list::strings((*entry.eref).colnames);
        if row_type.columns().iter().any(|column| names.get(column.number as usize - 1) != Some(&column.name)) {
            return false;
        }
        if let Some(alias) = entry.alias.as_mut() {
            alias.colnames = std::ptr::null_mut();
        }
        true
    }
}

/// PostgreSQL prints a function's columns by the names in its entry. Without aliases, those become the present ones.
unsafe fn follow_own_names(entry: &mut pg_sys::RangeTblEntry) {
    // SAFETY: callers pass a valid entry, which has a name for each column that there was when it was bound.
    unsafe {
        let Some(row_type) = row_type_of(entry) else { return };
        if entry.alias.as_ref().is_some_and(|alias| !alias.colnames.is_null()) {
            return;
        }
        let mut names = list::pointers::<pg_sys::String>((*entry.eref).colnames);
        names.truncate(names.len() - usize::from(entry.funcordinality));
        for column in row_type.columns() {
            if let Some(&name) = names.get(column.number as usize - 1) {
                (*name).sval = text::palloc(&column.name);
            }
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
