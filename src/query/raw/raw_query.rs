//! A stored query as the grammar reads it, for when its names may not resolve. Those names all have their schemas.

use crate::dialect::{SqlText, find_nodes};
use crate::pg::ffi::{list, text};
use crate::sql::{QualifiedName, Sql, sql};
use pgrx::pg_sys::{self, NodeTag};
use std::collections::BTreeSet;

pub struct RawQuery<'a> {
    sql: &'a Sql,
    /// The parts of the name of each type that the query mentions.
    types: Vec<Vec<String>>,
    /// The schema and the name of each relation, and of each function and operator that does not come with PostgreSQL.
    pub named: BTreeSet<(String, String)>,
    /// In the order of the text.
    alias_lists: Vec<AliasList>,
}

/// A relation in `FROM` whose columns get new names, as in `FROM shop.orders o (a, b)`.
struct AliasList {
    relation: QualifiedName,
    /// The offset of the relation's name in the text.
    offset: usize,
    aliases: Vec<String>,
}

impl<'a> RawQuery<'a> {
    pub fn parse(sql: &'a Sql) -> Self {
        let mut query = Self { sql, types: Vec::new(), named: BTreeSet::new(), alias_lists: Vec::new() };
        let encoded = text::encode(sql.as_str());
        // SAFETY: the parser gives a list of `RawStmt`s, and each node of the raw tree is cast by its tag.
        unsafe {
            let parsed = pg_sys::raw_parser(text::palloc(sql.as_str()), pg_sys::RawParseMode::RAW_PARSE_DEFAULT);
            let Some(statement) = list::items::<pg_sys::RawStmt>(parsed).into_iter().next() else { return query };
            for type_name in find_nodes::<pg_sys::TypeName>(statement.stmt, NodeTag::T_TypeName) {
                query.types.push(list::strings((*type_name).names));
            }
            for table in find_nodes::<pg_sys::RangeVar>(statement.stmt, NodeTag::T_RangeVar) {
                query.alias_lists.extend(alias_list(&*table, &encoded));
                query.named.extend(text::owned((*table).schemaname).zip(text::owned((*table).relname)));
            }
            let calls = find_nodes::<pg_sys::FuncCall>(statement.stmt, NodeTag::T_FuncCall);
            let operators = find_nodes::<pg_sys::A_Expr>(statement.stmt, NodeTag::T_A_Expr);
            let function_names = calls.into_iter().map(|call| (*call).funcname);
            for parts in function_names.chain(operators.into_iter().map(|operator| (*operator).name)) {
                if let [schema, name] = &list::strings(parts)[..]
                    && schema != "pg_catalog"
                {
                    query.named.insert((schema.clone(), name.clone()));
                }
            }
        }
        query.alias_lists.sort_by_key(|list| list.offset);
        query
    }

    /// Whether the query names the type, as in a cast.
    pub fn has_type(&self, of: &QualifiedName) -> bool {
        self.types.iter().any(|parts| *parts == [of.schema.as_str(), of.name.as_str()])
    }

    /// A list of aliases goes by position. This gives the query in which each list for the relation keeps to the
    /// columns that it stood for when those were `before`, now that they are `after`.
    ///
    /// If the columns `(x, y)` have become `(y, x)`, then `FROM t o (a, b)` becomes
    /// `FROM (SELECT x, y FROM t) o (a, b)`.
    pub fn with_aliases_kept(&self, relation: &QualifiedName, before: &[String], after: &[String]) -> Sql {
        let tokens = SqlText::new(self.sql.as_str()).tokens().unwrap_or_default();
        let reads_whole_rows = tokens.windows(2).any(|pair| pair[0].is(".") && pair[1].is("*"));
        // The list itself is one mention of an alias.
        let is_read =
            |alias: &str| reads_whole_rows || tokens.iter().filter(|token| token.name() == Some(alias)).count() > 1;
        let mut result = self.sql.to_string();
        // The last list comes first, so that the offsets of the others still hold.
        for list in self.alias_lists.iter().rev().filter(|list| list.relation == *relation) {
            let wanted: Vec<Option<&String>> =
                list.aliases.iter().zip(before).map(|(alias, column)| is_read(alias).then_some(column)).collect();
            let Some(columns) = reordering_list(&wanted, after) else { continue };
            // The tokens are: maybe ONLY, then the schema, a dot, the name, and the alias.
            let schema = tokens.partition_point(|token| token.start < list.offset);
            let first = if tokens[schema - 1].is("only") { schema - 1 } else { schema };
            let span = tokens[first].start..tokens[schema + 3].start;
            let table = Sql::trusted(result[span.clone()].trim_end().into());
            result.replace_range(span, sql!("(SELECT {columns} FROM {table}) ", columns, table).as_str());
        }
        Sql::trusted(result)
    }
}

/// # Safety
/// The node is from the raw tree of the text `encoded`.
unsafe fn alias_list(table: &pg_sys::RangeVar, encoded: &[u8]) -> Option<AliasList> {
    // SAFETY: promised by the caller.
    unsafe {
        let aliases = list::strings(table.alias.as_ref()?.colnames);
        if aliases.is_empty() {
            return None;
        }
        let relation = QualifiedName::new(&text::owned(table.schemaname)?, text::owned(table.relname)?);
        let offset = text::decode(&encoded[..table.location as usize]).len();
        Some(AliasList { relation, offset, aliases })
    }
}

/// A select list with each wanted column at its position, and NULL where no column is wanted. `None` if the `present`
/// columns are at those positions already.
pub fn reordering_list(wanted: &[Option<&String>], present: &[String]) -> Option<Sql> {
    let is_in_position = |(wanted, present): (&Option<&String>, &String)| wanted.is_none_or(|name| name == present);
    if wanted.len() <= present.len() && wanted.iter().zip(present).all(is_in_position) {
        return None;
    }
    Some(Sql::list(wanted.iter().map(|column| match column {
        Some(name) => Sql::name(name),
        None => sql!("NULL"),
    })))
}
