//! Whether another server would give a query's expressions the same meaning.

use super::function::{self, CalledFunction, Volatility};
use super::statement::Statement;
use crate::pg::ffi::{list, tree};
use crate::pg::relation::types::is_builtin;
use pgrx::pg_sys::{self, Node, NodeTag, Oid};

/// These take text, and give the same result under any deterministic collation and in any encoding.
const IGNORE_LOCALE: [&str; 12] = [
    "bpchareq",
    "bpcharne",
    "count",
    "date_part",
    "date_trunc",
    "extract",
    "key_hash",
    "row_image",
    "textcat",
    "texteq",
    "textne",
    "timezone",
];

#[derive(Default)]
pub struct Portability {
    /// Whether it has a function, an operator, a type or a collation that only this database is sure to have.
    pub has_own_objects: bool,
    /// Whether a result may depend on the database's locale or encoding.
    pub follows_locale: bool,
    /// How many of its parts may depend on a setting such as `TimeZone`.
    pub setting_uses: usize,
    /// Whether it has a value for which [`hides_text`] holds.
    has_hidden_text: bool,
    /// Whether it computes anything but what is in [`IGNORE_LOCALE`].
    may_read_hidden_text: bool,
}

impl Statement {
    pub fn portability(&self) -> Portability {
        let mut found = Portability::default();
        // SAFETY: the query is valid, and so is each node of the walk.
        unsafe {
            tree::walk(self.as_ptr().cast(), &mut |node| {
                found.note_calls(node);
                found.note_operators(node);
                found.note_value(node);
            });
        }
        found.follows_locale |= found.has_hidden_text && found.may_read_hidden_text;
        found
    }
}

impl Portability {
    unsafe fn note_calls(&mut self, node: *mut Node) {
        // SAFETY: callers pass a valid node, and the functions that it calls exist.
        unsafe {
            let mut reads_collation = pg_sys::exprInputCollation(node) != pg_sys::InvalidOid;
            for oid in function::called_by(node) {
                let called = CalledFunction::new(oid);
                let name = called.name.as_str();
                let is_immutable = matches!(called.volatility, Volatility::Immutable);
                let is_everywhere = called.is_builtin || (is_immutable && called.is_freshets(name));
                self.has_own_objects |= !is_everywhere;
                let reads_text_as_value = called.is_freshets("retyped") && pg_sys::exprType(node) != pg_sys::TEXTOID;
                self.setting_uses += usize::from(!is_immutable || reads_text_as_value);
                self.follows_locale |= !is_immutable && (name.starts_with("to_") || is_text_search(name));
                self.follows_locale |= name == "chr";
                let ignores_locale = IGNORE_LOCALE.contains(&name);
                self.may_read_hidden_text |= !ignores_locale;
                reads_collation &= !ignores_locale;
            }
            self.follows_locale |= reads_collation;
            // `greatest` and `least` compare values by no function that they name.
            self.may_read_hidden_text |= matches!((*node).type_, NodeTag::T_MinMaxExpr | NodeTag::T_XmlExpr);
            if matches!((*node).type_, NodeTag::T_CoerceViaIO | NodeTag::T_SQLValueFunction) {
                self.setting_uses += 1;
            }
        }
    }

    /// A user's operator may stand for a function that comes with PostgreSQL.
    unsafe fn note_operators(&mut self, node: *mut Node) {
        // SAFETY: callers pass a valid node, which is cast by its tag.
        let operators = unsafe {
            match (*node).type_ {
                NodeTag::T_OpExpr | NodeTag::T_DistinctExpr | NodeTag::T_NullIfExpr => {
                    vec![(*node.cast::<pg_sys::OpExpr>()).opno]
                }
                NodeTag::T_ScalarArrayOpExpr => vec![(*node.cast::<pg_sys::ScalarArrayOpExpr>()).opno],
                NodeTag::T_RowCompareExpr => {
                    self.follows_locale = true;
                    list::oids((*node.cast::<pg_sys::RowCompareExpr>()).opnos)
                }
                _ => Vec::new(),
            }
        };
        self.has_own_objects |= !operators.into_iter().all(is_builtin);
    }

    unsafe fn note_value(&mut self, node: *mut Node) {
        use NodeTag::*;
        // SAFETY: callers pass a valid node, and those with these tags are expressions.
        unsafe {
            let may_bring_type = [
                T_Var,
                T_Const,
                T_FuncExpr,
                T_RelabelType,
                T_CoerceViaIO,
                T_CoerceToDomain,
                T_ArrayExpr,
                T_ArrayCoerceExpr,
                T_RowExpr,
                T_CollateExpr,
            ];
            if !may_bring_type.contains(&(*node).type_) {
                return;
            }
            let of = pg_sys::exprType(node);
            let types = [of, pg_sys::get_element_type(of)];
            let has_common_collation = is_common_collation(pg_sys::exprCollation(node));
            self.has_own_objects |= !is_builtin(of) || types.into_iter().any(names_objects) || !has_common_collation;
            self.follows_locale |= types.contains(&pg_sys::MONEYOID);
            self.has_hidden_text |= types.into_iter().any(hides_text);
        }
    }
}

fn is_common_collation(collation: Oid) -> bool {
    const POSIX: Oid = Oid::from_u32(951);
    [pg_sys::InvalidOid, pg_sys::DEFAULT_COLLATION_OID, pg_sys::C_COLLATION_OID, POSIX].contains(&collation)
}

/// Whether a value of the type stands for an object of one database, as a `regclass` does.
fn names_objects(of: Oid) -> bool {
    use pg_sys::*;
    let types = [
        ACLITEMOID,
        REGCLASSOID,
        REGCOLLATIONOID,
        REGCONFIGOID,
        REGDICTIONARYOID,
        REGNAMESPACEOID,
        REGOPERATOROID,
        REGOPEROID,
        REGPROCEDUREOID,
        REGPROCOID,
        REGROLEOID,
        REGTYPEOID,
    ];
    types.contains(&of)
}

/// Whether a type has no collation, though its values may hold text or be made from that. The strings in a `jsonb` are
/// compared by the database's locale, and its keys are ordered by their length in the database's encoding.
fn hides_text(of: Oid) -> bool {
    use pg_sys::*;
    [BYTEAOID, CHAROID, JSONBOID, JSONOID, JSONPATHOID, RECORDOID, TSQUERYOID, TSVECTOROID, XMLOID].contains(&of)
}

fn is_text_search(function: &str) -> bool {
    function.starts_with("ts_") || function.ends_with("tsquery") || function.ends_with("tsvector")
}
