//! Reads a CTE. PostgreSQL's rewriter has already turned `SEARCH` and `CYCLE` into further columns of both its terms.
#![allow(unsafe_op_in_unsafe_fn)]

use super::from::set_operation;
use super::reader::TreeReader;
use crate::pg::ffi::{list, text};
use crate::query::syntax::{Cte, IfSupported, SetOperation, Trace};
use pgrx::pg_sys::{self, CommonTableExpr, SetOperationStmt};

impl TreeReader<'_> {
    pub unsafe fn cte(&mut self, cte: &CommonTableExpr) -> IfSupported<Cte> {
        let tree = &*cte.ctequery.cast::<pg_sys::Query>();
        let traces = traces(cte);
        for trace in traces.iter().filter(|trace| !trace.is_path) {
            clear_record(tree, trace.position);
        }
        let mut query = self.query(tree)?;
        // The two terms must stay apart, also where one of them is a union itself.
        if cte.cterecursive
            && let Some(SetOperation::Combined { operands, .. }) = &mut query.set_operation
        {
            let union = &*tree.setOperations.cast::<SetOperationStmt>();
            *operands = vec![set_operation(union.larg), set_operation(union.rarg)];
        }
        let name = text::owned(cte.ctename).unwrap_or_default();
        Ok(Cte { name, query, readers: cte.cterefcount as usize, is_recursive: cte.cterecursive, traces })
    }
}

unsafe fn traces(cte: &CommonTableExpr) -> Vec<Trace> {
    let names = list::strings(cte.ctecolnames);
    let position = |name: &String| names.iter().position(|known| known == name);
    let mut clauses = Vec::new();
    if let Some(search) = cte.search_clause.as_ref() {
        clauses.push((search.search_seq_column, search.search_col_list, !search.search_breadth_first));
    }
    if let Some(cycle) = cte.cycle_clause.as_ref() {
        clauses.push((cycle.cycle_path_column, cycle.cycle_col_list, true));
    }
    let mut traces = Vec::new();
    for (column, fields, is_path) in clauses {
        let fields = list::strings(fields).into_iter().filter_map(|name| Some((position(&name)?, name))).collect();
        if let Some(position) = position(&text::owned(column).unwrap_or_default()) {
            traces.push(Trace { position, fields, is_path });
        }
    }
    traces
}

/// Puts a NULL in the place of the record that the recursive term makes for `SEARCH BREADTH FIRST`. PostgreSQL cannot
/// print that expression, and a plan computes the record from its fields.
unsafe fn clear_record(tree: &pg_sys::Query, position: usize) {
    let union = &*tree.setOperations.cast::<SetOperationStmt>();
    let index = (*union.rarg.cast::<pg_sys::RangeTblRef>()).rtindex as usize - 1;
    let term = &*list::items::<pg_sys::RangeTblEntry>(tree.rtable)[index].subquery;
    let target = list::pointers::<pg_sys::TargetEntry>(term.targetList)[position];
    (*target).expr = pg_sys::makeNullConst(pg_sys::RECORDOID, -1, pg_sys::InvalidOid).cast();
}
