//! What the body of a SQL function reads and calls, through any number of other SQL functions.
#![allow(unsafe_op_in_unsafe_fn)]

use super::sql_function::SqlCall;
use crate::error::Result;
use crate::pg::ffi::tree;
use crate::pg::transaction;
use std::collections::{HashMap, HashSet};

/// The bodies that have been looked at, by the OIDs of their functions.
#[derive(Default)]
pub struct CallGraph(HashMap<u32, Body>);

struct Body {
    /// Whether it reads a table or the clock. A body that cannot be analyzed may.
    has_hidden_input: bool,
    calls: Vec<SqlCall>,
}

/// What a call leads to.
#[derive(Default)]
pub struct Reached {
    pub has_hidden_input: bool,
    pub is_recursive: bool,
}

impl CallGraph {
    pub unsafe fn reached_from(&mut self, first: &SqlCall) -> Result<Reached> {
        let mut reached = Reached::default();
        let mut seen = HashSet::new();
        let mut unvisited = vec![first.clone()];
        while let Some(call) = unvisited.pop() {
            let function = call.function().to_u32();
            if !seen.insert(function) {
                reached.is_recursive |= call.function() == first.function();
                continue;
            }
            let body = match self.0.remove(&function) {
                Some(known) => known,
                None => Body::of(&call)?,
            };
            reached.has_hidden_input |= body.has_hidden_input;
            unvisited.extend(body.calls.iter().cloned());
            self.0.insert(function, body);
        }
        Ok(reached)
    }
}

impl Body {
    unsafe fn of(call: &SqlCall) -> Result<Self> {
        let Some(body) = transaction::try_or_none(|| call.body())?.flatten() else {
            return Ok(Self { has_hidden_input: true, calls: Vec::new() });
        };
        let mut calls = Vec::new();
        tree::walk(body.as_ptr().cast(), &mut |node| calls.extend(SqlCall::of(node)));
        for inner in &mut calls {
            if inner.search_path.is_none() {
                inner.search_path.clone_from(&call.search_path);
            }
        }
        let usage = body.usage();
        Ok(Self { has_hidden_input: !usage.reads.is_empty() || usage.reads_clock, calls })
    }
}
