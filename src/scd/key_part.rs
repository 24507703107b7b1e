//! One column of what a surrogate key is made of, and how far its text can be trusted.
//!
//! A surrogate key is a hash of text, but an entity is a class of equal values. For integers, dates and most strings
//! the two agree. Other types need more:
//!
//! | Fault of the text | Example | Remedy |
//! |---|---|---|
//! | Equal values print differently. | `1.0` and `1.00` | The entity claims its key under one form for both. |
//! | Different values print alike. | floats that are rounded | The entity claims its key under its exact value. |
//! | The text changes. | a renamed enum label | The key is made of the value's first label. |
//!
//! A type that has such a fault and no remedy is refused.

use super::scale::Scale;
use crate::catalog::scalar_types::{self, ScalarType};
use crate::error::{Error, Result};
use crate::sql::{Sql, Type, sql};

/// The zeros at the end of a fraction, with the digits to keep as the first group.
const TRAILING_ZEROS: &str = r"(\.\d*[1-9])0*|\.0+";
const JSON_STRING: &str = r#"("(?:[^"\\]|\\.)*")"#;

/// The history or the dimension that gives the keys.
pub struct KeyedTable<'a> {
    /// The id of the table's definition.
    pub id: i32,
    /// The settings under which values are printed.
    pub settings: &'a [String],
}

impl KeyedTable<'_> {
    fn setting(&self, name: &str) -> &str {
        let value = self.settings.iter().find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        value.unwrap_or_default()
    }

    /// The `DateStyle`, unless it is ISO. The other styles print a zone's abbreviation in place of its offset.
    pub fn local_date_style(&self) -> Option<&str> {
        let style = self.setting("DateStyle");
        if style.starts_with("ISO") { None } else { Some(style) }
    }

    fn rounds_floats(&self) -> bool {
        self.setting("extra_float_digits").parse().is_ok_and(|digits: i32| digits <= 0)
    }
}

/// Whether equal values that print differently have to be brought to one form.
#[derive(Clone, Copy, PartialEq)]
pub enum Spellings {
    /// A dimension computes each version's keys from that version's own event.
    Merged,
    /// A history copies an entity's key from its first version, and a version has only one start.
    Ignored,
}

#[derive(Clone)]
pub struct KeyPart {
    /// What the usual key is made of.
    pub value: Sql,
    /// What the spare key is made of. Values that are not equal never print alike in this form.
    pub exact: Sql,
    /// A form that equal strings share. It depends on the locale's library, so it is no substitute for `exact`.
    pub folded: Option<Sql>,
    /// A condition that holds for each value whose text does not identify it.
    pub needs_claim: Option<Sql>,
    /// Whether it is plain where the text of a value begins and ends.
    pub has_fixed_form: bool,
    /// Why the type cannot be given sound keys.
    fault: Option<String>,
}

impl KeyPart {
    /// `position` counts the columns of the key, and then the version's start.
    pub fn new(table: &KeyedTable, position: i32, value: Sql, of: &Type, spellings: Spellings) -> Result<Self> {
        let has_fixed_form = matches!(Scale::of(of), Scale::Time(_) | Scale::Number)
            || ["pg_catalog.uuid", "boolean"].contains(&of.name.as_str());
        let mut part =
            Self { exact: value.clone(), value, folded: None, needs_claim: None, has_fixed_form, fault: None };
        if is_ordinary(table, of) {
            return Ok(part);
        }
        let merges = spellings == Spellings::Merged && !of.equal_is_identical;
        let scalars = scalar_types::within(of)?;
        let is_remedied = match &scalars[..] {
            [scalar] if scalar.is_enum && !scalar.is_nested => {
                let value = &part.value;
                part.value = sql!(
                    "freshet.first_label({id}, {position}, CAST({value} AS text))",
                    id = table.id,
                    position,
                    value
                );
                part.exact = part.value.clone();
                true
            }
            [scalar] if !scalar.is_nested || scalar.name == "numeric" => part.remedy(table, of, scalar, merges),
            _ => false,
        };
        if !is_remedied {
            part.fault = scalars.iter().find_map(|scalar| fault(table, scalar, merges));
        }
        Ok(part)
    }

    /// Tells whether the type needs a remedy and has one.
    fn remedy(&mut self, table: &KeyedTable, of: &Type, scalar: &ScalarType, merges: bool) -> bool {
        let value = &self.value;
        let text = sql!("CAST({value} AS text)", value);
        let mut needs_claim = sql!("true");
        match scalar.name.as_str() {
            "float4" | "float8" if merges || table.rounds_floats() => {
                // Adding zero turns -0 into 0. NaN has many bit patterns.
                self.exact = sql!("encode(float8send(nullif(CAST({value} AS float8) + 0, 'NaN')), 'hex')", value);
            }
            "timestamptz" if table.local_date_style().is_some() => {
                self.exact = sql!("encode(timestamptz_send({value}), 'hex')", value);
                // A local time comes twice only where the zone's offset changes.
                needs_claim = sql!(
                    "date_part('timezone', {value} - interval '25 hours')
                         <> date_part('timezone', {value} + interval '25 hours')",
                    value
                );
            }
            _ if !merges => return false,
            "interval" => self.exact = sql!("encode(interval_send(justify_interval({value})), 'hex')", value),
            "numeric" => self.exact = replaced(&text, TRAILING_ZEROS, r"\1"),
            "jsonb" => self.exact = replaced(&text, &format!("{JSON_STRING}|{TRAILING_ZEROS}"), r"\1\2"),
            "citext" => self.folded = Some(sql!("lower({text} COLLATE \"default\")", text)),
            "text" | "varchar" | "bpchar" | "name" if !scalar.is_deterministic => {
                self.folded = Some(sql!("hashtextextended({text}, 0) || ' ' || hashtextextended({text}, 1)", text));
            }
            _ => return false,
        }
        if self.folded.is_some() {
            // Which spellings are one entity depends on the equality, so their claims must not hold under another.
            let equality = of.collation.as_ref().map_or(scalar.name.as_str(), Sql::as_str);
            self.exact = sql!("{prefix} || {text}", prefix = Sql::literal(&format!("{equality} ")), text);
        }
        self.needs_claim = Some(needs_claim);
        true
    }

    /// Whether the SQL that was written for this part also tells apart the entities of the other.
    pub fn serves(&self, other: &Self) -> bool {
        let has_no_claims = self.needs_claim.is_none() && other.needs_claim.is_none();
        other.fault.is_none() && (has_no_claims || self.exact == other.exact)
    }

    pub fn refuse_fault(&self, column: &str) -> Result<()> {
        match &self.fault {
            Some(why) => Err(Error::NoSurrogateKey { column: column.into(), why: why.clone() }),
            None => Ok(()),
        }
    }
}

/// Whether the type is known to be sound without a look at the catalog. An enum is never built in.
fn is_ordinary(table: &KeyedTable, of: &Type) -> bool {
    let name = of.name.as_str();
    let is_builtin = name.starts_with("pg_catalog.") || !name.contains('.');
    is_builtin && of.equal_is_identical && (!Scale::of(of).is_time() || table.local_date_style().is_none())
}

fn replaced(text: &Sql, pattern: &str, with: &str) -> Sql {
    let pattern = Sql::literal(pattern);
    sql!("regexp_replace({text}, {pattern}, {with}, 'g')", text, pattern, with = Sql::literal(with))
}

/// What is wrong with the text of a type that has no remedy.
fn fault(table: &KeyedTable, scalar: &ScalarType, merges: bool) -> Option<String> {
    let name = scalar.name.as_str();
    let is_float = matches!(name, "float4" | "float8");
    let has_spellings = is_float
        || matches!(name, "numeric" | "interval" | "jsonb" | "tsquery")
        || (name == "bpchar" && scalar.is_nested)
        || !scalar.is_deterministic
        || !scalar.is_builtin;
    if scalar.is_enum || (scalar.is_builtin && name.starts_with("reg")) {
        Some(format!("a rename changes how its values of type {name} print"))
    } else if is_float && table.rounds_floats() {
        Some("different values print alike while extra_float_digits is below 1".into())
    } else if name == "timestamptz" && table.local_date_style().is_some() {
        Some("different values print alike while DateStyle is not ISO".into())
    } else if merges && has_spellings {
        Some(format!("equal values of type {name} may print differently"))
    } else {
        None
    }
}
