//! Surrogate keys, as `dbt_utils.generate_surrogate_key` makes them.
//!
//! That macro joins a key's parts with dashes and hashes the text. So `('east-2', '7')` and `('east', '2-7')` have the
//! same *usual* key. Each also has a *spare* key, which is its own.
//!
//! The first entity that a refresh meets claims the usual key in `freshet.key_claims`, and every other entity gets its
//! spare key. If `('east-2', '7')` comes first, `('east', '2-7')` has its spare key for good: also if it gets an
//! earlier event, and also after the first entity is erased. Values whose text can be split in only one way, such as
//! `('east', '7')`, need no claim, unless `key_part.rs` finds that their text does not identify them.

use super::key_part::{KeyPart, KeyedTable, Spellings};
use super::scale::Scale;
use crate::error::Result;
use crate::sql::{Sql, Type, sql};
use md5::{Digest, Md5};

const NULL: &[u8] = b"_dbt_utils_surrogate_key_null_";

/// `freshet.surrogate_key`. Each part is a value that has been cast to text.
pub fn surrogate_key(parts: &[Option<Vec<u8>>]) -> String {
    let parts: Vec<&[u8]> = parts.iter().map(|part| part.as_deref().unwrap_or(NULL)).collect();
    format!("{:x}", Md5::digest(parts.join(&b'-')))
}

/// Hashes a text without a dash, so the result is no usual key of several parts. Each part has a fixed length in that
/// text, so no other values have this key.
fn hash_of_hashes<'a>(values: impl Iterator<Item = &'a Sql>) -> Sql {
    let hashes = values.map(|value| sql!("freshet.surrogate_key({value})", value));
    sql!("freshet.surrogate_key({text})", text = Sql::join(hashes, " || "))
}

/// The parts that one surrogate key is made of.
struct KeyParts(Vec<KeyPart>);

impl KeyParts {
    fn usual(&self) -> Sql {
        sql!("freshet.surrogate_key({values})", values = Sql::list(self.0.iter().map(|part| &part.value)))
    }

    fn spare(&self) -> Sql {
        hash_of_hashes(self.0.iter().map(|part| &part.exact))
    }

    /// A name that is the same for all the ways to spell these strings, and that is no spare key of theirs.
    fn folded(&self) -> Sql {
        if self.0.iter().all(|part| part.folded.is_none()) {
            return sql!("''");
        }
        let values = self.0.iter().map(|part| part.folded.as_ref().unwrap_or(&part.exact));
        sql!("freshet.surrogate_key('folded', {hash})", hash = hash_of_hashes(values))
    }

    /// The key that these values have claimed in the table with this id.
    fn claimed(&self, id: i32) -> Sql {
        let usual = self.usual();
        sql!(
            "freshet.claim_key({id}, {usual}, {spare}, {folded})",
            id,
            usual,
            spare = self.spare(),
            folded = self.folded()
        )
    }

    /// A condition that holds for the values that must claim their key. `None` if the types rule that out.
    fn needs_claim(&self) -> Option<Sql> {
        let mut conditions: Vec<Sql> = self.0.iter().filter_map(|part| part.needs_claim.clone()).collect();
        conditions.extend(self.has_ambiguous_dash());
        if conditions.is_empty() { None } else { Some(Sql::join(conditions, " OR ")) }
    }

    fn key(&self, id: i32) -> Sql {
        let usual = self.usual();
        let Some(needs_claim) = self.needs_claim() else { return usual };
        sql!("CASE WHEN {needs_claim} THEN {claimed} ELSE {usual} END", needs_claim, claimed = self.claimed(id), usual)
    }

    /// A condition that holds wherever other values could have the same usual key. `None` if the types rule that out.
    fn has_ambiguous_dash(&self) -> Option<Sql> {
        let free_parts = self.0.iter().filter(|part| !part.has_fixed_form).count();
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
        let texts = self.0.iter().map(|part| sql!("CAST({value} AS text) COLLATE \"C\"", value = part.value));
        let text = Sql::join(texts, " || '-' || ");
        Some(sql!("({text}) LIKE {pattern}", text, pattern = Sql::literal(&pattern)))
    }
}

/// The SQL for the two surrogate keys of a version.
pub struct SurrogateKeys {
    /// The id of the table's definition.
    id: i32,
    entity: KeyParts,
    /// The entity's parts, and then the version's start.
    version: KeyParts,
    /// Whether a version has its usual key whenever its entity has, and so needs no claim of its own. That holds if
    /// dashes are the only danger and the start is a time, which cannot pass for part of an entity's key.
    version_follows_entity: bool,
}

impl SurrogateKeys {
    pub fn new(table: &KeyedTable, key: Vec<(Sql, &Type)>, start: (Sql, &Type), spellings: Spellings) -> Result<Self> {
        let mut entity = Vec::new();
        for (value, of) in key {
            entity.push(KeyPart::new(table, entity.len() as i32, value, of, spellings)?);
        }
        let (since, start_type) = start;
        let mut version = entity.clone();
        version.push(KeyPart::new(table, entity.len() as i32, since, start_type, Spellings::Ignored)?);
        let version_follows_entity =
            Scale::of(start_type).is_time() && version.iter().all(|part| part.needs_claim.is_none());
        Ok(Self { id: table.id, entity: KeyParts(entity), version: KeyParts(version), version_follows_entity })
    }

    /// Refuses a type that cannot be given sound keys. The names are those of the key's columns and then of the start.
    pub fn refuse_faults(&self, names: &[String]) -> Result<()> {
        for (part, name) in self.version.0.iter().zip(names) {
            part.refuse_fault(name)?;
        }
        Ok(())
    }

    /// The parts on whose claim a version's key depends.
    fn claimed_for_version(&self) -> &KeyParts {
        if self.version_follows_entity { &self.entity } else { &self.version }
    }

    pub fn need_claims(&self) -> bool {
        self.entity.needs_claim().is_some() || self.claimed_for_version().needs_claim().is_some()
    }

    pub fn durable_key(&self) -> Sql {
        self.entity.key(self.id)
    }

    pub fn version_key(&self) -> Sql {
        if !self.version_follows_entity {
            return self.version.key(self.id);
        }
        let usual = self.version.usual();
        let Some(needs_claim) = self.entity.needs_claim() else { return usual };
        sql!(
            "CASE WHEN CASE WHEN {needs_claim} THEN {claimed} <> {entitys_usual} COLLATE \"C\" END
             THEN {spare} ELSE {usual} END",
            needs_claim,
            claimed = self.entity.claimed(self.id),
            entitys_usual = self.entity.usual(),
            spare = self.version.spare(),
            usual
        )
    }

    /// A query that claims the usual keys which are stored in these columns of `rows`. 0.1.0 made no claims.
    pub fn claim_stored(&self, rows: &Sql, durable_sk: &Sql, version_sk: &Sql) -> Sql {
        let claim = |stored: &Sql, parts: &KeyParts, claimed: &KeyParts| {
            let usual = parts.usual();
            sql!(
                "count(CASE WHEN {stored} = {usual} COLLATE \"C\" THEN {key} END)",
                stored,
                usual,
                key = claimed.key(self.id)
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
