//! Reads the clauses of one query level.
#![allow(unsafe_op_in_unsafe_fn)]

use super::from::set_operation;
use super::literal::folded_integer;
use super::reader::{QueryLevel, TreeReader, target_index};
use crate::pg::ffi::{compat, list, text};
use crate::pg::relation::types::operator;
use crate::plan::Literal;
use crate::query::syntax::{Distinct, Grouping, IfSupported, Limit, Query, Scalar, ScalarKind, SortBy, unsupported};
use crate::sql::Type;
use pgrx::pg_sys::{self, Node, NodeTag, SortGroupClause, TargetEntry};

const DEEPEST_NESTING: usize = 200;

impl<'a> TreeReader<'a> {
    pub unsafe fn query(&mut self, tree: &'a pg_sys::Query) -> IfSupported<Query> {
        pg_sys::check_stack_depth();
        if self.levels.len() >= DEEPEST_NESTING {
            return unsupported(&format!("subqueries and views nested over {DEEPEST_NESTING} deep"));
        }
        self.levels.push(QueryLevel {
            entries: list::items(tree.rtable),
            windows: list::items(tree.windowClause),
            has_grouping_sets: !tree.groupingSets.is_null(),
            ..QueryLevel::default()
        });

        let mut query = Query { from: self.joined(tree.jointree.cast())?, ..Query::default() };
        for cte in list::items::<pg_sys::CommonTableExpr>(tree.cteList) {
            query.ctes.push(self.cte(cte)?);
        }
        if !tree.setOperations.is_null() {
            query.set_operation = Some(set_operation(tree.setOperations));
        }
        let mut item_kinds = Vec::new();
        for index in 0..self.level().entries.len() {
            item_kinds.push(self.item(index)?);
        }
        self.select_list_and_grouping(tree, &mut query)?;
        self.windows(tree, &mut query);
        query.order = self.sort_keys(tree, tree.sortClause);
        query.distinct = self.distinct(tree)?;
        query.limit = self.limit(tree)?;
        // Only now is it known which columns of each item are mentioned.
        for (index, kind) in item_kinds.into_iter().enumerate() {
            query.items.push(self.finish_item(index, kind)?);
        }
        query.arguments = self.level().arguments.drain(..).map(|(_, argument)| argument).collect();
        self.levels.pop();
        Ok(query)
    }

    unsafe fn select_list_and_grouping(&mut self, tree: &pg_sys::Query, query: &mut Query) -> IfSupported<()> {
        let targets = list::items::<TargetEntry>(tree.targetList);
        let group_clauses = list::items::<SortGroupClause>(tree.groupClause);
        let key_references: Vec<u32> = group_clauses.iter().map(|clause| clause.tleSortGroupRef).collect();
        let mut key_nodes = Vec::new();
        let mut keys = Vec::new();
        for &reference in &key_references {
            let node = self.plain(targets[target_index(tree.targetList, reference)].expr.cast());
            keys.push(self.target(node)?);
            key_nodes.push(node);
        }

        self.level().group_keys = key_nodes;
        for target in &targets {
            if let Some(index) = key_references.iter().position(|&reference| reference == target.ressortgroupref) {
                query.targets.push(Scalar { kind: ScalarKind::GroupKey(index), of: keys[index].of.clone() });
            } else {
                let node = self.plain(target.expr.cast());
                query.targets.push(self.target(node)?);
            }
        }
        self.add_row_fields(&targets, query)?;
        query.width = targets.iter().filter(|target| !target.resjunk).count();
        query.names =
            targets[..query.width].iter().map(|target| text::owned(target.resname).unwrap_or_default()).collect();
        if tree.hasAggs || !keys.is_empty() || !tree.havingQual.is_null() || !tree.groupingSets.is_null() {
            query.grouping = Some(self.grouping(tree, keys, &key_references)?);
        }
        self.level().group_keys.clear();
        Ok(())
    }

    unsafe fn target(&mut self, node: *mut Node) -> IfSupported<Scalar> {
        let scalar = self.scalar(node)?;
        if pg_sys::expression_returns_set(node) {
            return Ok(Scalar { of: scalar.of.clone(), kind: ScalarKind::Set(Box::new(scalar)) });
        }
        Ok(scalar)
    }

    /// Adds a target for each field of a row that is only a sort key, as in `ORDER BY (a, b)`. See [`Self::sort_keys`].
    unsafe fn add_row_fields(&mut self, targets: &[&TargetEntry], query: &mut Query) -> IfSupported<()> {
        for (index, target) in targets.iter().enumerate() {
            if target.resjunk
                && let Some(row) = list::cast::<pg_sys::RowExpr>(target.expr.cast(), NodeTag::T_RowExpr)
            {
                for field in list::pointers(row.args) {
                    self.level().fields.entry(index).or_default().push(query.targets.len());
                    query.targets.push(self.expression(field)?);
                }
            }
        }
        Ok(())
    }

    /// Must come after the select list, where the aggregates are found.
    unsafe fn grouping(
        &mut self,
        tree: &pg_sys::Query,
        keys: Vec<Scalar>,
        key_references: &[u32],
    ) -> IfSupported<Grouping> {
        let having = self.filter(tree.havingQual)?;
        let key_indexes = |references: *mut pg_sys::List| {
            list::cells(references)
                .iter()
                .filter_map(|cell| key_references.iter().position(|&reference| reference == cell.int_value as u32))
                .collect()
        };
        let mut sets = None;
        if !tree.groupingSets.is_null() {
            let expanded = compat::grouping_sets(tree.groupingSets, tree.groupDistinct, -1);
            sets = Some(list::pointers(expanded).into_iter().map(key_indexes).collect());
        }
        let level = self.level();
        Ok(Grouping {
            keys,
            sets,
            grouping_calls: level.grouping_calls.drain(..).map(key_indexes).collect(),
            aggregates: level.aggregates.drain(..).map(|(_, call)| call).collect(),
            having,
            has_dependents: !tree.constraintDeps.is_null(),
        })
    }

    /// A row such as `(a, b)` cannot be stored. It sorts as its fields do, with NULL as their highest value.
    pub unsafe fn sort_keys(&mut self, tree: &pg_sys::Query, clauses: *mut pg_sys::List) -> Vec<SortBy> {
        let mut keys = Vec::new();
        for clause in list::items::<SortGroupClause>(clauses) {
            let target = target_index(tree.targetList, clause.tleSortGroupRef);
            let operator = operator(clause.sortop);
            if matches!(operator.as_str(), "<" | ">")
                && let Some(fields) = self.level().fields.get(&target)
            {
                let nulls_first = operator.as_str() == ">";
                keys.extend(fields.iter().map(|&target| SortBy { target, operator: operator.clone(), nulls_first }));
            } else {
                keys.push(SortBy { target, operator, nulls_first: clause.nulls_first });
            }
        }
        keys
    }

    unsafe fn distinct(&mut self, tree: &pg_sys::Query) -> IfSupported<Option<Distinct>> {
        if tree.hasDistinctOn && tree.hasTargetSRFs {
            unsupported("DISTINCT ON with a set-returning function in the select list")
        } else if tree.distinctClause.is_null() {
            Ok(None)
        } else if tree.hasDistinctOn {
            Ok(Some(Distinct::On(self.sort_keys(tree, tree.distinctClause))))
        } else {
            Ok(Some(Distinct::Rows))
        }
    }

    unsafe fn limit(&mut self, tree: &pg_sys::Query) -> IfSupported<Option<Limit>> {
        let count = self.row_count(tree.limitCount)?;
        let offset = self.row_count(tree.limitOffset)?;
        if count.is_none() && offset.is_none() {
            return Ok(None);
        }
        let with_ties = tree.limitOption == pg_sys::LimitOption::LIMIT_OPTION_WITH_TIES;
        Ok(Some(Limit { count, offset, with_ties }))
    }

    /// The value of `LIMIT` or `OFFSET`. `None` if the clause is absent or NULL, as `LIMIT ALL` is.
    unsafe fn row_count(&mut self, node: *mut Node) -> IfSupported<Option<Scalar>> {
        if node.is_null() {
            return Ok(None);
        }
        let constant = list::cast::<pg_sys::Const>(pg_sys::strip_implicit_coercions(node), NodeTag::T_Const);
        if constant.is_some_and(|constant| constant.constisnull) {
            return Ok(None);
        }
        if !pg_sys::checkExprHasSubLink(node)
            && let Some(count) = folded_integer(node)
        {
            if count < 0 {
                return unsupported("a negative LIMIT or OFFSET");
            }
            return Ok(Some(Scalar { kind: ScalarKind::Literal(Literal::integer(count)), of: Type::bigint() }));
        }
        Ok(Some(self.expression(node)?))
    }
}
