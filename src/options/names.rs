//! Column names as people type them in arrays.

use crate::error::{Error, Result};

/// Finds the column that a user means. An exact match comes first, as typed or without its SQL quotes. Without one,
/// case is ignored, provided that only one column matches then.
pub fn column(typed: &str, columns: &[String], relation: &str) -> Result<String> {
    let exact = columns.iter().find(|name| *name == typed);
    let quoted = columns.iter().find(|name| Some(*name) == unquoted(typed).as_ref());
    if let Some(name) = exact.or(quoted) {
        return Ok(name.clone());
    }
    let lowered = typed.trim().to_lowercase();
    let alike: Vec<&String> = columns.iter().filter(|name| name.to_lowercase() == lowered).collect();
    match alike[..] {
        [only] => Ok(only.clone()),
        _ => Err(Error::UnknownColumn { column: typed.into(), relation: relation.into(), valid: columns.join(", ") }),
    }
}

/// The name that the text stands for, if it is one identifier in double quotes.
pub fn unquoted(typed: &str) -> Option<String> {
    let inner = typed.trim().strip_prefix('"')?.strip_suffix('"')?;
    if inner.replace("\"\"", "").contains('"') {
        return None;
    }
    Some(inner.replace("\"\"", "\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(typed: &str) -> Result<String> {
        column(typed, &["id", "ID", "Größe"].map(String::from), "table t")
    }

    #[test]
    fn an_exact_match_comes_before_one_that_ignores_case() {
        assert_eq!(find("ID").unwrap(), "ID");
        assert_eq!(find("GRÖßE").unwrap(), "Größe");
    }

    #[test]
    fn a_quoted_name_keeps_its_case() {
        assert_eq!(find(r#""ID""#).unwrap(), "ID");
        assert!(find(r#""größe""#).is_err());
        assert_eq!(unquoted(r#""a""b""#).unwrap(), r#"a"b"#);
        assert_eq!(unquoted(r#""a" || "b""#), None);
    }

    #[test]
    fn a_name_that_fits_none_or_several_lists_the_columns() {
        for typed in ["size", "Id"] {
            assert_eq!(find(typed).unwrap_err().report().hint.unwrap(), "Its columns are: id, ID, Größe.");
        }
    }
}
