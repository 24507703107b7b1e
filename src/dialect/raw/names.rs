//! The analyzer's hook on column references. It resolves the three kinds that PostgreSQL cannot: a star with
//! exclusions, the stand-in for a condition, and an alias of the select list within a condition.
//!
//! A reference is known by its location, which survives when the analyzer copies a tree.

use super::QUALIFY_WINDOW;
use crate::error::{Error, Result};
use crate::pg::ffi::{compat, error, list, text};
use pgrx::pg_guard;
use pgrx::pg_sys::{self, ColumnRef, Node, NodeTag, ParseExprKind, ParseState};
use std::cell::{Cell, OnceCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;

/// The columns to leave out of the `t.*` at an offset. A bare star is written `"*".*`, as it has no hook.
#[derive(Clone, Debug, PartialEq)]
pub struct Exclusion {
    pub at: usize,
    pub names: Vec<String>,
}

/// One `QUALIFY`. The analyzer writes into what it reads, so it gets only copies of these trees.
struct Clause {
    stand_in: c_int,
    condition: *mut Node,
    references: BTreeSet<c_int>,
    select_list: *mut pg_sys::List,
    /// The state of its `SELECT`, while that is being analyzed.
    owner: Cell<*mut ParseState>,
}

pub struct Resolver {
    clauses: Vec<Clause>,
    exclusions: BTreeMap<c_int, Vec<String>>,
    refusal: OnceCell<(Error, c_int)>,
}

impl Resolver {
    /// Swaps each carrier's condition for a stand-in, since a window's definition may not call a window function.
    ///
    /// # Safety
    /// `statement` is the raw tree of a query.
    pub unsafe fn new(statement: *mut Node, exclusions: BTreeMap<c_int, Vec<String>>) -> Self {
        let mut clauses = Vec::new();
        // SAFETY: each list of a raw tree holds the nodes that it is read as.
        unsafe {
            // Inner queries come first, so that the copy of a select list has their stand-ins.
            for select in find::<pg_sys::SelectStmt>(statement, NodeTag::T_SelectStmt).into_iter().rev() {
                for window in list::pointers::<pg_sys::WindowDef>((*select).windowClause) {
                    let keys = list::pointers::<Node>((*window).partitionClause);
                    let (Some(QUALIFY_WINDOW), &[condition]) = (text::owned((*window).name).as_deref(), &keys[..])
                    else {
                        continue;
                    };
                    let stand_in = list::zeroed::<ColumnRef>();
                    ((*stand_in).type_, (*stand_in).location) = (NodeTag::T_ColumnRef, (*window).location);
                    (*window).partitionClause = list::of([stand_in]);
                    let references = find::<ColumnRef>(condition, NodeTag::T_ColumnRef);
                    clauses.push(Clause {
                        stand_in: (*window).location,
                        condition,
                        references: references.into_iter().map(|it| (*it).location).collect(),
                        select_list: list::copy((*select).targetList),
                        owner: Cell::new(null_mut()),
                    });
                }
            }
        }
        Self { clauses, exclusions, refusal: OnceCell::new() }
    }

    /// # Safety
    /// `statement` holds the tree that was given to `new`.
    pub unsafe fn analyze(&self, statement: *mut pg_sys::RawStmt, source: &CStr) -> *mut pg_sys::Query {
        #[pg_guard]
        unsafe extern "C-unwind" fn hook(state: *mut ParseState, reference: *mut ColumnRef) -> *mut Node {
            // SAFETY: the hook's state is the resolver, and PostgreSQL passes valid nodes.
            let (resolver, location) =
                unsafe { (&*(*state).p_ref_hook_state.cast::<Resolver>(), (*reference).location) };
            // SAFETY: as above.
            let resolved = error::catch(|| unsafe { resolver.resolve(state, reference) });
            error::or_raise(resolved.inspect_err(|error| _ = resolver.refusal.set((error.clone(), location))))
        }
        unsafe extern "C-unwind" fn install(state: *mut ParseState, resolver: *mut c_void) {
            // SAFETY: PostgreSQL passes a valid state.
            unsafe {
                (*state).p_pre_columnref_hook = Some(hook);
                (*state).p_ref_hook_state = resolver;
            }
        }
        let resolver = std::ptr::from_ref(self).cast_mut().cast();
        // SAFETY: the resolver outlives the analysis.
        unsafe { pg_sys::parse_analyze_withcb(statement, source.as_ptr(), Some(install), resolver, null_mut()) }
    }

    /// The error that the hook raised, as it was before pgrx passed it on, and the location of its reference.
    pub fn refusal(self) -> Option<(Error, c_int)> {
        self.refusal.into_inner()
    }

    /// Null leaves the reference to PostgreSQL.
    unsafe fn resolve(&self, state: *mut ParseState, reference: *mut ColumnRef) -> Result<*mut Node> {
        // SAFETY: the nodes are the analyzer's own, or raw trees.
        unsafe {
            let location = (*reference).location;
            if let Some(names) = self.exclusions.get(&location) {
                return self.star(state, reference, names);
            }
            if let Some(clause) = self.clauses.iter().find(|clause| clause.stand_in == location) {
                clause.owner.set(state);
                let kind = ParseExprKind::EXPR_KIND_SELECT_TARGET;
                let condition = pg_sys::transformExpr(state, list::copy(clause.condition), kind);
                let condition = pg_sys::coerce_to_boolean(state, condition, c"QUALIFY".as_ptr());
                // No user can write an `AND` of one argument, so it gets an entry of its own in the target list.
                return Ok(pg_sys::makeBoolExpr(pg_sys::BoolExprType::AND_EXPR, list::of([condition]), -1).cast());
            }
            match list::pointers::<Node>((*reference).fields)[..] {
                [name] if (*name).type_ == NodeTag::T_String => {
                    self.alias(state, (*name.cast::<pg_sys::String>()).sval, location)
                }
                _ => Ok(null_mut()),
            }
        }
    }

    /// Looks outward, level by level: at the columns of `FROM`, then at the aliases that a `QUALIFY` there sees.
    unsafe fn alias(&self, state: *mut ParseState, name: *mut c_char, location: c_int) -> Result<*mut Node> {
        let around: Vec<&Clause> = self.clauses.iter().filter(|it| it.references.contains(&location)).collect();
        // SAFETY: the states are those of the queries around the reference, and a select list holds `ResTarget`s.
        unsafe {
            let (mut level, mut depth, wanted) = (state, 0, text::owned(name));
            while !around.is_empty() && !level.is_null() && pg_sys::colNameToVar(level, name, true, location).is_null()
            {
                let own = around.iter().filter(|clause| clause.owner.get() == level);
                let targets = own.flat_map(|clause| list::items::<pg_sys::ResTarget>(clause.select_list));
                match targets.filter(|target| text::owned(target.name) == wanted).collect::<Vec<_>>()[..] {
                    [] => (level, depth) = ((*level).parentParseState, depth + 1),
                    [target] => {
                        let value = pg_sys::transformExpr(level, list::copy(target.val), (*level).p_expr_kind);
                        // Printed within a subquery, these would be computed over that subquery's rows.
                        if depth > 0
                            && (pg_sys::contain_windowfuncs(value)
                                || pg_sys::contain_aggs_of_level(value, 0)
                                || pg_sys::contain_volatile_functions(value))
                        {
                            return Err(Error::AliasInSubquery(wanted.unwrap_or_default()));
                        }
                        pg_sys::IncrementVarSublevelsUp(value, depth, 0);
                        return Ok(value);
                    }
                    _ => return Err(Error::AmbiguousAlias(wanted.unwrap_or_default())),
                }
            }
            Ok(null_mut())
        }
    }

    /// The whole row of an invisible table that has just the remaining columns. PostgreSQL expands that.
    unsafe fn star(&self, state: *mut ParseState, reference: *mut ColumnRef, names: &[String]) -> Result<*mut Node> {
        // SAFETY: the reference is a name and a star, and such a star expands to `Var`s of one query level.
        unsafe {
            // Only a star that is about to be expanded is met outside any expression.
            if (*state).p_expr_kind != ParseExprKind::EXPR_KIND_NONE {
                return Err(Error::Syntax("* EXCEPT (...) cannot be part of an expression".into()));
            }
            let mut columns = expand(state, reference);
            let is_named =
                |column: &pg_sys::TargetEntry, name: &String| text::owned(column.resname).as_ref() == Some(name);
            if let Some(name) = names.iter().find(|name| !columns.iter().any(|column| is_named(column, name))) {
                return Err(Error::UnknownExclusion(text::readable_name(name).to_string()));
            }
            let depth = columns.first().map_or(0, |column| (*column.expr.cast::<pg_sys::Var>()).varlevelsup);
            columns.retain(|column| !names.iter().any(|name| is_named(column, name)));

            let level = (0..depth).fold(state, |level, _| (*level).parentParseState);
            let table = list::zeroed::<pg_sys::ParseNamespaceItem>();
            let labels = list::of(columns.iter().map(|column| pg_sys::makeString(column.resname)));
            (*table).p_names = pg_sys::makeAlias(c"*".as_ptr(), labels);
            (*table).p_rte = list::zeroed();
            (*(*table).p_rte).rtekind = pg_sys::RTEKind::RTE_RESULT;
            (*table).p_rtindex = c_int::MAX - list::cells((*level).p_namespace).len() as c_int;
            (*table).p_nscolumns = pg_sys::palloc0(columns.len() * size_of::<pg_sys::ParseNamespaceColumn>()).cast();
            for (index, column) in columns.iter().enumerate() {
                *(*table).p_nscolumns.add(index) = compat::namespace_column(&*column.expr.cast());
            }
            (*level).p_namespace = pg_sys::lappend((*level).p_namespace, table.cast());
            Ok(pg_sys::makeVar((*table).p_rtindex, 0, pg_sys::RECORDOID, -1, pg_sys::InvalidOid, depth).cast())
        }
    }
}

/// All the columns of a star, as PostgreSQL finds them without the hook.
unsafe fn expand<'a>(state: *mut ParseState, star: *mut ColumnRef) -> Vec<&'a pg_sys::TargetEntry> {
    // SAFETY: a star's first field is a name, and the state is put back as it was.
    unsafe {
        let (star, target) = (list::copy(star), list::zeroed::<pg_sys::ResTarget>());
        if CStr::from_ptr(list::items::<pg_sys::String>((*star).fields)[0].sval) == c"*" {
            (*star).fields = pg_sys::list_delete_first((*star).fields);
        }
        ((*target).type_, (*target).val) = (NodeTag::T_ResTarget, star.cast());
        let saved = ((*state).p_pre_columnref_hook.take(), (*state).p_next_resno);
        let columns = compat::analyze_targets(state, list::of([target]), ParseExprKind::EXPR_KIND_SELECT_TARGET);
        ((*state).p_pre_columnref_hook, (*state).p_next_resno) = saved;
        list::items(columns)
    }
}

/// The nodes of a raw tree that have a tag, each before those within it.
pub unsafe fn find<T>(tree: *mut Node, tag: NodeTag) -> Vec<*mut T> {
    #[pg_guard]
    unsafe extern "C-unwind" fn step(node: *mut Node, nodes: *mut c_void) -> bool {
        // SAFETY: the context is the vector below, and PostgreSQL passes valid nodes.
        !node.is_null()
            && unsafe {
                (*nodes.cast::<Vec<*mut Node>>()).push(node);
                pg_sys::raw_expression_tree_walker(node, Some(step), nodes)
            }
    }
    let mut nodes = Vec::<*mut Node>::new();
    // SAFETY: the vector outlives the walk, and gets valid nodes.
    unsafe {
        step(tree, (&raw mut nodes).cast());
        nodes.into_iter().filter(|&node| (*node).type_ == tag).map(|node| node.cast()).collect()
    }
}
