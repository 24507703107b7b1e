//! SQL text. It is built only from text in the source code, quoted names, literals and other SQL, so
//! nothing that a user names or types can become syntax.

use std::collections::BTreeSet;
use std::fmt;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sql {
    text: Box<str>,
    /// The tables that were named through [`Sql::table`], here or in any SQL that this was built from.
    tables: Box<[QualifiedName]>,
}

/// What [`sql!`] accepts between braces. Strings are left out on purpose.
pub trait Fragment: fmt::Display {
    /// The tables that SQL reads by having this fragment in it.
    fn tables(&self) -> &[QualifiedName] {
        &[]
    }
}

impl Fragment for Sql {
    fn tables(&self) -> &[QualifiedName] {
        &self.tables
    }
}

impl<T: Fragment> Fragment for &T {
    fn tables(&self) -> &[QualifiedName] {
        T::tables(self)
    }
}

impl Fragment for QualifiedName {}
impl Fragment for i32 {}
impl Fragment for i64 {}
impl Fragment for usize {}

/// `format!` for SQL: `sql!("SELECT {list} FROM {table}", list, table = name)`.
macro_rules! sql {
    (@value $name:ident) => { $name };
    (@value $name:ident $value:expr) => { $value };
    ($text:literal $(, $name:ident $(= $value:expr)?)* $(,)?) => {
        match ($(&sql!(@value $name $($value)?),)*) {
            // `concat!` keeps `format!` from capturing variables that are not fragments.
            ($($name,)*) => $crate::sql::Sql::composed(format!(concat!($text) $(, $name = $name)*), &[$($name),*]),
        }
    };
}
pub(crate) use sql;

impl Sql {
    /// For text that PostgreSQL itself wrote.
    pub fn trusted(text: String) -> Self {
        Self { text: text.into(), tables: Box::default() }
    }

    /// For [`sql!`], which has printed the fragments into the text.
    pub fn composed(text: String, fragments: &[&dyn Fragment]) -> Self {
        Self::reading(text, fragments.iter().flat_map(|fragment| fragment.tables()))
    }

    fn reading<'a>(text: String, tables: impl Iterator<Item = &'a QualifiedName>) -> Self {
        let distinct: BTreeSet<&QualifiedName> = tables.collect();
        Self { text: text.into(), tables: distinct.into_iter().cloned().collect() }
    }

    /// The name of a table. All SQL that is built from the result [`Self::reads`] that table.
    pub fn table(name: &QualifiedName) -> Self {
        Self::reading(name.to_string(), [name].into_iter())
    }

    /// Whether any part of this SQL was made by [`Self::table`] from this name.
    pub fn reads(&self, table: &QualifiedName) -> bool {
        self.tables.contains(table)
    }

    pub fn name(name: &str) -> Self {
        Self::trusted(format!("\"{}\"", name.replace('"', "\"\"")))
    }

    /// A string literal, which reads the same whatever `standard_conforming_strings` is.
    pub fn literal(text: &str) -> Self {
        let prefix = if text.contains('\\') { "E" } else { "" };
        Self::trusted(format!("{prefix}'{}'", text.replace('\\', "\\\\").replace('\'', "''")))
    }

    /// The list `$1, $2, ...` of the parameters with these numbers.
    pub fn parameters(numbers: impl IntoIterator<Item = usize>) -> Self {
        Self::list(numbers.into_iter().map(|number| sql!("${number}", number)))
    }

    pub fn list<T: Fragment>(items: impl IntoIterator<Item = T>) -> Self {
        Self::join(items, ", ")
    }

    pub fn join<T: Fragment>(items: impl IntoIterator<Item = T>, separator: &'static str) -> Self {
        let items: Vec<T> = items.into_iter().collect();
        let texts: Vec<String> = items.iter().map(T::to_string).collect();
        Self::reading(texts.join(separator), items.iter().flat_map(T::tables))
    }

    /// The conjunction, which is `true` for no conditions.
    pub fn all<T: Fragment>(conditions: impl IntoIterator<Item = T>) -> Self {
        Self::join(conditions, " AND ").or(sql!("true"))
    }

    /// `other` in place of empty text.
    pub fn or(self, other: Self) -> Self {
        if self.text.is_empty() { other } else { self }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Each character, with whether it stands outside quoted names and literals.
    fn characters(&self) -> impl Iterator<Item = (char, bool)> {
        let mut open_quote = None;
        self.text.chars().map(move |character| {
            let is_outside = open_quote.is_none();
            if is_outside && matches!(character, '\'' | '"') {
                open_quote = Some(character);
            } else if open_quote == Some(character) {
                open_quote = None;
            }
            (character, is_outside)
        })
    }

    /// Replaces each parameter `$n` with `value(n - 1)`.
    pub fn fill(&self, mut value: impl FnMut(usize) -> Sql) -> Self {
        let mut text = String::with_capacity(self.text.len());
        let mut tables = self.tables.to_vec();
        let mut characters = self.characters().peekable();
        while let Some((character, is_outside)) = characters.next() {
            let mut number = 0;
            if character == '$' && is_outside {
                while let Some((digit, _)) = characters.next_if(|(next, _)| next.is_ascii_digit()) {
                    number = number * 10 + (digit as usize - '0' as usize);
                }
            }
            if number == 0 {
                text.push(character);
            } else {
                let value = value(number - 1);
                text.push_str(&value.text);
                tables.extend(value.tables);
            }
        }
        Self::reading(text, tables.iter())
    }

    /// The lines of the text, indented by the depth of their parentheses.
    pub fn indented(&self) -> Vec<String> {
        let mut lines = Vec::new();
        let mut line = String::new();
        let mut depth = 0usize;
        for (character, is_outside) in self.characters() {
            if is_outside && character == '\n' {
                lines.push(std::mem::take(&mut line));
                continue;
            }
            if is_outside && character == ')' {
                depth = depth.saturating_sub(1);
            }
            if line.is_empty() {
                if character == ' ' {
                    continue;
                }
                line = "  ".repeat(depth);
            }
            line.push(character);
            if is_outside && character == '(' {
                depth += 1;
            }
        }
        lines.push(line);
        lines
    }
}

impl fmt::Display for Sql {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QualifiedName {
    pub schema: String,
    pub name: String,
}

impl QualifiedName {
    pub fn new(schema: &str, name: impl Into<String>) -> Self {
        Self { schema: schema.into(), name: name.into() }
    }

    /// An object in the extension's own schema.
    pub fn internal(name: impl Into<String>) -> Self {
        Self::new("freshet", name)
    }
}

impl fmt::Display for QualifiedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", Sql::name(&self.schema), Sql::name(&self.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_names() {
        let table = QualifiedName::new("a.b", "c\"; DROP TABLE d; --");
        assert_eq!(sql!("TABLE {table}", table).as_str(), r#"TABLE "a.b"."c""; DROP TABLE d; --""#);
    }

    #[test]
    fn parameters_are_filled_outside_quotes_only() {
        let filled = sql!("f($1, '$1 it''s $2', \"a$1\", $12)").fill(|index| sql!("c{index}", index));
        assert_eq!(filled.as_str(), "f(c0, '$1 it''s $2', \"a$1\", c11)");
    }

    #[test]
    fn sql_knows_the_tables_of_its_parts() {
        let [read, mentioned] = ["read", "mentioned"].map(QualifiedName::internal);
        let branch = sql!("TABLE {table}", table = Sql::table(&read));
        let label = Sql::literal(&mentioned.to_string());
        let query = sql!("SELECT {label} FROM ($1) AS rows", label).fill(|_| Sql::join([&branch, &branch], " UNION "));
        assert!(query.reads(&read));
        assert!(!query.reads(&mentioned));
    }

    #[test]
    fn indenting_leaves_literals_alone() {
        let lines = sql!("SELECT FROM (\nSELECT '(\nx'\n) AS t").indented();
        assert_eq!(lines, ["SELECT FROM (", "  SELECT '(\nx'", ") AS t"]);
    }
}
