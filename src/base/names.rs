//! Column names as people type them in arrays.

use crate::base::error::{Error, Result};

/// The column of the relation that matches exactly, else the only one that does when case is ignored.
pub fn column(typed: &str, columns: &[String], relation: &str) -> Result<String> {
    let alike: Vec<&String> = columns.iter().filter(|name| name.to_lowercase() == typed.to_lowercase()).collect();
    match alike[..] {
        _ if alike.iter().any(|name| *name == typed) => Ok(typed.into()),
        [only] => Ok(only.clone()),
        _ => Err(Error::UnknownColumn { column: typed.into(), relation: relation.into(), valid: columns.join(", ") }),
    }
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
    fn a_name_that_fits_none_or_several_lists_the_columns() {
        for typed in ["size", "Id"] {
            assert_eq!(find(typed).unwrap_err().report().hint.unwrap(), "Its columns are: id, ID, Größe.");
        }
    }
}
