//! SQL text. It is built only from text in the source code, quoted names, literals and other SQL, so
//! nothing that a user names or types can become syntax.

use std::fmt;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sql(String);

/// What [`sql!`] accepts between braces. Strings are left out on purpose.
pub trait Fragment: fmt::Display {}

impl Fragment for Sql {}
impl Fragment for QualifiedName {}
impl Fragment for i32 {}
impl Fragment for i64 {}
impl Fragment for usize {}
impl<T: Fragment> Fragment for &T {}

/// `format!` for SQL: `sql!("SELECT {list} FROM {table}", list, table = name)`.
macro_rules! sql {
    (@value $name:ident) => { $name };
    (@value $name:ident $value:expr) => { $value };
    ($text:literal $(, $name:ident $(= $value:expr)?)* $(,)?) => {
        // `concat!` keeps `format!` from capturing variables that are not fragments.
        $crate::sql::Sql::trusted(format!(
            concat!($text) $(, $name = $crate::sql::fragment(&sql!(@value $name $($value)?)))*
        ))
    };
}
pub(crate) use sql;

pub fn fragment<T: Fragment>(value: &T) -> &T {
    value
}

impl Sql {
    /// For [`sql!`], and for text that PostgreSQL itself wrote.
    pub fn trusted(text: String) -> Self {
        Self(text)
    }

    pub fn name(name: &str) -> Self {
        Self(format!("\"{}\"", name.replace('"', "\"\"")))
    }

    /// It reads the same whatever `standard_conforming_strings` is.
    pub fn literal(text: &str) -> Self {
        let prefix = if text.contains('\\') { "E" } else { "" };
        Self(format!("{prefix}'{}'", text.replace('\\', "\\\\").replace('\'', "''")))
    }

    pub fn list<T: Fragment>(items: impl IntoIterator<Item = T>) -> Self {
        Self::join(items, ", ")
    }

    pub fn join<T: Fragment>(items: impl IntoIterator<Item = T>, separator: &'static str) -> Self {
        Self(items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator))
    }

    /// The conjunction, which is `true` for no conditions.
    pub fn all<T: Fragment>(conditions: impl IntoIterator<Item = T>) -> Self {
        Self::join(conditions, " AND ").or(sql!("true"))
    }

    /// `other` in place of empty text.
    pub fn or(self, other: Self) -> Self {
        if self.0.is_empty() { other } else { self }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Each character, with whether it stands outside quoted names and literals.
    fn characters(&self) -> impl Iterator<Item = (char, bool)> {
        let mut quote = None;
        self.0.chars().map(move |c| {
            let outside = quote.is_none();
            match quote {
                None if c == '\'' || c == '"' => quote = Some(c),
                Some(open) if open == c => quote = None,
                _ => {}
            }
            (c, outside)
        })
    }

    /// Replaces each parameter `$n` with `value(n - 1)`.
    pub fn fill(&self, mut value: impl FnMut(usize) -> Sql) -> Self {
        let mut text = String::with_capacity(self.0.len());
        let mut characters = self.characters().peekable();
        while let Some((c, outside)) = characters.next() {
            let mut number = 0;
            while let Some((digit, _)) = characters.next_if(|(next, _)| c == '$' && outside && next.is_ascii_digit()) {
                number = number * 10 + (digit as usize - '0' as usize);
            }
            match number {
                0 => text.push(c),
                _ => text.push_str(value(number - 1).as_str()),
            }
        }
        Self(text)
    }

    /// The lines of the text, indented by the depth of their parentheses.
    pub fn indented(&self) -> Vec<String> {
        let mut lines = vec![String::new()];
        let mut depth = 0usize;
        for (c, outside) in self.characters() {
            depth -= usize::from(outside && c == ')' && depth > 0);
            match lines.last_mut() {
                _ if outside && c == '\n' => lines.push(String::new()),
                Some(line) if line.is_empty() && c == ' ' => {}
                Some(line) if line.is_empty() => *line = format!("{}{c}", "  ".repeat(depth)),
                Some(line) => line.push(c),
                None => {}
            }
            depth += usize::from(outside && c == '(');
        }
        lines
    }
}

impl fmt::Display for Sql {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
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
    fn indenting_leaves_literals_alone() {
        let lines = sql!("SELECT FROM (\nSELECT '(\nx'\n) AS t").indented();
        assert_eq!(lines, ["SELECT FROM (", "  SELECT '(\nx'", ") AS t"]);
    }
}
