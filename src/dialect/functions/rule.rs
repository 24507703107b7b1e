//! One row of the table of functions: a signature, and the expression that such a call becomes.
//!
//! ```text
//! rule("nvl2(any, any, any)", "CASE WHEN $1 IS NOT NULL THEN $2 ELSE $3 END")
//! ```
//!
//! | In an expression | Stands for |
//! |---|---|
//! | `$1` | An argument. One that stands twice is computed twice, and is refused if it is volatile. |
//! | `$*` | The arguments for a last parameter with `...`, with commas between them. |
//! | `{part}` | The date part's full name, such as `month` for `mm`. |
//! | `f(...) OVER call` | An aggregate that gets the call's own `DISTINCT`, order, `FILTER` and window, if it has them. |
//! | `f(...) OVER (call ROWS ...)` | The same, with a frame for a window that has none. |
//!
//! An expression has no subquery. A function in it is PostgreSQL's own, unless it names its schema.

use super::date_parts;
use super::signature::{Argument, Signature};

pub struct Rule {
    pub signature: Signature,
    expression: &'static str,
    pub precedence: Precedence,
}

/// When a rule applies although PostgreSQL has a function or an operator for the call. A user's own always wins.
#[derive(Clone, Copy, PartialEq)]
pub enum Precedence {
    Never,
    /// Both systems accept the call, and read it differently.
    WithSnowflakesMeaning,
}

/// What a call becomes.
pub struct Rewrite {
    pub expression: String,
    /// For each argument that is a literal without a type, the type that it is to get.
    pub literal_types: Vec<Option<&'static str>>,
}

pub const fn rule(signature: &'static str, expression: &'static str) -> Rule {
    Rule { signature: Signature(signature), expression, precedence: Precedence::Never }
}

/// A rule for a call that PostgreSQL accepts too.
pub const fn overriding(signature: &'static str, expression: &'static str) -> Rule {
    Rule { precedence: Precedence::WithSnowflakesMeaning, ..rule(signature, expression) }
}

impl Rule {
    /// Whether a call may have `DISTINCT`, an order, `FILTER` or `OVER`.
    pub fn is_aggregate(&self) -> bool {
        self.expression.contains("OVER call") || self.expression.contains("OVER (call")
    }

    /// `None` if the arguments do not fit.
    pub fn rewrite(&self, arguments: &[Argument]) -> Option<Rewrite> {
        let literal_types = self.signature.fit(arguments)?;
        let first_repeated = self.signature.parameters().count();
        let repeated: Vec<String> = (first_repeated..=arguments.len()).map(|number| format!("${number}")).collect();
        let mut expression = self.expression.replace("$*", &repeated.join(", "));
        if let Some(position) = self.signature.date_part_position() {
            expression = expression.replace("{part}", date_parts::full_name(arguments[position].word.as_deref()?)?);
        }
        Some(Rewrite { expression, literal_types })
    }
}

#[cfg(test)]
mod tests {
    use super::super::signature::Kind;
    use super::*;

    #[test]
    fn an_expression_gets_the_date_part_and_the_repeated_arguments() {
        let part = Argument { kind: Kind::Other, word: Some("MM".into()) };
        let number = Argument { kind: Kind::Integer, word: None };
        let rewrite = rule("f(part, any...)", "g('{part}', $*)").rewrite(&[part, number.clone(), number]);
        assert_eq!(rewrite.unwrap().expression, "g('month', $2, $3)");
    }
}
