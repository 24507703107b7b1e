//! Reads subqueries in expressions.
#![allow(unsafe_op_in_unsafe_fn)]

use super::reader::TreeReader;
use crate::pg::ffi::tree;
use crate::pg::relation::types::type_of;
use crate::query::syntax::{IfSupported, Scalar, ScalarKind, Sublink, Test, unsupported};
use crate::sql::Type;
use pgrx::pg_sys::{self, Node, NodeTag, SubLinkType};
use std::rc::Rc;

fn not(kind: ScalarKind) -> ScalarKind {
    ScalarKind::Not(Box::new(Scalar { kind, of: Type::boolean() }))
}

unsafe fn has_arrays_as_elements(array: *mut Node) -> bool {
    let element = pg_sys::get_element_type(pg_sys::exprType(array));
    pg_sys::get_base_element_type(element) != pg_sys::InvalidOid
}

impl TreeReader<'_> {
    pub unsafe fn sublink(&mut self, node: *mut Node) -> IfSupported<ScalarKind> {
        let link = &*node.cast::<pg_sys::SubLink>();
        let test = match link.subLinkType {
            SubLinkType::EXISTS_SUBLINK => Test::Exists,
            SubLinkType::ANY_SUBLINK => Test::Any(self.conditions(link.testexpr)?),
            // `x > ALL (...)` is read as `NOT (x <= ANY (...))`.
            SubLinkType::ALL_SUBLINK => Test::Any(self.conditions(pg_sys::negate_clause(link.testexpr))?),
            SubLinkType::ROWCOMPARE_SUBLINK => Test::Single(self.scalar(link.testexpr)?),
            // `array_agg` would merge such elements into one array of more dimensions.
            SubLinkType::ARRAY_SUBLINK if has_arrays_as_elements(node) => {
                return unsupported("an ARRAY subquery of vectors, or of a domain over an array");
            }
            SubLinkType::ARRAY_SUBLINK => Test::Array,
            _ => Test::Single(Scalar { kind: ScalarKind::Output(0), of: type_of(node) }),
        };
        let is_required = self.required_subqueries.contains(&link.subselect);
        let query = self.query(&*link.subselect.cast())?;
        let kind = ScalarKind::Sublink(Rc::new(Sublink { query, test, is_required }));
        Ok(if link.subLinkType == SubLinkType::ALL_SUBLINK { not(kind) } else { kind })
    }

    /// A `NOT` right before a subquery stays visible, so that the test can become an anti join.
    pub unsafe fn negated_sublink(&mut self, node: *mut Node) -> IfSupported<Option<ScalarKind>> {
        match tree::negated(node) {
            Some(argument) if (*argument).type_ == NodeTag::T_SubLink => Ok(Some(not(self.scalar(argument)?.kind))),
            _ => Ok(None),
        }
    }
}
