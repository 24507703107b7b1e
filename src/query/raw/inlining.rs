//! Replaces each call of a SQL function by the function's body, so that the tables in the body become sources.
//!
//! With `tier_of(int)` as `SELECT tier FROM customers WHERE id = $1`, the query `SELECT tier_of(buyer) FROM sales`
//! becomes `SELECT (SELECT tier FROM customers WHERE id = sales.buyer LIMIT 1) FROM sales`.
//! `docs/design/functions.md` explains the method.
#![allow(unsafe_op_in_unsafe_fn)]

use super::argument::parameter_index;
use super::call_graph::CallGraph;
use super::function::CalledFunction;
use super::sql_function::{SqlCall, follows_search_path};
use super::stand_in::StandIn;
use super::statement::Statement;
use crate::catalog::streams;
use crate::error::{Error, Result};
use crate::pg::ffi::{compat, list, text, tree};
use crate::pg::relation::Persistence;
use pgrx::pg_sys::{self, Node, NodeTag, Query, RangeTblEntry, RangeTblFunction};
use std::collections::BTreeSet;

/// An argument is copied for each of its mentions, so nested calls can multiply.
const MOST_CALLS: usize = 1000;

const UNFIT_RESULT: &str = "whose result no subquery can give in this place";

pub struct Inlined {
    pub statement: Statement,
    /// Texts that change when the meaning of an inlined function does. There are none if nothing was inlined.
    pub definitions: BTreeSet<String>,
    /// What the names in each body that is a string stand for. A rename can change that, though no definition changes.
    pub resolved_bodies: BTreeSet<String>,
    /// Why a call that may read tables is still there, as users see it.
    pub refusal: Option<String>,
}

impl Statement {
    /// Needs the rights and the search path of the query's owner, and a query that has been [`Self::rewritten`].
    pub fn inlined(&self) -> Result<Inlined> {
        let inlined = Inlined {
            statement: self.copy(),
            definitions: BTreeSet::new(),
            resolved_bodies: BTreeSet::new(),
            refusal: None,
        };
        let mut inliner = Inliner { inlined, graph: CallGraph::default(), calls: 0, failure: None };
        // SAFETY: the copy is a valid query, and so is the result of replacing calls in it.
        let statement = unsafe { Self::from_raw(inliner.expand(inliner.inlined.statement.as_ptr().cast()).cast()) };
        match inliner.failure {
            Some(error) => Err(error),
            None => Ok(Inlined { statement, ..inliner.inlined }),
        }
    }
}

struct Inliner {
    inlined: Inlined,
    graph: CallGraph,
    calls: usize,
    /// The walk is PostgreSQL's and cannot be left early, so an error waits until it is over.
    failure: Option<Error>,
}

impl Inliner {
    /// A copy of the tree without the calls that can be inlined. Goes from the outside in, so that a call in an argument
    /// is inlined where the argument has landed.
    unsafe fn expand(&mut self, node: *mut Node) -> *mut Node {
        tree::copy_levels(node, &mut |part, _| {
            if self.failure.is_some() {
                return Some(part);
            }
            self.replacement(part).unwrap_or_else(|error| {
                self.failure = Some(error);
                Some(part)
            })
        })
    }

    unsafe fn replacement(&mut self, node: *mut Node) -> Result<Option<*mut Node>> {
        if let Some(level) = list::cast::<Query>(node, NodeTag::T_Query) {
            for entry in list::pointers::<RangeTblEntry>(level.rtable) {
                self.inline_in_from(node.cast(), entry)?;
            }
            return Ok(None);
        }
        if let Some(function) = list::cast::<RangeTblFunction>(node, NodeTag::T_RangeTblFunction) {
            // A call that is still in `FROM` must stay a call, but its arguments need not.
            let call = function.funcexpr.cast::<pg_sys::FuncExpr>();
            if SqlCall::of(function.funcexpr).is_none() {
                return Ok(None);
            }
            (*call).args = self.expand((*call).args.cast()).cast();
            return Ok(Some(node));
        }
        let selection = selection_from_record(node);
        let called = selection.map_or(node, |selection| selection.arg.cast());
        let Some(call) = SqlCall::of(called) else { return Ok(None) };
        let Some(body) = self.body_to_inline(&call)? else { return Ok(None) };
        let stand_in = StandIn::new(&call, &body);
        let expression = match selection {
            Some(selection) => stand_in.field(selection.fieldnum)?,
            None => stand_in.expression()?,
        };
        match expression {
            Some(expression) => Ok(Some(self.expand(expression))),
            None => Ok(self.refuse(&call, UNFIT_RESULT)),
        }
    }

    /// Turns an entry that calls a SQL function into a subquery.
    unsafe fn inline_in_from(&mut self, level: *mut Query, entry: *mut RangeTblEntry) -> Result<()> {
        let functions = list::items::<RangeTblFunction>((*entry).functions);
        for function in &functions {
            let Some(call) = SqlCall::of(function.funcexpr) else { continue };
            let Some(body) = self.body_to_inline(&call)? else { continue };
            let subquery = if functions.len() > 1 {
                self.refuse(&call, "which shares ROWS FROM with another function")
            } else {
                StandIn::new(&call, &body).subquery(level, &*entry)?.or_else(|| self.refuse(&call, UNFIT_RESULT))
            };
            if let Some(subquery) = subquery {
                make_subquery(&mut *entry, subquery);
            }
        }
        Ok(())
    }

    /// `None` for a call that is to stay, either because its arguments alone decide its result or with a refusal.
    unsafe fn body_to_inline(&mut self, call: &SqlCall) -> Result<Option<Statement>> {
        let reached = self.graph.reached_from(call)?;
        if call.is_immutable && !reached.has_hidden_input {
            return Ok(None);
        }
        if reached.is_recursive {
            return Ok(self.refuse(call, "which is recursive"));
        }
        self.calls += 1;
        if self.calls > MOST_CALLS {
            return Ok(self.refuse(call, &format!("which is among over {MOST_CALLS} calls of SQL functions")));
        }
        if let Some(cause) = fault_of_call(call) {
            return Ok(self.refuse(call, &cause));
        }
        let Some(body) = call.body()? else { return Ok(self.refuse(call, "whose body is not one plain SELECT")) };
        if let Some(cause) = fault_of_body(call, &body)? {
            return Ok(self.refuse(call, &cause));
        }
        self.inlined.definitions.extend(CalledFunction::new(call.function()).definition());
        if call.has_text_body {
            self.inlined.resolved_bodies.insert(body.printed_roughly());
        }
        Ok(Some(body))
    }

    /// Notes the first cause. Gives `None`, for the caller to pass on.
    unsafe fn refuse<T>(&mut self, call: &SqlCall, cause: &str) -> Option<T> {
        let name = CalledFunction::new(call.function()).name;
        self.inlined.refusal.get_or_insert(format!("it calls {name}(), {cause}"));
        None
    }
}

/// The node, if it takes one field of the `record` that a call returns.
unsafe fn selection_from_record<'a>(node: *mut Node) -> Option<&'a pg_sys::FieldSelect> {
    let selection = list::cast::<pg_sys::FieldSelect>(node, NodeTag::T_FieldSelect)?;
    let call = list::cast::<pg_sys::FuncExpr>(selection.arg.cast(), NodeTag::T_FuncExpr)?;
    if call.funcresulttype == pg_sys::RECORDOID && !call.funcretset { Some(selection) } else { None }
}

/// Why the body would mean something else in the place of the call, whatever it is.
unsafe fn fault_of_call(call: &SqlCall) -> Option<String> {
    if call.is_security_definer {
        return Some("which is SECURITY DEFINER".into());
    }
    if let Some(setting) = call.other_settings.first() {
        return Some(format!("which sets {setting}"));
    }
    if !compat::may_execute(call.function()) {
        return Some("which the owner may not execute".into());
    }
    if pg_sys::expression_returns_set(call.expression.args.cast()) {
        return Some("with a set-returning function in an argument".into());
    }
    None
}

unsafe fn fault_of_body(call: &SqlCall, body: &Statement) -> Result<Option<String>> {
    let usage = body.usage();
    if body.columns().is_empty() {
        return Ok(Some("whose body selects no column".into()));
    }
    if let Some(table) = usage.relations().find(|relation| relation.persistence() == Persistence::Temporary) {
        return Ok(Some(format!("which reads the temporary {}", table.described())));
    }
    if let Some(stream) = streams::among(&usage.relations().collect())?.first() {
        return Ok(Some(format!("which reads the stream {}", stream.view)));
    }
    if call.search_path.is_some()
        && let Some(inner) = usage.functions.iter().find(|inner| follows_search_path(inner.oid))
    {
        return Ok(Some(format!("which sets search_path for {}() too", inner.name)));
    }
    if changes_a_collation(call, body) {
        return Ok(Some("whose body sees an argument under another collation".into()));
    }
    Ok(None)
}

unsafe fn changes_a_collation(call: &SqlCall, body: &Statement) -> bool {
    let arguments = call.arguments();
    let mut differs = false;
    tree::walk(body.as_ptr().cast(), &mut |node| {
        if let Some(index) = parameter_index(node) {
            differs |= pg_sys::exprCollation(node) != pg_sys::exprCollation(arguments[index]);
        }
    });
    differs
}

/// The entry keeps its place and the names of its columns, so all that refers to it stays as it is.
unsafe fn make_subquery(entry: &mut RangeTblEntry, subquery: *mut Query) {
    for (index, name) in list::pointers::<pg_sys::String>((*entry.eref).colnames).into_iter().enumerate() {
        if *(*name).sval == 0 {
            (*name).sval = text::palloc(&format!("dropped {index}"));
        }
    }
    entry.rtekind = pg_sys::RTEKind::RTE_SUBQUERY;
    entry.subquery = subquery;
    entry.alias = entry.eref;
    entry.functions = std::ptr::null_mut();
    entry.funcordinality = false;
}
