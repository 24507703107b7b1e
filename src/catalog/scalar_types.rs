//! The scalar types that a type is made of, under its domains, arrays, ranges and fields.

use super::statements::query;
use crate::error::Result;
use crate::sql::Type;

pub struct ScalarType {
    /// The name in `pg_type`, without a schema.
    pub name: String,
    pub is_builtin: bool,
    pub is_enum: bool,
    /// Whether the values are inside an array, a range or a row.
    pub is_nested: bool,
    /// False under a collation in which different strings can be equal.
    pub is_deterministic: bool,
}

pub fn within(of: &Type) -> Result<Vec<ScalarType>> {
    const QUERY: &str = "
        WITH RECURSIVE parts(id, collation_id, is_nested) AS (
            SELECT oid, coalesce(to_regcollation($2)::oid, typcollation), false FROM pg_type WHERE oid = $1::regtype
            UNION
            SELECT part.id, part.collation_id, is_nested OR typtype <> 'd'
            FROM parts JOIN pg_type ON oid = parts.id, LATERAL (
                SELECT typbasetype, parts.collation_id WHERE typtype = 'd'
                UNION ALL SELECT typelem, parts.collation_id WHERE typtype = 'b' AND typlen = -1 AND typelem <> 0
                UNION ALL SELECT rngsubtype, rngcollation FROM pg_range WHERE parts.id IN (rngtypid, rngmultitypid)
                UNION ALL SELECT atttypid, attcollation FROM pg_attribute
                    WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped
            ) AS part(id, collation_id))
        SELECT typname::text AS name, typnamespace = 'pg_catalog'::regnamespace AS is_builtin, typtype = 'e' AS is_enum,
            is_nested, collisdeterministic IS NOT FALSE AS is_deterministic
        FROM parts JOIN pg_type ON pg_type.oid = id LEFT JOIN pg_collation ON pg_collation.oid = collation_id
        WHERE typtype IN ('b', 'e') AND NOT (typlen = -1 AND typelem <> 0) ORDER BY 1";
    let collation = of.collation.as_ref().map(ToString::to_string);
    query(QUERY, &[&of.name.to_string(), &collation], |row| {
        Ok(ScalarType {
            name: row.get("name")?,
            is_builtin: row.get("is_builtin")?,
            is_enum: row.get("is_enum")?,
            is_nested: row.get("is_nested")?,
            is_deterministic: row.get("is_deterministic")?,
        })
    })
}
