//! `pg_read_all_data` may read logs, stores and hidden tables, as a dump needs to. So they have row security, with no
//! policy, for as long as a table whose rows they hold has it. Their owners are exempt.

use super::citus;
use super::statements::{execute, query};
use crate::error::Result;
use crate::pg::relation::Relation;
use crate::sql::sql;

/// Turns row security on or off for the table's logs, for its stores, and for the stores and the hidden tables that
/// read it. Those of a fragment that DDL does not heed have it always.
pub fn follow(table: Relation) -> Result<()> {
    let outdated = query(
        "WITH kept (first, last, source, is_unheeded) AS (
             SELECT 'log_' || id, 'log_' || id, source, false FROM freshet.logs WHERE source = $1
             UNION ALL
             SELECT prefix || id, prefix || id || '_~', source, name = ANY ($2)
             FROM (SELECT reader FROM freshet.dependencies WHERE source = $1 UNION SELECT $1) AS concerned,
                 LATERAL (SELECT id, name FROM freshet.definitions WHERE name = reader OFFSET 0) AS definition,
                 LATERAL (SELECT source FROM freshet.dependencies WHERE reader = name UNION SELECT name) AS reads,
                 unnest(ARRAY['store_', 'hidden_']) AS prefix
             WHERE prefix = 'store_' OR source <> name)
         SELECT own.oid::regclass AS name, own.relrowsecurity AS has
         FROM kept, LATERAL (SELECT * FROM pg_class WHERE oid = source OFFSET 0) AS s,
             LATERAL (SELECT * FROM pg_class WHERE relname BETWEEN first::name AND last::name OFFSET 0) AS own
         WHERE own.relnamespace = 'freshet'::regnamespace AND own.relkind = 'r' AND own.relname ~ ('^' || first || '(_|$)')
         GROUP BY 1, 2 HAVING bool_or(s.relrowsecurity OR is_unheeded) <> own.relrowsecurity ORDER BY 1",
        &[&table, &citus::unheeded_fragments()?],
        |row| Ok((row.get::<Relation>("name")?, row.get::<bool>("has")?)),
    )?;
    for (log_or_store, has_row_security) in outdated {
        let switch = if has_row_security { sql!("DISABLE") } else { sql!("ENABLE") };
        execute(&sql!("ALTER TABLE {name} {switch} ROW LEVEL SECURITY", name = log_or_store.name()?, switch))?;
    }
    Ok(())
}
