//! Reads expressions.
//!
//! freshet does not need to understand most of an expression. The parts that a plan has to compute are cut out:
//! columns, aggregates, window calls, subqueries and the clock. A parameter takes the place of each, and PostgreSQL
//! prints the rest. So `round(sum(amount) / 100, digits)` becomes `round($1 / 100, $2)` with two arguments.
#![allow(unsafe_op_in_unsafe_fn)]

use super::from::record_of;
use super::literal::literal;
use super::reader::{TreeReader, position_of};
use crate::pg::ffi::{compat, list, print, tree};
use crate::pg::relation::types::type_of;
use crate::query::syntax::{IfSupported, Scalar, ScalarKind, unsupported};
use crate::sql::Sql;
use pgrx::pg_sys::{self, Node, NodeTag};

impl TreeReader<'_> {
    pub unsafe fn expression(&mut self, node: *mut Node) -> IfSupported<Scalar> {
        let node = self.plain(node);
        self.scalar(node)
    }

    /// The parts of a conjunction. A null node has none.
    pub unsafe fn conditions(&mut self, node: *mut Node) -> IfSupported<Vec<Scalar>> {
        let mut conditions = Vec::new();
        if let Some(conjunction) = list::cast::<pg_sys::BoolExpr>(node, NodeTag::T_BoolExpr)
            && conjunction.boolop == pg_sys::BoolExprType::AND_EXPR
        {
            for part in list::pointers(conjunction.args) {
                conditions.extend(self.conditions(part)?);
            }
        } else if !node.is_null() {
            conditions.push(self.expression(node)?);
            conditions.extend(self.same_hashes(node)?);
        }
        Ok(conditions)
    }

    /// A copy in which the columns of joins are replaced by those of the joined items.
    pub unsafe fn plain(&mut self, node: *mut Node) -> *mut Node {
        tree::copy(node, &mut |part| {
            let var = list::cast::<pg_sys::Var>(part, NodeTag::T_Var)?;
            Some(self.plain_column(var))
        })
    }

    unsafe fn plain_column(&mut self, var: &pg_sys::Var) -> *mut Node {
        let entry = self.outer_level(var.varlevelsup as usize).entries[var.varno as usize - 1];
        if let Some(columns) = compat::aliased(entry)
            && var.varattno > 0
        {
            let aliased = list::copy(list::pointers(columns)[var.varattno as usize - 1]);
            pg_sys::IncrementVarSublevelsUp(aliased, var.varlevelsup as i32, 0);
            return self.plain(aliased);
        }
        let copy = list::zeroed();
        *copy = compat::without_nulling(*var);
        copy.cast()
    }

    /// Like [`Self::expression`], for a node that is [`Self::plain`] already.
    pub unsafe fn scalar(&mut self, node: *mut Node) -> IfSupported<Scalar> {
        pg_sys::check_stack_depth();
        let kind = if let Some(kind) = self.computed(node)? {
            kind
        } else if let Some(kind) = self.comparison(node)? {
            kind
        } else if let Some(literal) = literal(node) {
            ScalarKind::Literal(literal)
        } else {
            let (sql, arguments) = self.opaque(node)?;
            ScalarKind::Sql(sql, arguments)
        };
        Ok(Scalar { kind, of: type_of(node) })
    }

    pub unsafe fn scalars(&mut self, nodes: *mut pg_sys::List) -> IfSupported<Vec<Scalar>> {
        list::pointers(nodes).into_iter().map(|node| self.scalar(node)).collect()
    }

    /// The node's SQL, with a parameter in the place of each part that the plan computes.
    pub unsafe fn opaque(&mut self, node: *mut Node) -> IfSupported<(Sql, Vec<Scalar>)> {
        self.template(node, |reader, part| match reader.computed(part)? {
            Some(kind) => Ok(Some(Scalar { kind, of: type_of(part) })),
            None => reader.comparison_with_bound(part),
        })
    }

    /// The node's SQL, with a parameter in the place of each of its arguments.
    pub unsafe fn call(&mut self, node: *mut Node) -> IfSupported<(Sql, Vec<Scalar>)> {
        self.template(node, |reader, part| match (*part).type_ {
            NodeTag::T_List | NodeTag::T_TargetEntry | NodeTag::T_SortGroupClause | NodeTag::T_NamedArgExpr => Ok(None),
            _ => reader.scalar(part).map(Some),
        })
    }

    /// The node's SQL, with a parameter in the place of each part that `cut` reads.
    unsafe fn template(
        &mut self,
        node: *mut Node,
        cut: impl Fn(&mut Self, *mut Node) -> IfSupported<Option<Scalar>>,
    ) -> IfSupported<(Sql, Vec<Scalar>)> {
        let mut arguments = Vec::new();
        // The walk is PostgreSQL's and cannot be left early, so a failure waits until it is over.
        let mut failure = None;
        let rest = tree::copy_children(node, &mut |part| match cut(self, part) {
            Ok(None) => None,
            Ok(Some(argument)) => {
                arguments.push(argument);
                Some(tree::parameter(arguments.len(), part))
            }
            Err(unsupported) => {
                failure = Some(unsupported);
                Some(part)
            }
        });
        match failure {
            Some(unsupported) => Err(unsupported),
            None => Ok((tree::deparse(rest), arguments)),
        }
    }

    /// What the node is, if its value comes from the plan and not from its own SQL.
    unsafe fn computed(&mut self, node: *mut Node) -> IfSupported<Option<ScalarKind>> {
        // A constant is not replaced by a key of the same value, because some SQL syntax takes only constants.
        if (*node).type_ != NodeTag::T_Const
            && let Some(index) = position_of(node, self.level().group_keys.iter().copied())
        {
            // In a set that lacks such a key, PostgreSQL takes NULL or the value, as its version and its plan have it.
            if self.level().has_grouping_sets && !pg_sys::contain_vars_of_level(node, 0) {
                return unsupported("an expression over a key of grouping sets that reads no column");
            }
            return Ok(Some(ScalarKind::GroupKey(index)));
        }
        if let Some(names) = print::named_fields(node) {
            let fields = self.scalars((*node.cast::<pg_sys::RowExpr>()).args)?;
            return Ok(Some(ScalarKind::Sql(record_of(&names), fields)));
        }
        Ok(match (*node).type_ {
            NodeTag::T_Var => Some(self.column(node)?),
            NodeTag::T_Aggref => Some(self.aggregate(node)?),
            NodeTag::T_GroupingFunc => Some(self.grouping_call(node)),
            NodeTag::T_WindowFunc => Some(self.window_call(node)?),
            NodeTag::T_SubLink => Some(self.sublink(node)?),
            NodeTag::T_Param => Some(ScalarKind::Output((*node.cast::<pg_sys::Param>()).paramid as usize - 1)),
            NodeTag::T_CoalesceExpr => self.marked_argument(node)?,
            NodeTag::T_BoolExpr => self.negated_sublink(node)?,
            _ => self.clock(node)?,
        })
    }

    unsafe fn column(&mut self, node: *mut Node) -> IfSupported<ScalarKind> {
        let var = &*node.cast::<pg_sys::Var>();
        let levels_up = var.varlevelsup as usize;
        let item = var.varno as usize - 1;
        let number = var.varattno as usize;
        let level = self.outer_level(levels_up);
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
}
