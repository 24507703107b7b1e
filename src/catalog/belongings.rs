//! What PostgreSQL drops together with a column, as the statements that make it again on a column of the same name.
//!
//! Example: `amount` has a comment and is in the index `by_amount`. Its belongings are `COMMENT ON COLUMN ...` and
//! `CREATE INDEX by_amount ...`.

use super::statements::query;
use crate::error::Result;
use crate::pg::backend::identity::Role;
use crate::pg::backend::spi::Row;
use crate::pg::relation::Relation;
use crate::sql::Sql;

#[derive(Clone)]
pub struct Belonging {
    pub description: String,
    /// `None` for what cannot be made again.
    pub statements: Option<Sql>,
    /// Who has to run the statements.
    pub role: Role,
    /// The columns whose values it checks or holds.
    pub reads: Vec<String>,
}

/// A grant comes after the owner's, which may have given its grantor the grant option. A label is copied, because its
/// provider may not be loaded. From PostgreSQL 18 on, `NOT NULL` is one of the [`DEPENDENTS`].
const PROPERTIES: &str = "
    SELECT format('the %s of column %I', what, attname) AS description, statements, role::bigint,
        CASE what WHEN 'NOT NULL' THEN ARRAY[attname::text] ELSE '{}' END AS reads
    FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid JOIN pg_type ON pg_type.oid = atttypid,
        format('ALTER TABLE %s ALTER %I ', $1, attname) AS altering,
        LATERAL (
            SELECT what, statements, relowner AS role, 0 AS place FROM (VALUES
                ('comment', format('COMMENT ON COLUMN %s.%I IS ', $1, attname)
                    || quote_literal(col_description(attrelid, attnum))),
                ('default', (SELECT altering || 'SET DEFAULT ' || pg_get_expr(adbin, adrelid)
                    FROM pg_attrdef WHERE (adrelid, adnum) = (attrelid, attnum))),
                ('statistics target', altering || 'SET STATISTICS ' || nullif(attstattarget, -1)),
                ('options', (SELECT altering || 'SET (' || string_agg(format('%I = %L', name, value), ', ') || ')'
                    FROM pg_options_to_table(attoptions) AS option (name, value))),
                ('storage', altering || 'SET STORAGE ' || CASE nullif(attstorage, typstorage)
                    WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END),
                ('compression', altering || 'SET COMPRESSION '
                    || CASE attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END),
                ('NOT NULL', (SELECT altering || 'SET NOT NULL' WHERE attnotnull AND NOT EXISTS (
                    SELECT FROM pg_constraint WHERE (conrelid, contype, conkey) = (attrelid, 'n', ARRAY[attnum]))))
            ) AS settings (what, statements)
            UNION ALL
            SELECT format('grant of %s to %s', privilege_type, receiver),
                format('GRANT %s (%I) ON %s TO %s', privilege_type, attname, $1, receiver)
                    || CASE WHEN is_grantable THEN ' WITH GRANT OPTION' ELSE '' END,
                grantor, CASE grantor WHEN relowner THEN 0 ELSE ordinality END
            FROM aclexplode(attacl) WITH ORDINALITY,
                coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC') AS receiver
            UNION ALL
            SELECT 'security label',
                format('INSERT INTO pg_seclabel SELECT attrelid, %s, attnum, %L, %L FROM pg_attribute
                        WHERE attrelid = %s AND attname = %L', classoid, provider, label, objoid, attname),
                (SELECT extowner FROM pg_extension WHERE extname = 'freshet'), 0
            FROM pg_seclabel WHERE (objoid, classoid, objsubid) = (attrelid, pg_class.tableoid, attnum)
        ) AS properties
    WHERE attrelid = $1 AND attname = ANY ($2) AND statements IS NOT NULL
    ORDER BY place";

/// Indexes, constraints, statistics objects and sequences. An index of a constraint counts as that constraint.
/// freshet's own indexes are left out, because a refresh builds those that it needs.
const DEPENDENTS: &str = "
    WITH dependents AS (
        SELECT coalesce(holder.tableoid, classid) AS class, coalesce(holder.oid, objid) AS object,
            array_agg(attname::text) AS reads
        FROM pg_depend JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
        LEFT JOIN pg_constraint holder ON classid = 'pg_class'::regclass
            AND (conrelid, conindid) = (attrelid, objid) AND contype IN ('p', 'u', 'x')
        WHERE refclassid = 'pg_class'::regclass AND refobjid = $1 AND deptype IN ('a', 'i')
            AND classid <> 'pg_attrdef'::regclass
        GROUP BY 1, 2)
    SELECT pg_describe_object(class, object, 0)
            || CASE WHEN indisreplident THEN ' (the replica identity)' ELSE '' END AS description,
        creation || concat(
            (SELECT '; ALTER INDEX ' || index_name || ' SET (' || string_agg(format('%I = %L', name, value), ', ') || ')'
             FROM pg_options_to_table(index.reloptions) AS option (name, value)),
            (SELECT format('; ALTER INDEX %s SET TABLESPACE %I', index_name, spcname)
             FROM pg_tablespace WHERE oid = index.reltablespace),
            (SELECT string_agg(format('; ALTER INDEX %s ALTER %s SET STATISTICS %s', index_name, attnum, attstattarget), '')
             FROM pg_attribute WHERE attrelid = indexrelid AND attstattarget >= 0),
            CASE WHEN indisclustered THEN format('; ALTER TABLE %s CLUSTER ON %I', $1, index.relname) END,
            CASE WHEN indisreplident THEN
                format('; ALTER TABLE %s REPLICA IDENTITY USING INDEX %I', $1, index.relname) END,
            '; ALTER STATISTICS ' || statistics_name || ' SET STATISTICS ' || nullif(stxstattarget, -1),
            '; COMMENT ON INDEX ' || index_name || ' IS ' || quote_literal(obj_description(indexrelid, 'pg_class')),
            '; COMMENT ON CONSTRAINT ' || quote_ident(conname) || ' ON ' || $1::text || ' IS '
                || quote_literal(obj_description(object, 'pg_constraint')),
            '; COMMENT ON STATISTICS ' || statistics_name || ' IS '
                || quote_literal(obj_description(object, 'pg_statistic_ext'))) AS statements,
        (SELECT relowner::bigint FROM pg_class WHERE oid = $1) AS role, reads
    FROM dependents
    LEFT JOIN pg_constraint rule ON (rule.tableoid, rule.oid) = (class, object)
    LEFT JOIN pg_statistic_ext statistics ON (statistics.tableoid, statistics.oid) = (class, object)
    LEFT JOIN pg_index ON indexrelid = CASE
        WHEN class = 'pg_class'::regclass THEN object WHEN contype IN ('p', 'u', 'x') THEN conindid END
    LEFT JOIN pg_class index ON index.oid = indexrelid,
    LATERAL (SELECT indexrelid::regclass::text, stxnamespace::regnamespace::text || '.' || quote_ident(stxname), CASE
        WHEN conname IS NOT NULL THEN
            format('ALTER TABLE %s ADD CONSTRAINT %I %s', $1, conname, pg_get_constraintdef(object))
        WHEN stxname IS NOT NULL THEN pg_get_statisticsobjdef(object)
        ELSE pg_get_indexdef(indexrelid) END) AS texts (index_name, statistics_name, creation)
    WHERE reads && $2 AND coalesce(conparentid, 0) = 0 AND coalesce(index.relname, '') !~ '^freshet_[0-9]+_'
    ORDER BY contype IS DISTINCT FROM 'n', contype IS NOT DISTINCT FROM 'f', object";

/// The belongings of these columns, in an order in which they can be made.
pub fn of_columns(table: Relation, names: &Vec<String>) -> Result<Vec<Belonging>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let mut belongings = query(PROPERTIES, &[&table, names], read)?;
    belongings.extend(query(DEPENDENTS, &[&table, names], read)?);
    Ok(belongings)
}

fn read(row: &Row) -> Result<Belonging> {
    Ok(Belonging {
        description: row.get("description")?,
        statements: row.get::<Option<String>>("statements")?.map(Sql::trusted),
        role: Role((row.get::<i64>("role")? as u32).into()),
        reads: row.get("reads")?,
    })
}
