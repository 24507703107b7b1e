//! Surrogate keys, as `dbt_utils.generate_surrogate_key` makes them.
//!
//! That macro joins a key's parts with dashes and hashes the text. So `('east-2', '7')` and `('east', '2-7')` have the
//! same *usual* key. Each also has a *spare* key, which is its own.
//!
//! The first entity that a refresh meets claims the usual key in `freshet.key_claims`, and every other entity gets its
//! spare key. If `('east-2', '7')` comes first, `('east', '2-7')` has its spare key for good: also if it gets an
//! earlier event, and also after the first entity is erased. Values whose text can be split in only one way, such as
//! `('east', '7')`, need no claim.

use super::scale::Scale;
use crate::sql::{Sql, Type, sql};
use md5::{Digest, Md5};

const NULL: &[u8] = b"_dbt_utils_surrogate_key_null_";

/// `freshet.surrogate_key`. Each part is a value that has been cast to text.
pub fn surrogate_key(parts: &[Option<Vec<u8>>]) -> String {
    let parts: Vec<&[u8]> = parts.iter().map(|part| part.as_deref().unwrap_or(NULL)).collect();
    format!("{:x}", Md5::digest(parts.join(&b'-')))
}

fn usual(parts: &[Sql]) -> Sql {
    sql!("freshet.surrogate_key({parts})", parts = Sql::list(parts))
}

/// Hashes a text without a dash, so the result is no usual key of several parts. Each part has a fixed length in that
/// text, so no other values have this key.
fn spare(parts: &[Sql]) -> Sql {
    let hashes = parts.iter().map(|part| sql!("freshet.surrogate_key({part})", part));
    sql!("freshet.surrogate_key({text})", text = Sql::join(hashes, " || "))
}

/// Expressions whose values a surrogate key is made of, each with its type.
struct KeyParts<'a>(Vec<(Sql, &'a Type)>);

impl KeyParts<'_> {
    fn values(&self) -> Vec<Sql> {
        self.0.iter().map(|(value, _)| value.clone()).collect()
    }

    fn may_be_shared(&self) -> bool {
        self.has_ambiguous_dash().is_some()
    }

    /// A condition that holds if other values have claimed the usual key in the table with this id.
    fn is_taken(&self, id: i32) -> Option<Sql> {
        let values = self.values();
        Some(sql!(
            "CASE WHEN {is_ambiguous} THEN NOT freshet.claim_key({id}, {usual}, {spare}) END",
            is_ambiguous = self.has_ambiguous_dash()?,
            id,
            usual = usual(&values),
            spare = spare(&values)
        ))
    }

    /// A condition that holds wherever other values could have the same usual key. `None` if the types rule that out.
    fn has_ambiguous_dash(&self) -> Option<Sql> {
        let free_parts = self.0.iter().filter(|(_, of)| !has_fixed_form(of)).count();
        if self.0.len() == 1 || free_parts == 0 {
            return None;
        }
        let pattern = if free_parts == 1 {
            // Only a minus sign can be taken for the end of the text before it.
            "%--%".to_string()
        } else {
            // The text has one dash more than those between the parts.
            "%-".repeat(self.0.len()) + "%"
        };
        let texts = self.0.iter().map(|(value, _)| sql!("CAST({value} AS text) COLLATE \"C\"", value));
        let text = Sql::join(texts, " || '-' || ");
        Some(sql!("({text}) LIKE {pattern}", text, pattern = Sql::literal(&pattern)))
    }
}

/// Whether it is plain where the text of such a value begins and ends.
fn has_fixed_form(of: &Type) -> bool {
    matches!(Scale::of(of), Scale::Time(_) | Scale::Number)
        || ["pg_catalog.uuid", "boolean"].contains(&of.name.as_str())
}

/// The SQL for the two surrogate keys of a version.
pub struct SurrogateKeys<'a> {
    /// The id of the table's definition.
    id: i32,
    entity: KeyParts<'a>,
    /// The entity's parts, and then the version's start.
    version: KeyParts<'a>,
    starts_at_time: bool,
}

impl<'a> SurrogateKeys<'a> {
    pub fn new(id: i32, entity: Vec<(Sql, &'a Type)>, start: (Sql, &'a Type)) -> Self {
        let starts_at_time = Scale::of(start.1).is_time();
        let mut version = entity.clone();
        version.push(start);
        Self { id, entity: KeyParts(entity), version: KeyParts(version), starts_at_time }
    }

    /// The parts on which it depends whether a version has its usual key. A time cannot pass for part of an entity's
    /// key, so a version that starts at a time has its usual key whenever its entity has.
    fn claimed_for_version(&self) -> &KeyParts<'a> {
        if self.starts_at_time { &self.entity } else { &self.version }
    }

    /// Whether the types let two entities or two versions have one usual key.
    pub fn need_claims(&self) -> bool {
        self.entity.may_be_shared() || self.claimed_for_version().may_be_shared()
    }

    pub fn durable_key(&self) -> Sql {
        spare_if(self.entity.is_taken(self.id), &self.entity.values())
    }

    pub fn version_key(&self) -> Sql {
        spare_if(self.claimed_for_version().is_taken(self.id), &self.version.values())
    }

    /// A query that claims the usual keys which are stored in these columns of `rows`. 0.1.0 made no claims.
    pub fn claim_stored(&self, rows: &Sql, durable_sk: &Sql, version_sk: &Sql) -> Sql {
        let claim = |stored: &Sql, parts: &KeyParts, claimed: &KeyParts| {
            let is_taken = claimed.is_taken(self.id).unwrap_or(sql!("false"));
            sql!(
                "count(CASE WHEN {stored} = {usual} THEN {is_taken} END)",
                stored,
                usual = usual(&parts.values()),
                is_taken
            )
        };
        sql!(
            "SELECT {entities} AS entities, {versions} AS versions FROM {rows}",
            entities = claim(durable_sk, &self.entity, &self.entity),
            versions = claim(version_sk, &self.version, self.claimed_for_version()),
            rows
        )
    }
}

/// The spare key where the condition holds, and else the usual one.
fn spare_if(condition: Option<Sql>, parts: &[Sql]) -> Sql {
    let Some(condition) = condition else { return usual(parts) };
    sql!("CASE WHEN {condition} THEN {spare} ELSE {usual} END", condition, spare = spare(parts), usual = usual(parts))
}
