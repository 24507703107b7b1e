//! Questions for PostgreSQL's own catalogs.

use super::statements::{finds_row, query, query_visible, update};
use crate::error::Result;
use crate::pg::backend::identity::Role;
use crate::pg::relation::Relation;
use crate::pg::transaction;
use crate::sql::Sql;
use std::collections::BTreeMap;

/// The stores of plans that have a column of one of these tables' row types, or of an array of that.
pub fn stores_holding_rows_of(tables: Vec<Relation>) -> Result<Vec<Relation>> {
    query(
        "SELECT DISTINCT store.oid::regclass AS store
         FROM pg_class source JOIN pg_type row_type ON row_type.oid = source.reltype
         JOIN pg_depend ON refclassid = 'pg_type'::regclass AND refobjid IN (row_type.oid, row_type.typarray)
         JOIN pg_class store ON classid = 'pg_class'::regclass AND store.oid = objid
         WHERE source.oid = ANY ($1) AND store.relnamespace = 'freshet'::regnamespace AND store.relname ~ '^store_[0-9]+_[0-9]+$'",
        &[&tables],
        |row| row.get("store"),
    )
}

/// Whether the active snapshot sees that these relations exist.
pub fn are_visible(relations: Vec<Relation>) -> Result<bool> {
    let visible = query_visible("SELECT FROM pg_class WHERE oid = ANY ($1)", &[&relations], |_| Ok(()))?;
    Ok(visible.len() == relations.len())
}

/// Whether one of these tables has been truncated or rewritten since the active snapshot, which then does not see
/// the rows of its own time.
pub fn any_is_rewritten_since(tables: Vec<Relation>) -> Result<bool> {
    let sql = "SELECT FROM pg_class WHERE oid = ANY ($1) AND nullif(relfilenode, 0) <> pg_relation_filenode(oid)";
    Ok(!query_visible(sql, &[&tables], |_| Ok(()))?.is_empty())
}

/// The tables in the extension's schema whose names match a regular expression. The letters, digits and underscores
/// after the expression's `^` must begin every match, since the index is searched for them.
pub fn tables_matching(pattern: String) -> Result<Vec<Relation>> {
    let is_literal = |character: &char| character.is_ascii_alphanumeric() || *character == '_';
    let prefix: String = pattern.chars().skip(1).take_while(is_literal).collect();
    query(
        "SELECT oid::regclass AS name FROM pg_class WHERE relname BETWEEN $2::name AND ($2 || '~')::name
             AND relname ~ $1 AND relnamespace = 'freshet'::regnamespace AND relkind = 'r'",
        &[&pattern, &prefix],
        |row| row.get("name"),
    )
}

/// The partitions of these tables on which `DETACH PARTITION ... CONCURRENTLY` has begun, and not ended, as the
/// active snapshot sees it.
pub fn detaching(tables: &Vec<Relation>) -> Result<Vec<Relation>> {
    let sql = "SELECT inhrelid::regclass AS name FROM pg_inherits WHERE inhparent = ANY ($1) AND inhdetachpending";
    query_visible(sql, &[tables], |row| row.get("name"))
}

/// The relations with a column whose values hold some of this type, at any depth.
pub fn relations_holding(of: u32) -> Result<Vec<Relation>> {
    query(
        "WITH RECURSIVE holders (class, object) AS (
             SELECT 'pg_type'::regclass::oid, $1::oid
             UNION
             SELECT classid, objid FROM holders JOIN pg_depend ON (refclassid, refobjid) = (class, object)
             WHERE classid = 'pg_type'::regclass OR (classid = 'pg_class'::regclass AND objsubid > 0))
         SELECT object::regclass AS name FROM holders WHERE class = 'pg_class'::regclass",
        &[&i64::from(of)],
        |row| row.get("name"),
    )
}

/// What a `DROP` command names.
#[derive(Clone)]
pub enum DropTargets {
    /// Tables or views.
    Tables(Vec<Relation>),
    Types(Vec<u32>),
    Collations(Vec<u32>),
    /// Functions that are dropped with `CASCADE`.
    Functions(Vec<u32>),
    InSchemas(Vec<String>),
    InExtensions(Vec<String>),
    OwnedBy(Vec<Role>),
}

/// The columns that lose their types, collations or generating expressions if the current user drops these, in the
/// relations that stay.
///
/// In the query, `named` has the objects that the command names. `dropped` has those that the user may drop, and all
/// that depends on them.
pub fn columns_going_with(drop_targets: &DropTargets) -> Result<Vec<(Relation, String)>> {
    let (kind, oids, names): (&str, Vec<i64>, &[String]) = match drop_targets {
        DropTargets::Tables(tables) => ("table", tables.iter().map(|table| table.id().into()).collect(), &[]),
        DropTargets::Types(types) => ("type", numbers(types), &[]),
        DropTargets::Collations(collations) => ("collation", numbers(collations), &[]),
        DropTargets::Functions(functions) => ("function", numbers(functions), &[]),
        DropTargets::OwnedBy(roles) => ("role", roles.iter().map(|role| role.id().into()).collect(), &[]),
        DropTargets::InSchemas(schemas) => ("schema", Vec::new(), schemas),
        DropTargets::InExtensions(extensions) => ("extension", Vec::new(), extensions),
    };
    query(
        "WITH RECURSIVE named (class, object, owner, schema) AS (
             SELECT tableoid, oid, relowner, relnamespace FROM pg_class WHERE $1 = 'table' AND oid = ANY ($2::oid[])
             UNION ALL SELECT tableoid, oid, typowner, typnamespace FROM pg_type WHERE $1 = 'type' AND oid = ANY ($2::oid[])
             UNION ALL SELECT tableoid, oid, collowner, collnamespace FROM pg_collation
             WHERE $1 = 'collation' AND oid = ANY ($2::oid[])
             UNION ALL SELECT tableoid, oid, proowner, pronamespace FROM pg_proc WHERE $1 = 'function' AND oid = ANY ($2::oid[])
             UNION ALL SELECT tableoid, oid, nspowner, NULL FROM pg_namespace WHERE $1 = 'schema' AND nspname = ANY ($3)
             UNION ALL SELECT tableoid, oid, extowner, NULL FROM pg_extension WHERE $1 = 'extension' AND extname = ANY ($3)
             UNION ALL SELECT classid, objid, refobjid, NULL FROM pg_shdepend JOIN pg_database d ON d.oid = dbid
             WHERE $1 = 'role' AND refobjid = ANY ($2::oid[]) AND deptype = 'o' AND datname = current_database()),
         dropped (class, object) AS (
             SELECT class, object FROM named LEFT JOIN pg_namespace n ON n.oid = schema
             WHERE pg_has_role($4::oid, owner, 'USAGE') OR pg_has_role($4::oid, nspowner, 'USAGE')
             UNION
             SELECT classid, objid FROM dropped, LATERAL (
                 SELECT * FROM pg_depend WHERE (refclassid, refobjid) = (class, object) AND objsubid = 0 OFFSET 0) d
             WHERE classid IN ('pg_type'::regclass, 'pg_class'::regclass, 'pg_collation'::regclass, 'pg_extension'::regclass,
                 'pg_proc'::regclass, 'pg_attrdef'::regclass))
         SELECT attrelid::regclass AS name, attname::text FROM dropped, LATERAL (
             SELECT * FROM pg_depend JOIN pg_attribute ON (attrelid, attnum) = (objid, objsubid)
             WHERE (refclassid, refobjid, classid) = (class, object, 'pg_class'::regclass) OFFSET 0) d
         WHERE class IN ('pg_type'::regclass, 'pg_collation'::regclass) AND (classid, objid) NOT IN (TABLE dropped)
         UNION
         SELECT attrelid, attname::text FROM dropped JOIN pg_attrdef d ON (d.tableoid, d.oid) = (class, object)
         JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
         WHERE attgenerated <> '' AND ('pg_class'::regclass, attrelid) NOT IN (TABLE dropped)
             AND attrelid NOT IN (SELECT name FROM freshet.definitions) ORDER BY 1, 2",
        &[&kind.to_string(), &oids, &names.to_vec(), &i64::from(Role::current().id())],
        |row| Ok((row.get("name")?, row.get("attname")?)),
    )
}

fn numbers(oids: &[u32]) -> Vec<i64> {
    oids.iter().map(|&oid| oid.into()).collect()
}

/// The views, functions, constraints and indexes that have an expression on a column, other than a store's key index.
/// Each is described, and comes with the statement that drops it.
pub fn expressions_on(relation: Relation, column: &String) -> Result<Vec<(String, Sql)>> {
    query(
        "SELECT DISTINCT type || ' ' || identity AS described, CASE WHEN c.oid IS NULL
             THEN format('DROP %s IF EXISTS %s CASCADE', type, identity)
             ELSE format('ALTER TABLE %s DROP CONSTRAINT IF EXISTS %I CASCADE', conrelid::regclass, conname) END AS statement
         FROM pg_attribute JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, attrelid, attnum)
         LEFT JOIN pg_rewrite r ON (classid, objid) = (r.tableoid, r.oid) AND ev_type = '1' AND ev_class <> $1
         LEFT JOIN pg_index i ON (classid, objid) = (refclassid, indexrelid) AND num_nonnulls(indexprs, indpred) > 0
         LEFT JOIN pg_constraint c ON conrelid = $1
             AND ((classid, objid, contype) = (c.tableoid, c.oid, 'c') OR (conindid, contype) = (indexrelid, 'x')),
         pg_identify_object(CASE WHEN r.oid IS NULL THEN classid ELSE refclassid END, coalesce(ev_class, objid), 0)
         WHERE (attrelid, attname) = ($1, $2::name) AND (num_nonnulls(r.oid, c.oid) > 0 OR classid = 'pg_proc'::regclass
             OR indexrelid IS NOT NULL AND name !~ '^freshet_[0-9]+_(?!versions)') ORDER BY 1",
        &[&relation, column],
        |row| Ok((row.get("described")?, Sql::trusted(row.get("statement")?))),
    )
}

/// The tables that were created `OF` this type.
pub fn typed_tables(of: u32) -> Result<Vec<Relation>> {
    query(
        "SELECT objid::regclass AS name FROM pg_depend JOIN pg_class c ON (c.tableoid, c.oid) = (classid, objid)
         WHERE (refclassid, refobjid, reloftype) = ('pg_type'::regclass, $1::oid, $1::oid) AND objsubid = 0 ORDER BY 1",
        &[&i64::from(of)],
        |row| row.get("name"),
    )
}

/// What `INSERT` gives those columns of a table that it does not name, where that is not NULL.
pub fn defaults(table: Relation) -> Result<BTreeMap<String, Sql>> {
    let sql = "SELECT attname::text, value FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
        LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum),
        coalesce(pg_get_expr(coalesce(adbin, typdefaultbin), attrelid), CASE WHEN attidentity <> ''
            THEN format('pg_catalog.nextval(%L)', pg_get_serial_sequence(attrelid::regclass::text, attname)) END) AS value
        WHERE attrelid = $1 AND attgenerated = '' AND value IS NOT NULL";
    let defaults = query(sql, &[&table], |row| Ok((row.get("attname")?, Sql::trusted(row.get("value")?))))?;
    Ok(defaults.into_iter().collect())
}

/// Whether the relation has no default, or the like, that gave the existing rows a value for this new column.
pub fn was_born_null(table: Relation, column: &String) -> Result<bool> {
    let sql = "SELECT FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
        WHERE (attrelid, attname) = ($1, $2::name) AND NOT atthasdef AND NOT atthasmissing AND NOT attnotnull
            AND typdefaultbin IS NULL";
    finds_row(sql, &[&table, column])
}

/// The expression that `ADD COLUMN` fills a column of this domain with, if the domain has one.
pub fn default_of_domain(name: &Sql) -> Result<Option<Sql>> {
    let sql = "SELECT pg_get_expr(typdefaultbin, 0) AS value FROM pg_type
        WHERE oid = $1::regtype AND typdefaultbin IS NOT NULL";
    Ok(query(sql, &[&name.to_string()], |row| row.get("value").map(Sql::trusted))?.pop())
}

/// Gives a view's column the type of another column, unless something depends on the type that it has. The
/// caller must hold the view's strongest lock, and replace its query to fit.
///
/// No command does this, and dropping the view would take its grants and the views on it along.
pub fn retype_view_column(view: Relation, column: &String, like: (Relation, &String)) -> Result<bool> {
    let numbers = query(
        "UPDATE pg_attribute a
         SET (atttypid, atttypmod, attcollation, attndims, attlen, attbyval, attalign, attstorage)
             = (b.atttypid, b.atttypmod, b.attcollation, b.attndims, b.attlen, b.attbyval, b.attalign, b.attstorage)
         FROM pg_attribute b, pg_class v JOIN pg_type t ON t.oid = v.reltype
         WHERE v.oid = $1 AND (a.attrelid, a.attname) = ($1, $2::name) AND (b.attrelid, b.attname) = ($3, $4::name)
             AND NOT EXISTS (SELECT FROM pg_depend
                 WHERE (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, v.oid, a.attnum))
             AND NOT EXISTS (SELECT FROM pg_depend
                 WHERE refclassid = 'pg_type'::regclass AND refobjid IN (t.oid, t.typarray) AND deptype <> 'i')
         RETURNING a.attnum::integer AS number",
        &[&view, column, &like.0, like.1],
        |row| row.get::<i32>("number"),
    )?;
    // The view's query depends on the new type.
    update(
        "DELETE FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = $1 AND objsubid = ANY ($2)",
        &[&view, &numbers],
    )?;
    Ok(!numbers.is_empty())
}

/// Whether another process waits for this one to give up its lock on one of the relations.
pub fn is_holding_up_others(relations: &Vec<Relation>) -> Result<bool> {
    let waiters = query(
        "SELECT FROM pg_locks
         WHERE CASE WHEN NOT granted AND relation = ANY ($1::oid[]) THEN pg_backend_pid() = ANY (pg_blocking_pids(pid)) END",
        &[relations],
        |_| Ok(()),
    )?;
    Ok(!waiters.is_empty())
}

/// A view, a function or a policy that another transaction has made, and that uses one of these columns.
pub fn foreign_user_of_columns(table: Relation, numbers: &Vec<i32>) -> Result<Option<String>> {
    let users = query(
        "SELECT pg_describe_object(classid, objid, objsubid) AS object, xmin::text::bigint AS writer FROM pg_depend
         WHERE refclassid = 'pg_class'::regclass AND refobjid = $1 AND refobjsubid = ANY ($2) AND deptype = 'n'",
        &[&table, numbers],
        |row| Ok((row.get::<String>("object")?, row.get::<i64>("writer")?)),
    )?;
    Ok(users.into_iter().find(|(_, writer)| !transaction::is_own(*writer as u32)).map(|(object, _)| object))
}

/// Whether another transaction has made something that uses the table's row type, or an array of that.
pub fn has_foreign_user_of_row_type(table: Relation) -> Result<bool> {
    let writers = query(
        "SELECT d.xmin::text::bigint AS writer FROM pg_class c JOIN pg_type t ON t.oid = c.reltype
         JOIN pg_depend d ON refclassid = 'pg_type'::regclass AND refobjid IN (t.oid, t.typarray) AND deptype = 'n'
         WHERE c.oid = $1",
        &[&table],
        |row| row.get::<i64>("writer"),
    )?;
    Ok(writers.into_iter().any(|writer| !transaction::is_own(writer as u32)))
}
