//! Types and operators, as a plan describes them.

use crate::pg::backend::identity;
use crate::pg::ffi::text;
use crate::plan::Order;
use crate::sql::{Class, Sql, Type, sql};
use pgrx::pg_sys::{self, Node, Oid};

/// Whether the object comes with PostgreSQL.
pub fn is_builtin(object: Oid) -> bool {
    object.to_u32() < pg_sys::FirstNormalObjectId
}

/// A type with its modifier and collation.
pub fn describe_type((declared, modifier, collation): (Oid, i32, Oid)) -> Type {
    use pg_sys::*;
    // SAFETY: a type or a collation that does not exist is an error, and type cache entries never move.
    unsafe {
        let mut base_modifier = modifier;
        let base = getBaseTypeAndTypmod(declared, &mut base_modifier);
        let cached = &*lookup_type_cache(base, (TYPECACHE_EQ_OPR | TYPECACHE_LT_OPR) as i32);
        let exact = collation == InvalidOid || get_collation_isdeterministic(collation);
        let limit = usize::try_from(base_modifier).ok();
        let equal_is_identical = match base {
            BOOLOID | INT2OID | INT4OID | INT8OID | OIDOID | CHAROID | DATEOID | TIMEOID | TIMESTAMPOID
            | TIMESTAMPTZOID | UUIDOID | BYTEAOID | MONEYOID => true,
            TEXTOID | VARCHAROID | NAMEOID => exact,
            BPCHAROID | NUMERICOID => exact && limit.is_some(),
            _ => cached.typtype as u8 == TYPTYPE_ENUM,
        };
        let width = match base {
            _ if cached.lt_opr == InvalidOid => None,
            VARCHAROID | BPCHAROID => limit.map(|characters| 4 * characters),
            NUMERICOID => limit.map(|modifier| (modifier >> 16) / 2 + 12),
            _ => usize::try_from(cached.typlen).ok(),
        };
        let class = match declared {
            _ if declared != base => Class::Domain,
            NUMERICOID => Class::Numeric,
            INTERVALOID => Class::Interval,
            _ if cached.typtype as u8 == TYPTYPE_PSEUDO => Class::Pseudo,
            _ => Class::Other,
        };
        let flags = (FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY) as u16;
        let own_collation = collation != InvalidOid && collation != get_typcollation(declared);
        crate::sql::Type {
            name: trusted(format_type_extended(declared, modifier, flags)),
            collation: own_collation.then(|| collation_name(collation)),
            class,
            equals: (cached.eq_opr != InvalidOid).then(|| operator(cached.eq_opr)),
            equal_is_identical,
            width,
        }
    }
}

/// Qualified, whatever the search path.
unsafe fn collation_name(collation: Oid) -> Sql {
    // SAFETY: callers pass the OID of a collation.
    identity::with_settings(&["search_path=pg_catalog"], || unsafe {
        trusted(pg_sys::generate_collation_name(collation))
    })
}

unsafe fn trusted(sql: *const std::ffi::c_char) -> Sql {
    // SAFETY: callers pass C strings that PostgreSQL has quoted.
    Sql::trusted(unsafe { text::owned(sql) }.unwrap_or_default())
}

/// # Safety
/// The node is an expression.
pub unsafe fn type_of(expression: *mut Node) -> Type {
    // SAFETY: promised by the caller.
    describe_type(unsafe {
        (pg_sys::exprType(expression), pg_sys::exprTypmod(expression), pg_sys::exprCollation(expression))
    })
}

/// An operator as SQL writes it between its operands, whatever the search path.
pub fn operator(oid: Oid) -> Sql {
    // SAFETY: the tuple is a row of `pg_operator`, and is read before it is released.
    unsafe {
        let tuple = pg_sys::SearchSysCache1(pg_sys::SysCacheIdentifier::OPEROID as i32, oid.into());
        let Some(form) = tuple.as_mut().map(|it| &*pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_operator>(it))
        else {
            return sql!("=");
        };
        let name = trusted(form.oprname.data.as_ptr());
        let schema = text::owned(pg_sys::get_namespace_name(form.oprnamespace)).unwrap_or_default();
        pg_sys::ReleaseSysCache(tuple);
        if schema == "pg_catalog" { name } else { sql!("OPERATOR({schema}.{name})", schema = Sql::name(&schema), name) }
    }
}

/// What an operator means in the default order of its operands' types, if they have one in common.
pub fn order(operator: Oid, operands: [Oid; 2]) -> Option<Order> {
    // SAFETY: any operator and type may be asked about.
    let strategies = operands.map(|of| unsafe {
        let family =
            (*pg_sys::lookup_type_cache(pg_sys::getBaseType(of), pg_sys::TYPECACHE_BTREE_OPFAMILY as i32)).btree_opf;
        pg_sys::get_op_opfamily_strategy(operator, family)
    });
    let orders = [Order::Less, Order::LessOrEqual, Order::Equal, Order::GreaterOrEqual, Order::Greater];
    orders.into_iter().zip(1..).find(|&(_, strategy)| strategies == [strategy; 2]).map(|(order, _)| order)
}
