//! A stored query as the grammar reads it, for when its names may not resolve. Those names all have their schemas.

use crate::dialect::{SqlText, find_nodes};
use crate::pg::ffi::{list, text};
use crate::sql::{QualifiedName, Sql, sql};
use pgrx::pg_sys::{self, Node, NodeTag};

/// Can be used until the memory context in which it was parsed is emptied.
pub struct RawQuery<'a> {
    sql: &'a Sql,
    tree: ContextPtr<Node>,
}

impl<'a> RawQuery<'a> {
    pub fn parse(sql: &'a Sql) -> Self {
        // SAFETY: the parser gives a list of `RawStmt`s.
        let tree = unsafe {
            let parsed = pg_sys::raw_parser(text::palloc(sql.as_str()), pg_sys::RawParseMode::RAW_PARSE_DEFAULT);
            list::items::<pg_sys::RawStmt>(parsed).first().map_or(std::ptr::null_mut(), |statement| statement.stmt)
        };
        Self { sql, tree: ContextPtr::new(tree) }
    }

    /// Whether it names the type, as in a cast.
    pub fn has_type(&self, of: &QualifiedName) -> bool {
        // SAFETY: the tree is a raw one, and each node is cast by its tag.
        unsafe {
            let types = find_nodes::<pg_sys::TypeName>(self.tree, NodeTag::T_TypeName);
            types.into_iter().any(|found| list::strings((*found).names) == [of.schema.as_str(), of.name.as_str()])
        }
    }

    /// A list of aliases goes by position. This gives the query in which each list for the relation keeps to the
    /// columns that it stood for when those were `before`, now that they are `after`.
    pub fn with_aliases_kept(&self, relation: &QualifiedName, before: &[String], after: &[String]) -> Sql {
        let tokens = SqlText::new(self.sql.as_str()).tokens().unwrap_or_default();
        let reads_whole_rows = tokens.windows(2).any(|pair| pair[0].is(".") && pair[1].is("*"));
        let mentions = |alias: &str| tokens.iter().filter(|token| token.name() == Some(alias)).count();
        let mut result = self.sql.to_string();
        for (offset, aliases) in self.alias_lists(relation).into_iter().rev() {
            let mut wanted = Vec::new();
            for (alias, column) in aliases.iter().zip(before) {
                wanted.push((reads_whole_rows || mentions(alias) > 1).then_some(column));
            }
            let is_in_place = |(column, now): (&Option<&String>, &String)| column.is_none_or(|name| name == now);
            if wanted.len() <= after.len() && wanted.iter().zip(after).all(is_in_place) {
                continue;
            }
            // The tokens are: maybe ONLY, then the schema, a dot, the name, and the alias.
            let schema = tokens.partition_point(|token| token.start < offset);
            let first = if tokens[schema - 1].is("only") { schema - 1 } else { schema };
            let place = tokens[first].start..tokens[schema + 3].start;
            let table = Sql::trusted(result[place.clone()].trim_end().into());
            let columns = Sql::list(wanted.iter().map(|column| column.map_or(sql!("NULL"), |name| Sql::name(name))));
            result.replace_range(place, sql!("(SELECT {columns} FROM {table}) ", columns, table).as_str());
        }
        Sql::trusted(result)
    }

    /// Each with the offset of the relation's name, in order.
    fn alias_lists(&self, relation: &QualifiedName) -> Vec<(usize, Vec<String>)> {
        let encoded = text::encode(self.sql.as_str());
        let mut lists = Vec::new();
        // SAFETY: the tree is a raw one, and each node is cast by its tag.
        unsafe {
            for table in find_nodes::<pg_sys::RangeVar>(self.tree, NodeTag::T_RangeVar) {
                let table = &*table;
                let aliases = table.alias.as_ref().map_or(Vec::new(), |alias| list::strings(alias.colnames));
                if !aliases.is_empty()
                    && text::owned(table.schemaname).as_ref() == Some(&relation.schema)
                    && text::owned(table.relname).as_ref() == Some(&relation.name)
                {
                    lists.push((text::decode(&encoded[..table.location as usize]).len(), aliases));
                }
            }
        }
        lists.sort();
        lists
    }
}
