//! Reads expressions. What a plan has to compute is cut out, and PostgreSQL prints the rest.
#![allow(unsafe_op_in_unsafe_fn)]

use super::from::record_of;
use super::level::{IfSupported, Reader, unsupported};
use super::literal::literal;
use super::operator_order::order;
use crate::pg::ffi::{compat, list, print, tree};
use crate::pg::relation::types::type_of;
use crate::plan::{Comparison, Order};
use crate::query::syntax::{Scalar, ScalarKind};
use crate::sql::{Sql, Type, sql};
use pgrx::pg_sys::{self, Node, NodeTag};

impl Reader<'_> {
    pub unsafe fn expression(&mut self, node: *mut Node) -> IfSupported<Scalar> {
        let node = self.plain(node);
        self.scalar(node)
    }

    /// The parts of a conjunction. A null node has none.
    pub unsafe fn conditions(&mut self, node: *mut Node) -> IfSupported<Vec<Scalar>> {
        match list::cast::<pg_sys::BoolExpr>(node, NodeTag::T_BoolExpr) {
            Some(all) if all.boolop == pg_sys::BoolExprType::AND_EXPR => {
                let parts = list::pointers(all.args).into_iter().map(|part| self.conditions(part));
                Ok(parts.collect::<IfSupported<Vec<_>>>()?.concat())
            }
            _ if node.is_null() => Ok(Vec::new()),
            _ => Ok([Some(self.expression(node)?), self.same_hashes(node)?].into_iter().flatten().collect()),
        }
    }

    /// `a IS NOT DISTINCT FROM b` implies equal hashes, which an index or a hash join can use.
    unsafe fn same_hashes(&mut self, node: *mut Node) -> IfSupported<Option<Scalar>> {
        let test = tree::negated(node).and_then(|it| list::cast::<pg_sys::OpExpr>(it, NodeTag::T_DistinctExpr));
        let Some(test) = test else { return Ok(None) };
        let [a, b] = list::pointers::<Node>(test.args)[..] else { return Ok(None) };
        let is_alike =
            |side| (pg_sys::exprType(side), pg_sys::exprCollation(side)) == (pg_sys::exprType(a), test.inputcollid);
        let is_plain = |side: *mut Node| (*side).type_ != NodeTag::T_Const && !pg_sys::checkExprHasSubLink(side);
        if order(test.opno, [pg_sys::exprType(a); 2]) != Some(Order::Equal)
            || ![a, b].into_iter().all(|it| is_alike(it) && is_plain(it))
        {
            return Ok(None);
        }
        let mut hash = |side| {
            Ok(Scalar {
                kind: ScalarKind::Sql(sql!("freshet.key_hash($1)"), vec![self.expression(side)?]),
                of: Type::integer(),
            })
        };
        let comparison =
            Comparison { sql: sql!("($1 = $2)"), order: Order::Equal, types: [Type::integer(), Type::integer()] };
        Ok(Some(Scalar {
            kind: ScalarKind::Compare(Box::new(comparison), vec![hash(a)?, hash(b)?]),
            of: Type::boolean(),
        }))
    }

    /// A copy in which the columns of joins are replaced by those of the joined items.
    pub unsafe fn plain(&mut self, node: *mut Node) -> *mut Node {
        tree::copy(node, &mut |node| {
            let var = list::cast::<pg_sys::Var>(node, NodeTag::T_Var)?;
            let entry = self.level(var.varlevelsup as usize).entries[var.varno as usize - 1];
            match compat::aliased(entry) {
                Some(columns) if var.varattno > 0 => {
                    let aliased = list::copy(list::pointers(columns)[var.varattno as usize - 1]);
                    pg_sys::IncrementVarSublevelsUp(aliased, var.varlevelsup as i32, 0);
                    Some(self.plain(aliased))
                }
                _ => {
                    let copy = list::zeroed();
                    *copy = compat::without_nulling(*var);
                    Some(copy.cast())
                }
            }
        })
    }

    /// Needs a [`Self::plain`] node.
    pub unsafe fn scalar(&mut self, node: *mut Node) -> IfSupported<Scalar> {
        pg_sys::check_stack_depth();
        let kind = match self.computed(node)? {
            Some(kind) => kind,
            None => match self.comparison(node)?.or_else(|| literal(node).map(ScalarKind::Literal)) {
                Some(kind) => kind,
                None => {
                    let (sql, arguments) = self.opaque(node)?;
                    ScalarKind::Sql(sql, arguments)
                }
            },
        };
        Ok(Scalar { kind, of: type_of(node) })
    }

    /// The node's SQL, with a parameter in the place of each part that the plan computes.
    pub unsafe fn opaque(&mut self, node: *mut Node) -> IfSupported<(Sql, Vec<Scalar>)> {
        self.template(node, |reader, part| Ok(reader.computed(part)?.map(|kind| Scalar { kind, of: type_of(part) })))
    }

    /// The node's SQL, with a parameter in the place of each part that `cut` reads.
    pub unsafe fn template(
        &mut self,
        node: *mut Node,
        cut: impl Fn(&mut Self, *mut Node) -> IfSupported<Option<Scalar>>,
    ) -> IfSupported<(Sql, Vec<Scalar>)> {
        let (mut arguments, mut failure) = (Vec::new(), None);
        let rest = tree::copy_children(node, &mut |part| match cut(self, part) {
            Ok(argument) => {
                arguments.push(argument?);
                Some(tree::parameter(arguments.len(), part))
            }
            Err(unsupported) => {
                failure = Some(unsupported);
                Some(part)
            }
        });
        failure.map_or_else(|| Ok((tree::deparse(rest), arguments)), Err)
    }

    /// The node's SQL, with a parameter in the place of each of its arguments.
    pub unsafe fn call(&mut self, node: *mut Node) -> IfSupported<(Sql, Vec<Scalar>)> {
        self.template(node, |reader, part| match (*part).type_ {
            NodeTag::T_List | NodeTag::T_TargetEntry | NodeTag::T_SortGroupClause | NodeTag::T_NamedArgExpr => Ok(None),
            _ => reader.scalar(part).map(Some),
        })
    }

    /// What the node is, if its value comes from the plan and not from its own SQL.
    unsafe fn computed(&mut self, node: *mut Node) -> IfSupported<Option<ScalarKind>> {
        // A constant stays one: some SQL syntax takes nothing else.
        if (*node).type_ != NodeTag::T_Const
            && let Some(index) = self.level(0).group_keys.iter().position(|&key| pg_sys::equal(key.cast(), node.cast()))
        {
            return Ok(Some(ScalarKind::GroupKey(index)));
        }
        if let Some(names) = print::named_fields(node) {
            let mut fields = Vec::new();
            for field in list::pointers((*node.cast::<pg_sys::RowExpr>()).args) {
                fields.push(self.scalar(field)?);
            }
            return Ok(Some(ScalarKind::Sql(record_of(&names), fields)));
        }
        Ok(Some(match (*node).type_ {
            NodeTag::T_Var => self.column(node)?,
            NodeTag::T_Aggref => self.aggregate(node)?,
            NodeTag::T_GroupingFunc => self.grouping_call(node)?,
            NodeTag::T_WindowFunc => self.window_call(node)?,
            NodeTag::T_SubLink => self.sublink(node)?,
            NodeTag::T_Param => ScalarKind::Output((*node.cast::<pg_sys::Param>()).paramid as usize - 1),
            _ => return self.negated_sublink(node)?.map_or_else(|| self.clock(node), |kind| Ok(Some(kind))),
        }))
    }

    unsafe fn column(&mut self, node: *mut Node) -> IfSupported<ScalarKind> {
        let var = &*node.cast::<pg_sys::Var>();
        let (levels_up, item, number) = (var.varlevelsup as usize, var.varno as usize - 1, var.varattno as usize);
        let level = self.level(levels_up);
        if !level.mentioned.contains(&(item, number)) {
            level.mentioned.push((item, number));
        }
        if number == 0 {
            if compat::aliased(level.entries[item]).is_some() {
                return unsupported("the whole row of a join");
            }
            level.row_types.insert(item, type_of(node));
        }
        Ok(ScalarKind::Column { levels_up, item, number })
    }

    unsafe fn comparison(&mut self, node: *mut Node) -> IfSupported<Option<ScalarKind>> {
        let Some(call) = list::cast::<pg_sys::OpExpr>(node, NodeTag::T_OpExpr) else { return Ok(None) };
        let [left, right] = list::pointers::<Node>(call.args)[..] else { return Ok(None) };
        let Some(order) = order(call.opno, [left, right].map(|side| pg_sys::exprType(side))) else { return Ok(None) };
        // Under a collation that equates different strings, each side must group as it compares.
        let is_exact = |collation| collation == pg_sys::InvalidOid || pg_sys::get_collation_isdeterministic(collation);
        let agrees = |side| {
            pg_sys::exprCollation(side) == call.inputcollid
                || (is_exact(call.inputcollid) && is_exact(pg_sys::exprCollation(side)))
        };
        if !agrees(left) || !agrees(right) {
            return Ok(None);
        }
        // A `varchar` column is compared as `text`, and is still that column to an index.
        let bare = tree::copy_children(node, &mut |part| match list::cast::<pg_sys::RelabelType>(
            part,
            NodeTag::T_RelabelType,
        ) {
            Some(label)
                if label.relabelformat == pg_sys::CoercionForm::COERCE_IMPLICIT_CAST
                    && label.resulttype == pg_sys::TEXTOID
                    && pg_sys::exprType(label.arg.cast()) == pg_sys::VARCHAROID =>
            {
                Some(label.arg.cast())
            }
            _ => ((*part).type_ != NodeTag::T_List).then_some(part),
        });
        let (sql, sides) = self.call(bare)?;
        let types = [sides[0].of.clone(), sides[1].of.clone()];
        Ok(Some(ScalarKind::Compare(Box::new(Comparison { sql, order, types }), sides)))
    }
}
