//! Surrogate keys, as `dbt_utils.generate_surrogate_key` makes them.
//!
//! That joins the parts with dashes, so `('east-2', '7')` and `('east', '2-7')` get one key. In a history or a
//! dimension the entity that comes first keeps this *usual* key, and any other gets a *spare* one.

use super::scale::Scale;
use crate::sql::{Sql, Type, sql};
use md5::{Digest, Md5};

const NULL: &[u8] = b"_dbt_utils_surrogate_key_null_";

/// Each part is a value cast to text.
pub fn surrogate_key(parts: &[Option<Vec<u8>>]) -> String {
    let parts: Vec<&[u8]> = parts.iter().map(|part| part.as_deref().unwrap_or(NULL)).collect();
    format!("{:x}", Md5::digest(parts.join(&b'-')))
}

pub fn usual(parts: &[Sql]) -> Sql {
    sql!("freshet.surrogate_key({parts})", parts = Sql::list(parts))
}

/// Hashes a text without a dash, so it is no usual key of several parts. Each part has a fixed length in that text.
pub fn spare(parts: &[Sql]) -> Sql {
    let hashes = parts.iter().map(|part| sql!("freshet.surrogate_key({part})", part));
    sql!("freshet.surrogate_key({text})", text = Sql::join(hashes, " || "))
}

/// The spare key where the condition holds, and else the usual one.
pub fn spare_if(condition: Option<&Sql>, parts: &[Sql]) -> Sql {
    let Some(condition) = condition else { return usual(parts) };
    sql!("CASE WHEN {condition} THEN {spare} ELSE {usual} END", condition, spare = spare(parts), usual = usual(parts))
}

/// A condition that holds wherever other values could have the same usual key. `None` if the types rule that out.
pub fn may_be_shared(parts: &[(Sql, &Type)]) -> Option<Sql> {
    let has_fixed_form = |of: &Type| {
        matches!(Scale::of(of), Scale::Time(_) | Scale::Number)
            || ["pg_catalog.uuid", "boolean"].contains(&of.name.as_str())
    };
    let pattern = match parts.iter().filter(|(_, of)| !has_fixed_form(of)).count() {
        _ if parts.len() == 1 => return None,
        0 => return None,
        // Only a minus sign can be taken for the end of the text before it.
        1 => "%--%".to_string(),
        // One dash more than those between the parts.
        _ => "%-".repeat(parts.len()) + "%",
    };
    let texts = parts.iter().map(|(part, _)| sql!("CAST({part} AS text) COLLATE \"C\"", part));
    Some(sql!("({text}) LIKE {pattern}", text = Sql::join(texts, " || '-' || "), pattern = Sql::literal(&pattern)))
}
