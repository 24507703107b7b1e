//! All that a query reads and calls, at any depth.

use super::clock;
use crate::pg::ffi::{compat, list, text, tree};
use crate::pg::relation::types::is_builtin;
use crate::pg::relation::{Column, Relation, RelationKind};
use pgrx::pg_sys::{self, Node, NodeTag, Oid};
use std::collections::BTreeSet;
use std::ffi::c_void;

#[derive(Default)]
pub struct QueryUsage {
    pub reads: Vec<Read>,
    pub functions: Vec<CalledFunction>,
    /// Each relation that is a constant argument of a function, with that function.
    pub relation_arguments: Vec<(CalledFunction, Relation)>,
    /// A construct through which the result changes though no row does.
    pub obstacle: Option<String>,
    pub locks_rows: bool,
    pub reads_clock: bool,
    pub has_sublinks: bool,
}

pub struct Read {
    pub relation: Relation,
    pub columns: Vec<Column>,
    /// Whether the current user's rights count, and not those of a view's owner.
    pub is_direct: bool,
}

pub struct CalledFunction {
    oid: Oid,
    pub name: String,
    pub volatility: Volatility,
    pub is_builtin: bool,
}

pub enum Volatility {
    Immutable,
    Stable,
    Volatile,
}

impl CalledFunction {
    /// # Safety
    /// The function exists.
    unsafe fn new(oid: Oid) -> Self {
        // SAFETY: promised by the caller.
        let (name, volatility) = unsafe { (text::owned(pg_sys::get_func_name(oid)), pg_sys::func_volatile(oid)) };
        let volatility = match volatility as u8 {
            pg_sys::PROVOLATILE_IMMUTABLE => Volatility::Immutable,
            pg_sys::PROVOLATILE_STABLE => Volatility::Stable,
            _ => Volatility::Volatile,
        };
        Self { oid, name: name.unwrap_or_default(), volatility, is_builtin: is_builtin(oid) }
    }

    /// Whether it is the extension's function of that name.
    pub fn is_freshets(&self, name: &str) -> bool {
        // SAFETY: the function exists, and the result is null or a C string.
        let schema = || unsafe { text::owned(pg_sys::get_namespace_name(pg_sys::get_func_namespace(self.oid))) };
        self.name == name && schema().as_deref() == Some("freshet")
    }

    /// Text that changes when users replace the function. An aggregate's names its parts.
    pub fn definition(&self) -> Option<String> {
        // SAFETY: `pg_get_functiondef` takes the OID of anything but an aggregate, and gives text or NULL.
        unsafe {
            if let Some((parts, initial)) = aggregate_parts(self.oid) {
                let parts: Vec<String> = parts.into_iter().map(|it| Self::new(it).name).collect();
                return Some(format!("{} {parts:?} {initial:?}", self.name));
            }
            (!self.is_builtin)
                .then(|| pgrx::direct_function_call::<&[u8]>(pg_sys::pg_get_functiondef, &[Some(self.oid.into())]))?
                .map(text::decode)
        }
    }
}

/// The functions and the initial states of a user's aggregate, which calls itself `IMMUTABLE` whatever they are.
fn aggregate_parts(function: Oid) -> Option<(Vec<Oid>, [Option<String>; 2])> {
    const CACHE: i32 = pg_sys::SysCacheIdentifier::AGGFNOID as i32;
    // Columns of `pg_aggregate`, which has no binding: `aggtransfn` to `aggmfinalfn`, `agginitval` and `aggminitval`.
    let (functions, states) = (4..=11, [21, 22]);
    // SAFETY: those columns are of the types `regproc` and `text`, and are read before the row is released.
    unsafe {
        let row = (!is_builtin(function)).then(|| pg_sys::SearchSysCache1(CACHE, function.into()))?.as_mut()?;
        let mut column = |number| {
            let mut is_null = false;
            Some(pg_sys::SysCacheGetAttr(CACHE, row, number, &mut is_null)).filter(|it| !is_null && it.value() != 0)
        };
        let functions = functions.filter_map(|number| Some(Oid::from(column(number)?.value() as u32))).collect();
        let states = states.map(|number| text::owned(pg_sys::text_to_cstring(column(number)?.cast_mut_ptr())));
        pg_sys::ReleaseSysCache(row);
        Some((functions, states))
    }
}

/// # Safety
/// The query is valid, and what it reads is locked.
pub unsafe fn survey(query: *mut pg_sys::Query) -> QueryUsage {
    extern "C-unwind" fn note(function: Oid, found: *mut c_void) -> bool {
        // SAFETY: the context is the set below.
        unsafe { (*found.cast::<BTreeSet<u32>>()).insert(function.to_u32()) };
        false
    }
    let (mut survey, mut functions) = (QueryUsage::default(), BTreeSet::<u32>::new());
    // SAFETY: each node is cast by its tag.
    unsafe {
        tree::walk(query.cast(), &mut |node: *mut Node| {
            if clock::reading(node).is_some() {
                survey.reads_clock = true;
                return;
            }
            pg_sys::check_functions_in_node(node, Some(note), (&raw mut functions).cast());
            if let Some(query) = list::cast(node, NodeTag::T_Query) {
                survey.level(query);
            } else if let Some(call) = list::cast(node, NodeTag::T_FuncExpr) {
                survey.call(call);
            } else if let Some(word) = clock::spelled(node) {
                survey.obstacle = Some(format!("the text '{word}' as a time"));
            } else if (*node).type_ == NodeTag::T_SQLValueFunction {
                survey.obstacle = Some(tree::deparse(node).to_string().to_lowercase());
            }
        });
        let parts: Vec<Oid> =
            functions.iter().filter_map(|&it| aggregate_parts(it.into())).flat_map(|it| it.0).collect();
        functions.extend(parts.iter().map(|it| it.to_u32()));
        survey.functions = functions.into_iter().map(|oid| CalledFunction::new(oid.into())).collect();
    }
    survey
}

impl QueryUsage {
    unsafe fn call(&mut self, call: &pg_sys::FuncExpr) {
        // SAFETY: the call is valid, and each argument is cast by its tag.
        unsafe {
            for argument in list::pointers::<Node>(call.args) {
                let named = list::cast::<pg_sys::NamedArgExpr>(argument, NodeTag::T_NamedArgExpr);
                let value = list::cast::<pg_sys::Const>(named.map_or(argument, |it| it.arg.cast()), NodeTag::T_Const);
                if let Some(value) = value.filter(|it| it.consttype == pg_sys::REGCLASSOID && !it.constisnull) {
                    self.relation_arguments
                        .push((CalledFunction::new(call.funcid), Relation::new(value.constvalue.value() as u32)));
                }
            }
        }
    }

    unsafe fn level(&mut self, query: &pg_sys::Query) {
        self.has_sublinks |= query.hasSubLinks;
        self.locks_rows |= !query.rowMarks.is_null();
        // SAFETY: the query is valid, and its range table holds `RangeTblEntry`s.
        unsafe {
            for (relation, selected, checked_as) in compat::permissions(query) {
                let relation = Relation::new(relation.to_u32());
                let has =
                    |number: i32| pg_sys::bms_is_member(number - pg_sys::FirstLowInvalidHeapAttributeNumber, selected);
                if (pg_sys::FirstLowInvalidHeapAttributeNumber + 1..0).any(has) {
                    self.obstacle = Some(format!("a system column of {relation}"));
                }
                let columns =
                    relation.columns().into_iter().filter(|column| has(0) || has(column.number.into())).collect();
                self.reads.push(Read { relation, columns, is_direct: checked_as == pg_sys::InvalidOid });
            }
            for entry in list::items::<pg_sys::RangeTblEntry>(query.rtable) {
                let relation = Relation::new(entry.relid.to_u32());
                if !entry.tablesample.is_null() {
                    self.obstacle = Some("TABLESAMPLE".into());
                } else if !entry.securityQuals.is_null() {
                    self.obstacle = Some(format!("row security on {relation}"));
                } else if entry.rtekind == pg_sys::RTEKind::RTE_RELATION
                    && !entry.inh
                    && relation.kind() == RelationKind::Partitioned
                {
                    self.obstacle = Some(format!("ONLY on the partitioned table {relation}"));
                }
            }
        }
    }
}
