//! A query that is kept with its names resolved, so that it can be printed again once they have changed.

use super::statement::Statement;
use crate::pg::ffi::{list, text, tree};
use crate::pg::relation::{Column, Relation};
use crate::sql::{QualifiedName, Sql, sql};
use pgrx::pg_sys;
use std::rc::Rc;

/// It outlives memory contexts, and holds no lock.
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

    /// With the names that things have now, except for the relations in `kept`, which need not exist any more.
    /// Tells too whether one of those had to have its columns put back in order, for a list of aliases.
    pub fn print(&self, kept: &[Spelling]) -> (Sql, bool) {
        let mut stand_ins = Vec::new();
        // SAFETY: the text is that of a query, whose copy stays fit to be printed.
        let statement = unsafe {
            let query = pg_sys::stringToNode(text::palloc(&self.0));
            for entry in tree::entries(query.cast()) {
                let spelling = kept.iter().find(|it| it.relation.oid() == entry.relid);
                if let Some(spelling) = spelling.filter(|_| entry.tablesample.is_null()) {
                    let stand_in = format!("freshet: relation {}", stand_ins.len());
                    let only = if entry.inh { sql!("") } else { sql!("ONLY ") };
                    let name = sql!("{only}{name}", only, name = spelling.name);
                    let ordered =
                        in_order(entry, spelling).map(|columns| sql!("(SELECT {columns} FROM {name})", columns, name));
                    stand_ins.push((Sql::name(&stand_in), name, ordered));
                    print_as(entry, &stand_in, spelling);
                }
            }
            Statement::from_raw(query.cast())
        };
        let (mut printed, mut is_reordered) = (statement.deparse().to_string(), false);
        for (stand_in, name, ordered) in stand_ins {
            let has_list = printed.split_once(stand_in.as_str()).is_some_and(|(_, rest)| lists_columns(rest));
            let ordered = ordered.filter(|_| has_list);
            is_reordered |= ordered.is_some();
            printed = printed.replace(stand_in.as_str(), ordered.unwrap_or(name).as_str());
        }
        (Sql::trusted(printed), is_reordered)
    }
}

/// Whether the alias that the text starts with has a list. PostgreSQL adds one for a renamed column of `USING`.
fn lists_columns(text: &str) -> bool {
    let mut is_quoted = false;
    let is_in_alias = |c: char| {
        is_quoted ^= c == '"';
        is_quoted || c == '"' || c == '_' || c.is_alphanumeric()
    };
    text.trim_start().trim_start_matches(is_in_alias).starts_with('(')
}

/// A select list with the columns that are read where the entry has them, unless the relation has them there.
unsafe fn in_order(entry: &pg_sys::RangeTblEntry, spelling: &Spelling) -> Option<Sql> {
    // SAFETY: callers pass the entry of a relation, which has a name for each column: an empty one if it was dropped.
    let names =
        unsafe { list::pointers::<pg_sys::String>((*entry.eref).colnames).into_iter().map(|it| *(*it).sval != 0) };
    let read = |number| spelling.columns.iter().find(|it| it.number == number).map(|it| &it.name);
    let wanted: Vec<_> = (1..).zip(names).filter(|(_, is_there)| *is_there).map(|(number, _)| read(number)).collect();
    let now = Relation::find(&spelling.name)?.columns();
    let fits =
        wanted.len() <= now.len() && wanted.iter().zip(&now).all(|(name, it)| name.is_none_or(|name| *name == it.name));
    (!fits).then(|| Sql::list(wanted.iter().map(|name| name.map_or(sql!("NULL"), |it| Sql::name(it)))))
}

/// PostgreSQL prints a relation by the catalog, but a `WITH` query by what its entry says.
unsafe fn print_as(entry: &mut pg_sys::RangeTblEntry, stand_in: &str, spelling: &Spelling) {
    (entry.rtekind, entry.ctename) = (pg_sys::RTEKind::RTE_CTE, text::palloc(stand_in));
    // SAFETY: callers pass the entry of a relation, which has a name for each of its columns.
    unsafe {
        if entry.alias.is_null() {
            entry.alias = pg_sys::makeAlias(text::palloc(&spelling.name.name), std::ptr::null_mut());
        }
        let (mut names, aliased) = (list::pointers::<pg_sys::String>((*entry.eref).colnames), (*entry.alias).colnames);
        for column in spelling.columns.iter().filter(|it| it.number as usize > list::cells(aliased).len()) {
            (*names[column.number as usize - 1]).sval = text::palloc(&column.name);
        }
    }
}
