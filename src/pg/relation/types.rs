//! Types and operators, described as plain data and SQL.

use crate::pg::backend::settings;
use crate::pg::ffi::text;
use crate::sql::{Class, Family, Sql, Type, sql};
use pgrx::pg_sys::{self, Node, Oid, TypeCacheEntry};

/// Whether the object comes with PostgreSQL.
pub fn is_builtin(object: Oid) -> bool {
    object.to_u32() < pg_sys::FirstNormalObjectId
}

/// The type under any domains.
pub fn base_type(of: Oid) -> Oid {
    // SAFETY: a type that does not exist is an error.
    unsafe { pg_sys::getBaseType(of) }
}

/// Describes a type with its modifier and collation.
pub fn describe_type((declared, modifier, collation): (Oid, i32, Oid)) -> Type {
    let mut base_modifier = modifier;
    // SAFETY: a type or a collation that does not exist is an error, and entries of the type cache are never freed.
    unsafe {
        let base = pg_sys::getBaseTypeAndTypmod(declared, &mut base_modifier);
        let cached = &*pg_sys::lookup_type_cache(base, (pg_sys::TYPECACHE_EQ_OPR | pg_sys::TYPECACHE_LT_OPR) as i32);
        let limit = usize::try_from(base_modifier).ok();
        let has_collation = collation != pg_sys::InvalidOid;
        let is_deterministic = !has_collation || pg_sys::get_collation_isdeterministic(collation);
        let has_own_collation = has_collation && collation != pg_sys::get_typcollation(declared);
        let has_equality = cached.eq_opr != pg_sys::InvalidOid;
        let format = (pg_sys::FORMAT_TYPE_TYPEMOD_GIVEN | pg_sys::FORMAT_TYPE_FORCE_QUALIFY) as u16;
        Type {
            name: trusted(pg_sys::format_type_extended(declared, modifier, format)),
            collation: has_own_collation.then(|| collation_name(collation)),
            class: class(declared, cached),
            family: family(base),
            equals: has_equality.then(|| operator(cached.eq_opr)),
            equal_is_identical: equal_is_identical(cached, limit, is_deterministic),
            width: width(cached, limit),
        }
    }
}

/// # Safety
/// The node is an expression.
pub unsafe fn type_of(expression: *mut Node) -> Type {
    // SAFETY: promised by the caller.
    describe_type(unsafe {
        (pg_sys::exprType(expression), pg_sys::exprTypmod(expression), pg_sys::exprCollation(expression))
    })
}

fn class(declared: Oid, base: &TypeCacheEntry) -> Class {
    match declared {
        _ if declared != base.type_id => Class::Domain,
        pg_sys::NUMERICOID => Class::Numeric,
        pg_sys::INTERVALOID => Class::Interval,
        _ if base.typtype as u8 == pg_sys::TYPTYPE_PSEUDO => Class::Pseudo,
        _ => Class::Other,
    }
}

fn family(base: Oid) -> Family {
    match base {
        pg_sys::INT2OID | pg_sys::INT4OID | pg_sys::INT8OID => Family::Integer,
        pg_sys::NUMERICOID => Family::Numeric,
        pg_sys::FLOAT4OID | pg_sys::FLOAT8OID => Family::Float,
        pg_sys::DATEOID => Family::Date,
        pg_sys::TIMESTAMPOID => Family::Timestamp,
        pg_sys::TIMESTAMPTZOID => Family::TimestampTz,
        pg_sys::TEXTOID | pg_sys::VARCHAROID => Family::Text,
        _ => Family::Other,
    }
}

/// Whether equal values have the same bytes. A modifier pads each `char` to one length, and each `numeric` to one
/// scale.
fn equal_is_identical(base: &TypeCacheEntry, modifier: Option<usize>, is_deterministic: bool) -> bool {
    use pg_sys::*;
    match base.type_id {
        BOOLOID | INT2OID | INT4OID | INT8OID | OIDOID | CHAROID | DATEOID | TIMEOID | TIMESTAMPOID
        | TIMESTAMPTZOID | UUIDOID | BYTEAOID | MONEYOID => true,
        TEXTOID | VARCHAROID | NAMEOID => is_deterministic,
        BPCHAROID | NUMERICOID => is_deterministic && modifier.is_some(),
        _ => base.typtype as u8 == TYPTYPE_ENUM,
    }
}

/// The most bytes that a value takes in a B-tree. `None` for a type that has no limit, or no order.
fn width(base: &TypeCacheEntry, modifier: Option<usize>) -> Option<usize> {
    const MOST_BYTES_PER_CHARACTER: usize = 4;
    match base.type_id {
        _ if base.lt_opr == pg_sys::InvalidOid => None,
        pg_sys::VARCHAROID | pg_sys::BPCHAROID => Some(MOST_BYTES_PER_CHARACTER * modifier?),
        pg_sys::NUMERICOID => {
            // Two digits take a byte. The rest is for the header and for partly filled groups of digits.
            let precision = modifier? >> 16;
            Some(precision / 2 + 12)
        }
        _ => usize::try_from(base.typlen).ok(),
    }
}

/// The collation's name, qualified whatever the search path.
pub fn collation_name(collation: Oid) -> Sql {
    // SAFETY: a collation that does not exist is an error, and the others give a quoted C string.
    let name = || unsafe { trusted(pg_sys::generate_collation_name(collation)) };
    settings::with_settings(&["search_path=pg_catalog"], name)
}

/// An operator as SQL writes it between its operands, whatever the search path.
pub fn operator(oid: Oid) -> Sql {
    // SAFETY: the tuple is a row of `pg_operator`, and is read before it is released.
    unsafe {
        let tuple = pg_sys::SearchSysCache1(pg_sys::SysCacheIdentifier::OPEROID as i32, oid.into());
        if tuple.is_null() {
            return sql!("=");
        }
        let form = &*pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_operator>(tuple);
        let name = trusted(form.oprname.data.as_ptr());
        let schema = text::owned(pg_sys::get_namespace_name(form.oprnamespace)).unwrap_or_default();
        pg_sys::ReleaseSysCache(tuple);
        if schema == "pg_catalog" { name } else { sql!("OPERATOR({schema}.{name})", schema = Sql::name(&schema), name) }
    }
}

/// The operator's strategy number in the default order of a type, from 1 for `<` to 5 for `>`. It is 0 for an operator
/// that is no part of that order.
pub fn btree_strategy(operator: Oid, of: Oid) -> u32 {
    // SAFETY: any operator may be asked about, and entries of the type cache are never freed.
    unsafe {
        let cached = pg_sys::lookup_type_cache(base_type(of), pg_sys::TYPECACHE_BTREE_OPFAMILY as i32);
        pg_sys::get_op_opfamily_strategy(operator, (*cached).btree_opf) as u32
    }
}

/// # Safety
/// The text is null, or a C string that is valid SQL as it is.
unsafe fn trusted(sql: *const std::ffi::c_char) -> Sql {
    // SAFETY: promised by the caller.
    Sql::trusted(unsafe { text::owned(sql) }.unwrap_or_default())
}
