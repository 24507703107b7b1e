//! What a table's constraints and unique indexes ask of its rows.

use super::statements::{finds_row, query};
use crate::error::Result;
use crate::pg::backend::spi::Row;
use crate::pg::relation::Relation;
use crate::sql::Sql;

pub struct RowRule {
    /// The error for a row that breaks the rule.
    pub message: String,
    /// The columns that the expressions name.
    pub columns: Vec<String>,
    pub demand: Demand,
    /// The table that the expressions read, if any.
    pub reads: Option<Relation>,
    /// Whether the rule is `NOT VALID`, so that a stored row may break it.
    pub spares_stored_rows: bool,
}

pub enum Demand {
    /// The condition is not false of any row.
    Condition(Sql),
    /// No two rows that meet the condition `among` have the same key.
    Unique { key: Vec<Sql>, among: Sql },
}

const CONDITIONS: &str = r#"
    SELECT format('null value in column "%s" of relation %s violates not-null constraint', attname, $1) AS message,
        ARRAY[attname::text] AS columns, format('num_nulls(%I) = 0', attname) AS condition,
        NULL::regclass AS reads, true AS is_valid
    FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND attnotnull
    UNION ALL
    SELECT format('new row for relation %s violates check constraint "%s"', $1, conname),
        ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = $1 AND attnum = ANY (conkey)),
        pg_get_expr(conbin, conrelid), NULL, convalidated
    FROM pg_constraint WHERE conrelid = $1 AND contype = 'c'
    UNION ALL
    SELECT format('new row for relation %s violates foreign key constraint "%s"', $1, conname),
        array_agg(own.attname::text),
        format('num_nulls(%s) > 0 OR EXISTS (SELECT FROM %s AS referenced WHERE %s)',
            string_agg(quote_ident(own.attname), ', '), confrelid::regclass,
            string_agg(format('referenced.%I OPERATOR(%s.%s) checked.%I',
                other.attname, oprnamespace::regnamespace, oprname, own.attname), ' AND ')),
        confrelid::regclass, convalidated
    FROM pg_constraint, unnest(conkey, confkey, conpfeqop) AS pair (own_number, other_number, equality),
        pg_attribute own, pg_attribute other, pg_operator
    WHERE conrelid = $1 AND contype = 'f' AND conparentid = 0 AND pg_operator.oid = equality
        AND (own.attrelid, own.attnum, other.attrelid, other.attnum) = (conrelid, own_number, confrelid, other_number)
    GROUP BY conname, confrelid, convalidated"#;

const UNIQUE_KEYS: &str = r#"
    SELECT format('duplicate key value violates unique constraint "%s"', relname) AS message, key,
        ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND (attnum = ANY (indkey)
            OR EXISTS (SELECT FROM pg_depend WHERE (classid, objid, refobjid, refobjsubid)
                = ('pg_class'::regclass, indexrelid, $1, attnum)))) AS columns,
        concat_ws(' AND ', 'true', '(' || pg_get_expr(indpred, indrelid) || ')',
            CASE WHEN NOT indnullsnotdistinct THEN format('num_nulls(%s) = 0', array_to_string(key, ', ')) END) AS among
    FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid,
        LATERAL (SELECT ARRAY(SELECT pg_get_indexdef(indexrelid, part, false)
                              FROM generate_series(1, indnkeyatts) AS part)) AS parts (key)
    WHERE indrelid = $1 AND indisunique AND indisready"#;

/// The rules that can be tested without a write. Their expressions call the row `checked`.
pub fn of(table: Relation) -> Result<Vec<RowRule>> {
    let mut rules = query(CONDITIONS, &[&table], condition)?;
    rules.extend(query(UNIQUE_KEYS, &[&table], unique_key)?);
    Ok(rules)
}

fn condition(row: &Row) -> Result<RowRule> {
    Ok(RowRule {
        message: row.get("message")?,
        columns: row.get("columns")?,
        demand: Demand::Condition(Sql::trusted(row.get("condition")?)),
        reads: row.get("reads")?,
        spares_stored_rows: !row.get::<bool>("is_valid")?,
    })
}

fn unique_key(row: &Row) -> Result<RowRule> {
    let key = row.get::<Vec<String>>("key")?.into_iter().map(Sql::trusted).collect();
    Ok(RowRule {
        message: row.get("message")?,
        columns: row.get("columns")?,
        demand: Demand::Unique { key, among: Sql::trusted(row.get("among")?) },
        reads: None,
        spares_stored_rows: false,
    })
}

/// Whether a trigger, a foreign key or an exclusion constraint may refuse a write that all the rules allow.
pub fn has_others(table: Relation) -> Result<bool> {
    let sql = "SELECT FROM pg_constraint WHERE confrelid = $1 OR conrelid = $1 AND contype = 'x'
        UNION ALL
        SELECT FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid
        WHERE tgrelid = $1 AND NOT tgisinternal AND tgenabled <> 'D' AND pronamespace <> 'freshet'::regnamespace";
    finds_row(sql, &[&table])
}
