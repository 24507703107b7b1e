//! The calls that a rule is for, as in `dateadd|timeadd(part:day|week, number, timestamp|timestamptz)`.
//!
//! | A parameter | Takes |
//! |---|---|
//! | `any` | anything |
//! | `integer`, `text`, `date` and the others in [`KINDS`] | A value of that kind. A literal without a type gets that of the first choice. |
//! | `part` | a date part, with or without quotes |
//! | `part:day\|week` | one of those date parts |
//! | `any...` | one or more arguments |
//!
//! An operator has its symbol as its name.

use super::date_parts;

/// The types, as far as rules tell them apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A literal in quotes, or NULL.
    Untyped,
    Boolean,
    Integer,
    Numeric,
    Float,
    Text,
    Date,
    Time,
    Timestamp,
    Timestamptz,
    Json,
    Other,
}

/// The name of each kind of parameter, the kinds that it takes, and the type that it gives a literal.
const KINDS: &[(&str, &[Kind], &str)] = &[
    ("boolean", &[Kind::Boolean], "boolean"),
    ("integer", &[Kind::Integer], "integer"),
    ("numeric", &[Kind::Numeric], "numeric"),
    ("float", &[Kind::Float], "double precision"),
    ("number", &[Kind::Integer, Kind::Numeric, Kind::Float], "numeric"),
    ("text", &[Kind::Text], "text"),
    ("date", &[Kind::Date], "date"),
    ("time", &[Kind::Time], "time"),
    ("timestamp", &[Kind::Timestamp], "timestamp"),
    ("timestamptz", &[Kind::Timestamptz], "timestamptz"),
    ("json", &[Kind::Json], "jsonb"),
];

#[derive(Clone)]
pub struct Argument {
    pub kind: Kind,
    /// The text of a literal in quotes, or the name if the argument is a bare one.
    pub word: Option<String>,
}

pub struct Signature(pub(super) &'static str);

impl Signature {
    fn halves(&self) -> (&'static str, &'static str) {
        let (names, parameters) = self.0.split_once('(').expect("a signature has parentheses");
        (names, parameters.trim_end_matches(')'))
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'static str> {
        self.halves().0.split('|')
    }

    pub(super) fn parameters(&self) -> impl Iterator<Item = &'static str> {
        self.halves().1.split_terminator(", ")
    }

    /// The parameters, as a message shows them.
    pub fn shown(&self) -> &'static str {
        self.halves().1
    }

    pub fn date_part_position(&self) -> Option<usize> {
        self.parameters().position(|parameter| parameter.starts_with("part"))
    }

    /// If the arguments fit, gives the type for each that is a literal without one.
    pub(super) fn fit(&self, arguments: &[Argument]) -> Option<Vec<Option<&'static str>>> {
        let mut parameters: Vec<&str> = self.parameters().collect();
        if let Some(repeated) = parameters.last().and_then(|last| last.strip_suffix("...")) {
            let count = parameters.len().max(arguments.len());
            parameters.pop();
            parameters.resize(count, repeated);
        }
        if parameters.len() != arguments.len() {
            return None;
        }
        parameters.into_iter().zip(arguments).map(|(parameter, argument)| fit_one(parameter, argument)).collect()
    }
}

fn fit_one(parameter: &str, argument: &Argument) -> Option<Option<&'static str>> {
    if parameter == "any" {
        return Some(None);
    }
    if let Some(choices) = parameter.strip_prefix("part") {
        let part = date_parts::full_name(argument.word.as_deref()?)?;
        let is_among_choices = choices.is_empty() || choices[1..].split('|').any(|choice| choice == part);
        return is_among_choices.then_some(None);
    }
    for choice in parameter.split('|') {
        let (_, kinds, type_name) = KINDS.iter().find(|(name, ..)| *name == choice).expect("a parameter has a kind");
        if argument.kind == Kind::Untyped {
            return Some(Some(type_name));
        }
        if kinds.contains(&argument.kind) {
            return Some(None);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fit(signature: &'static str, kinds: &[Kind]) -> Option<Vec<Option<&'static str>>> {
        let arguments: Vec<Argument> = kinds.iter().map(|&kind| Argument { kind, word: None }).collect();
        Signature(signature).fit(&arguments)
    }

    #[test]
    fn a_literal_gets_the_type_of_the_first_choice() {
        assert_eq!(fit("f(date|text, any)", &[Kind::Untyped; 2]), Some(vec![Some("date"), None]));
        assert_eq!(fit("f(date|text)", &[Kind::Text]), Some(vec![None]));
        assert_eq!(fit("f(date|text)", &[Kind::Json]), None);
    }

    #[test]
    fn a_repeated_parameter_takes_at_least_one_argument() {
        let counts = [0, 1, 2, 3].map(|count| fit("f(text, text...)", &vec![Kind::Text; count]).is_some());
        assert_eq!(counts, [false, false, true, true]);
        assert!(fit("f()", &[]).is_some());
    }
}
