//! The calls of functions that have rules in `functions/`.
//!
//! Which rule fits, and whether PostgreSQL or the user has a function for the call, depends on the types of the
//! arguments. So each such call gets a stand-in, and its arguments are analyzed when the analyzer comes to that.
//!
//! Each function is `unsafe` because its nodes must be valid. Every node is cast by its tag, or by the list that it is in.
#![allow(unsafe_op_in_unsafe_fn)]

use super::lookups::{self, Callee};
use super::template::{self, Templates};
use super::{raw_tree, stand_in};
use crate::dialect::functions::{self, Argument, Kind, Precedence, Rewrite, Rule};
use crate::dialect::meaning::Meaning;
use crate::error::{Error, Result};
use crate::pg::ffi::{list, text};
use pgrx::pg_sys::{self, ColumnRef, FuncCall, Node, NodeTag, ParseState};
use std::cell::Cell;
use std::collections::BTreeSet;

const FAMILY: &str = "freshet: call";

pub struct Calls {
    all: Vec<Call>,
    meaning: Meaning,
    pub templates: Templates,
    /// Whether a call is known not to have PostgreSQL's meaning.
    pub is_any_foreign: Cell<bool>,
}

struct Call {
    name: String,
    /// The analyzer writes into what it reads, so it gets only copies of this.
    raw: FuncCall,
    /// Whether a function of that name takes so many arguments.
    may_be_known: bool,
}

impl Calls {
    /// Puts a stand-in in the place of each call that has rules, but for those of `own_functions`.
    pub unsafe fn replace(nodes: &[*mut FuncCall], meaning: Meaning, own_functions: &BTreeSet<String>) -> Self {
        const { assert!(size_of::<ColumnRef>() <= size_of::<FuncCall>()) };
        let mut all = Vec::new();
        for &node in nodes {
            let raw = *node;
            let Some(name) = name_with_rules(&raw).filter(|name| !own_functions.contains(name)) else { continue };
            *node.cast::<ColumnRef>() = stand_in::new(FAMILY, all.len(), &name, raw.location);
            let may_be_known = lookups::has_function(raw.funcname, list::cells(raw.args).len());
            all.push(Call { name, raw, may_be_known });
        }
        let is_any_foreign = Cell::new(all.iter().any(|call| !call.may_be_known));
        Self { all, meaning, templates: Templates::default(), is_any_foreign }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// `None` if the reference is not the stand-in for a call.
    pub unsafe fn resolve(&self, state: *mut ParseState, reference: *mut ColumnRef) -> Option<Result<*mut Node>> {
        let call = self.all.get(stand_in::number(reference, FAMILY)?)?;
        Some(self.analyze(state, call))
    }

    unsafe fn analyze(&self, state: *mut ParseState, call: &Call) -> Result<*mut Node> {
        let raw = &mut *list::copy((&raw const call.raw).cast_mut());
        let rules = functions::rules_for(&call.name);
        let (values, arguments) = analyze_arguments(state, raw, rules);
        let callee = if call.may_be_known { callee(raw, &values) } else { Callee::Missing };
        let has_clauses =
            raw.agg_distinct || !raw.agg_order.is_null() || !raw.agg_filter.is_null() || !raw.over.is_null();
        let usable = rules.iter().filter(|rule| self.outranks(rule, callee) && (rule.is_aggregate() || !has_clauses));
        if let Some(rewrite) = usable.filter_map(|rule| rule.rewrite(&arguments)).next() {
            self.is_any_foreign.set(true);
            return Ok(self.analyze_rewrite(state, call, &rewrite, values));
        }
        if !call.may_be_known || values.iter().any(|value| value.is_null()) {
            self.is_any_foreign.set(true);
            return Err(no_rule(&call.name, rules, &values, &arguments));
        }
        let locations = values.iter().map(|&value| pg_sys::exprLocation(value));
        raw.args = list::of(locations.enumerate().map(|(position, location)| template::parameter(position, location)));
        Ok(self.templates.analyze(state, std::ptr::from_mut(raw).cast(), &call.name, &values))
    }

    fn outranks(&self, rule: &Rule, callee: Callee) -> bool {
        match callee {
            Callee::Missing => true,
            Callee::Builtin => {
                rule.precedence == Precedence::WithSnowflakesMeaning && self.meaning == Meaning::Snowflake
            }
            Callee::Users => false,
        }
    }

    unsafe fn analyze_rewrite(
        &self,
        state: *mut ParseState,
        call: &Call,
        rewrite: &Rewrite,
        mut values: Vec<*mut Node>,
    ) -> *mut Node {
        for (value, literal_type) in values.iter_mut().zip(&rewrite.literal_types) {
            if let Some(of) = literal_type {
                let cast = template::parse(&format!("CAST($1 AS {of})"), pg_sys::exprLocation(*value));
                *value = self.templates.analyze(state, cast, &call.name, &[*value]);
            }
        }
        let expression = template::parse(&rewrite.expression, call.raw.location);
        template::add_clauses(expression, &call.raw);
        self.templates.analyze(state, expression, &call.name, &values)
    }
}

/// A call with a schema, with named arguments or with `VARIADIC` is PostgreSQL's.
unsafe fn name_with_rules(call: &FuncCall) -> Option<String> {
    let [name] = &list::strings(call.funcname)[..] else { return None };
    let has_named_argument = list::items::<Node>(call.args).iter().any(|node| node.type_ == NodeTag::T_NamedArgExpr);
    let is_plain = !has_named_argument && !call.func_variadic;
    (is_plain && !functions::rules_for(name).is_empty()).then(|| name.clone())
}

/// Gives each argument's value, and what the rules need to know of it. A date part that is no column has a null value.
unsafe fn analyze_arguments(
    state: *mut ParseState,
    call: &FuncCall,
    rules: &[&Rule],
) -> (Vec<*mut Node>, Vec<Argument>) {
    let mut values = Vec::new();
    let mut arguments = Vec::new();
    for (position, raw) in list::pointers::<Node>(call.args).into_iter().enumerate() {
        let name = raw_tree::bare_name(raw);
        let may_be_date_part = rules.iter().any(|rule| rule.signature.date_part_position() == Some(position));
        let is_column =
            |name: &String| !pg_sys::colNameToVar(state, text::palloc(name), false, call.location).is_null();
        if may_be_date_part && name.as_ref().is_some_and(|name| !is_column(name)) {
            values.push(std::ptr::null_mut());
            arguments.push(Argument { kind: Kind::Other, word: name });
            continue;
        }
        let word = name.or_else(|| raw_tree::string_literal(raw));
        let value = pg_sys::transformExpr(state, raw, (*state).p_expr_kind);
        values.push(value);
        arguments.push(Argument { kind: lookups::kind(pg_sys::exprType(value)), word });
    }
    (values, arguments)
}

unsafe fn callee(call: &FuncCall, values: &[*mut Node]) -> Callee {
    if values.iter().any(|value| value.is_null()) || values.len() > pg_sys::FUNC_MAX_ARGS as usize {
        return Callee::Missing;
    }
    let mut types: Vec<pg_sys::Oid> = values.iter().map(|&value| pg_sys::exprType(value)).collect();
    lookups::callee(call.funcname, list::of(values.iter().copied()), &mut types)
}

unsafe fn no_rule(name: &str, rules: &[&Rule], values: &[*mut Node], arguments: &[Argument]) -> Error {
    let mut given = Vec::new();
    for (&value, argument) in values.iter().zip(arguments) {
        let is_word = value.is_null() || argument.kind == Kind::Untyped;
        let word = argument.word.clone().filter(|_| is_word);
        given.extend(word.or_else(|| text::owned(pg_sys::format_type_be(pg_sys::exprType(value)))));
    }
    let forms: Vec<String> = rules.iter().map(|rule| format!("({})", rule.signature.shown())).collect();
    Error::NoSuchForm { call: format!("{name}({})", given.join(", ")), forms: forms.join(", ") }
}
