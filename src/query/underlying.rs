//! What lies below the functions and types that a query names, and can change its result though no row changes.
//!
//! A function that has been inlined is no longer named, since its body is part of the query.
//!
//! PostgreSQL records what a function uses only if its body is in standard SQL. Any other body is text, so each
//! function, operator and type that it could mean counts. One too many costs a full refresh at most.
//!
//! For example, a query calls `gross(amount)`, whose body is `SELECT net * rate()`. The search finds the word `rate` in
//! that body, and adds the definition of each function of that name on the search path to the facts. The facts go into
//! the fingerprint, so replacing `rate()` makes the next refresh full.

use super::raw::{Object, search_path};
use crate::catalog::query;
use crate::error::{Error, Result};
use crate::pg::backend::spi::{Parameter, Row};
use crate::pg::relation::Relation;
use std::collections::BTreeSet;

#[derive(Default)]
pub struct Underlying {
    /// Texts that change when one of the objects does. A rename that leaves them as they are changes no result.
    pub facts: BTreeSet<String>,
    /// The tables and composite types whose columns are among the facts.
    pub row_types: BTreeSet<Relation>,
}

/// Needs the query's search path. The functions among `named` are left for the caller to describe.
pub fn of(named: &BTreeSet<Object>) -> Result<Underlying> {
    if named.is_empty() {
        return Ok(Underlying::default());
    }
    let search_path = search_path();
    let mut search = Search { found: Underlying::default(), seen: BTreeSet::new(), unvisited: Vec::new() };
    for &object in named {
        match object {
            Object::Function(function) => search.follow_body(function, &search_path)?,
            _ => search.unvisited.push((object, search_path.clone())),
        }
    }
    while let Some((object, schemas)) = search.unvisited.pop() {
        if search.seen.insert((object, schemas.clone())) {
            search.visit(object, &schemas)?;
        }
    }
    if search.seen.iter().any(|(object, _)| matches!(object, Object::MadeType(_))) {
        Object::forget_domain_constraints();
    }
    Ok(search.found)
}

/// Each object comes with the schemas in which its body would find a name.
struct Search {
    found: Underlying,
    seen: BTreeSet<(Object, Vec<String>)>,
    unvisited: Vec<(Object, Vec<String>)>,
}

impl Search {
    fn visit(&mut self, object: Object, schemas: &[String]) -> Result<()> {
        match object {
            Object::Function(oid) => {
                self.ask(FUNCTION, &[&i64::from(oid)], schemas)?;
                self.follow_body(oid, schemas)
            }
            Object::Operator(oid) => self.ask(OPERATOR, &[&i64::from(oid)], schemas),
            Object::ReadType(oid) => self.ask(TYPE, &[&i64::from(oid), &false], schemas),
            Object::MadeType(oid) => self.ask(TYPE, &[&i64::from(oid), &true], schemas),
            Object::SearchConfiguration(oid) => self.ask(SEARCH_CONFIGURATION, &[&i64::from(oid)], schemas),
            Object::SearchDictionary(oid) => self.ask(SEARCH_DICTIONARY, &[&i64::from(oid)], schemas),
        }
    }

    /// Finds what a function uses.
    fn follow_body(&mut self, function: u32, schemas: &[String]) -> Result<()> {
        let function = i64::from(function);
        let read = |row: &Row| Ok((row.get::<String>("body")?, row.get::<Option<String>>("path")?));
        let Some((body, own_path)) = query(BODY, &[&function], read)?.pop() else { return Ok(()) };
        let schemas = match own_path {
            Some(path) => names_in(&path),
            None => schemas.to_vec(),
        };
        self.ask(RECORDED, &[&function], &schemas)?;
        if body.is_empty() {
            return Ok(());
        }
        self.ask(MENTIONED, &[&body, &names_in(&body), &schemas], &schemas)
    }

    /// Runs one of the queries below. Each row of the answer has a `fact`, the `kind` and the `object` that it leads
    /// to, or both.
    fn ask(&mut self, sql: &'static str, parameters: &[&dyn Parameter], schemas: &[String]) -> Result<()> {
        let read = |row: &Row| {
            let link = row.get::<Option<String>>("kind")?.zip(row.get::<Option<i64>>("object")?);
            Ok((row.get::<Option<String>>("fact")?, link))
        };
        for (fact, link) in query(sql, parameters, read)? {
            self.found.facts.extend(fact);
            let Some((kind, oid)) = link else { continue };
            let oid = oid as u32;
            let object = match kind.as_str() {
                "pg_proc" => Object::Function(oid),
                "pg_operator" => Object::Operator(oid),
                "pg_type" => Object::MadeType(oid),
                "read type" => Object::ReadType(oid),
                "pg_ts_config" => Object::SearchConfiguration(oid),
                "pg_ts_dict" => Object::SearchDictionary(oid),
                "pg_class" => {
                    self.found.row_types.insert(Relation::new(oid));
                    continue;
                }
                _ => return Err(Error::internal(format!("a function cannot use a {kind}"))),
            };
            self.unvisited.push((object, schemas.to_vec()));
        }
        Ok(())
    }
}

/// All that could be a name in the text, whatever its language, and within its strings too.
fn names_in(text: &str) -> Vec<String> {
    let is_separator = |character: char| character.is_ascii() && !character.is_alphanumeric() && character != '_';
    let mut names = BTreeSet::new();
    for word in text.split(|character| is_separator(character) && character != '$') {
        names.insert(word.to_ascii_lowercase());
        // A dollar sign may be part of a name, or of a quote.
        names.extend(word.split('$').map(str::to_ascii_lowercase));
    }
    for quoted in text.replace("\"\"", "\0").split('"').skip(1) {
        names.insert(quoted.replace('\0', "\""));
    }
    names.into_iter().collect()
}

// An object whose OID is below 16384 comes with PostgreSQL.

const BODY: &str = "
    SELECT CASE WHEN lanname IN ('c', 'internal') THEN '' ELSE prosrc END AS body,
        (SELECT setting FROM unnest(proconfig) setting WHERE starts_with(setting, 'search_path=')) AS path
    FROM pg_proc p JOIN pg_language l ON l.oid = prolang WHERE p.oid = $1::oid AND p.oid >= 16384";

const FUNCTION: &str = "
    SELECT NULL::text AS kind, NULL::bigint AS object, CASE WHEN prokind <> 'a' THEN pg_get_functiondef(p.oid)
        ELSE (aggfnoid, aggtransfn, aggfinalfn, aggmtransfn, aggminvtransfn, aggmfinalfn, agginitval, aggminitval)::text
        END AS fact
    FROM pg_proc p LEFT JOIN pg_aggregate ON aggfnoid = p.oid WHERE p.oid = $1::oid AND p.oid >= 16384";

/// What PostgreSQL has recorded that a function uses.
const RECORDED: &str = "
    SELECT refclassid::regclass::text AS kind, refobjid::bigint AS object, NULL::text AS fact
    FROM pg_depend WHERE (classid, objid) = ('pg_proc'::regclass, $1::oid) AND refclassid IN (
        'pg_proc'::regclass, 'pg_operator'::regclass, 'pg_type'::regclass, 'pg_ts_config'::regclass, 'pg_ts_dict'::regclass)";

/// The parameters are a body, the names in it, and its search path. A body can use a user's cast between built-in
/// types without naming anything, so those casts always count.
const MENTIONED: &str = "
    SELECT tableoid::regclass::text AS kind, oid::bigint AS object, NULL::text AS fact
    FROM (SELECT tableoid, oid, pronamespace FROM pg_proc WHERE proname = ANY ($2::name[])
        UNION ALL SELECT tableoid, oid, typnamespace FROM pg_type WHERE typname = ANY ($2::name[])
        UNION ALL SELECT tableoid, oid, cfgnamespace FROM pg_ts_config WHERE cfgname = ANY ($2::name[])
        UNION ALL SELECT tableoid, oid, dictnamespace FROM pg_ts_dict WHERE dictname = ANY ($2::name[])
        UNION ALL SELECT tableoid, oid, oprnamespace FROM pg_operator WHERE oid >= 16384 AND strpos($1, oprname) > 0
    ) named (tableoid, oid, schema)
    WHERE oid >= 16384 AND schema IN (SELECT oid FROM pg_namespace WHERE nspname = ANY (($2 || $3)::name[]))
    UNION ALL
    SELECT 'pg_proc', castfunc::bigint, (castsource::regtype, casttarget::regtype, castfunc::regproc, castcontext)::text
    FROM pg_cast WHERE oid >= 16384 AND castsource < 16384 AND casttarget < 16384";

const OPERATOR: &str = "
    SELECT 'pg_proc' AS kind, oprcode::oid::bigint AS object, (oid::regoperator, oprcode)::text AS fact
    FROM pg_operator WHERE oid = $1::oid AND oid >= 16384";

/// The parameters are a type, and whether its values may be made.
const TYPE: &str = "
    SELECT parts.* FROM pg_type t, LATERAL (
        SELECT CASE WHEN $2 THEN 'pg_type' ELSE 'read type' END AS kind, part::bigint AS object, NULL::text AS fact
        FROM (VALUES (typbasetype), (typelem)
            UNION SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)
            UNION SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid) inside (part)
        WHERE part >= 16384
        UNION ALL
        SELECT 'pg_class', typrelid::bigint, ARRAY(
            SELECT (attname, format_type(atttypid, atttypmod)) FROM pg_attribute
            WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped ORDER BY attnum)::text
        WHERE typrelid <> 0
        UNION ALL
        SELECT 'pg_proc', castfunc::bigint, (castsource::regtype, casttarget::regtype, castfunc::regproc, castcontext)::text
        FROM pg_cast WHERE oid >= 16384 AND t.oid IN (castsource, casttarget) AND ($2 OR casttarget = 'json'::regtype)
        UNION ALL
        SELECT NULL, NULL, ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder)::text
        WHERE $2 AND typtype = 'e'
        UNION ALL
        SELECT NULL, NULL, typname || ' NOT NULL' WHERE $2 AND typnotnull
        UNION ALL
        SELECT refclassid::regclass::text, refobjid::bigint, pg_get_constraintdef(c.oid)
        FROM pg_constraint c LEFT JOIN pg_depend ON (classid, objid) = (c.tableoid, c.oid)
            AND refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass, 'pg_type'::regclass)
        WHERE $2 AND contypid = t.oid AND contype = 'c') parts
    WHERE t.oid = $1::oid AND t.oid >= 16384";

const SEARCH_CONFIGURATION: &str = "
    SELECT 'pg_ts_dict' AS kind, mapdict::bigint AS object, (maptokentype, mapseqno, mapdict::regdictionary)::text AS fact
    FROM pg_ts_config_map WHERE mapcfg = $1::oid AND mapcfg >= 16384";

const SEARCH_DICTIONARY: &str = "
    SELECT NULL::text AS kind, NULL::bigint AS object, (dictname, dictinitoption)::text AS fact
    FROM pg_ts_dict WHERE oid = $1::oid AND oid >= 16384";

#[cfg(test)]
mod tests {
    use super::names_in;

    #[test]
    fn names_are_found_in_any_spelling() {
        let names = names_in(
            r#"-- 5" nails
            RETURN Lib.Rate(1) + "Odd ""one"(2) + a$b(3); EXECUTE $q$quoted(4)$q$"#,
        );
        for name in ["lib", "rate", "Odd \"one", "a$b", "quoted"] {
            assert!(names.iter().any(|found| found == name), "{name} is not among {names:?}");
        }
    }
}
