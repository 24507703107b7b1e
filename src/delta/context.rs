//! What a rule is given: the changes of its inputs, their current rows, and the state tables.
//!
//! A change stays a piece of SQL for as long as it has one reader, so a chain of filters and joins is one statement.
//! It is computed into rows where it is read twice, and at each stored operator. The planner then knows its size. A
//! node with no change costs no SQL at all.

use super::clauses::weighted;
use super::current;
use super::runtime::{Edit, Rows, Runtime, Served};
use crate::error::Result;
use crate::physical::{Arranged, Lookups, Program, Search};
use crate::plan::{Col, NodeId, Plan};
use crate::sql::{Sql, sql};
use std::collections::{HashMap, HashSet};

/// The change of a node. Its rows have the node's columns, and then the weight `w`.
pub enum NodeChange {
    None,
    /// A query that has not been run, and may turn out to have no rows.
    Query(Sql),
    /// At least one computed row.
    Rows(Rows),
}

impl From<Rows> for NodeChange {
    fn from(rows: Rows) -> Self {
        if rows.count == 0 { Self::None } else { Self::Rows(rows) }
    }
}

pub struct RuleContext<'a> {
    pub program: &'a Program,
    pub plan: &'a Plan,
    pub runtime: &'a mut dyn Runtime,
    /// The change of each node whose rule has run.
    changes: HashMap<NodeId, NodeChange>,
    /// The node whose rule is running.
    running: NodeId,
    /// The nodes whose rules have given a query that has not been run by itself.
    deferred: HashSet<NodeId>,
    arranged: Arranged,
    /// The lookups that have been served so far.
    lookups: Lookups,
    has_long_scan: bool,
    last_number: usize,
}

impl<'a> RuleContext<'a> {
    pub fn new(program: &'a Program, runtime: &'a mut dyn Runtime) -> Result<Self> {
        Ok(Self {
            program,
            plan: &program.plan,
            arranged: runtime.arranged(program)?,
            runtime,
            changes: HashMap::new(),
            running: 0,
            deferred: HashSet::new(),
            lookups: Lookups::default(),
            has_long_scan: false,
            last_number: 0,
        })
    }

    pub fn begin_rule(&mut self, id: NodeId) {
        self.running = id;
        self.runtime.work_for(id);
    }

    /// Takes the change that the running rule has given.
    pub fn end_rule(&mut self, change: NodeChange) {
        match &change {
            NodeChange::None => self.runtime.note_computed(self.running, 0),
            NodeChange::Rows(rows) => self.runtime.note_computed(self.running, rows.count),
            NodeChange::Query(_) => {
                self.deferred.insert(self.running);
            }
        }
        self.changes.insert(self.running, change);
    }

    /// Whether the node's change is still the query that its rule gave.
    pub fn is_deferred(&self, id: NodeId) -> bool {
        self.deferred.contains(&id)
    }

    /// For a rule that works out the change of another node than its own.
    pub fn set_change(&mut self, id: NodeId, change: NodeChange) {
        self.deferred.remove(&id);
        self.changes.insert(id, change);
    }

    /// Whether the node may have changed.
    pub fn has_change(&self, id: NodeId) -> bool {
        !matches!(self.changes[&id], NodeChange::None)
    }

    /// A query for the node's change, unless it is known to have none.
    pub fn change(&self, id: NodeId) -> Option<Sql> {
        match &self.changes[&id] {
            NodeChange::None => None,
            NodeChange::Query(query) => Some(query.clone()),
            NodeChange::Rows(rows) => {
                let list = weighted(&self.plan[id].columns, sql!("w"));
                Some(sql!("SELECT {list} FROM {rows}", list, rows))
            }
        }
    }

    /// Runs the query for the node's change, if that has not happened yet. A rule calls this before it reads a change
    /// more than once. Gives the rows, if there are any.
    pub fn compute_change(&mut self, id: NodeId) -> Result<Option<Rows>> {
        if let NodeChange::Query(query) = &self.changes[&id] {
            // Any other query is one that the running rule has made, for example in a round of a loop.
            let is_nodes_own = self.deferred.contains(&id);
            if is_nodes_own {
                self.runtime.work_for(id);
            }
            let rows = self.runtime.query(change_name(id), query)?;
            if is_nodes_own {
                self.runtime.note_computed(id, rows.count);
                self.runtime.work_for(self.running);
            }
            self.set_change(id, rows.into());
        }
        match &self.changes[&id] {
            NodeChange::Rows(rows) => Ok(Some(rows.clone())),
            NodeChange::None | NodeChange::Query(_) => Ok(None),
        }
    }

    /// A query for the node's rows after the change.
    pub fn current(&self, id: NodeId) -> Sql {
        current::rows(self.program, &self.arranged, id)
    }

    /// As [`Self::current`], once the planner has what it needs to make this search by index.
    pub fn searched(&mut self, search: &Search) -> Result<Sql> {
        for lookup in self.lookups.follow(self.plan, &self.arranged, search) {
            match self.runtime.serve(self.program, &self.arranged, &lookup)? {
                Served::Directly => {}
                Served::ByLongScan => self.has_long_scan = true,
                Served::ByNewArrangement => {
                    // The searches that have passed through the node now end in its table, which lacks their indexes.
                    self.arranged.insert(lookup.search.node);
                    self.lookups = Lookups::default();
                    return self.searched(search);
                }
            }
        }
        Ok(self.current(search.node))
    }

    /// Whether a search so far has got no index. Making it once for each of many rows would then be slow.
    pub fn has_long_scan(&self) -> bool {
        self.has_long_scan
    }

    pub fn is_arranged(&self, id: NodeId) -> bool {
        self.arranged.contains(&id)
    }

    /// Whether the node's SQL joins more tables than the planner orders at once.
    pub fn is_large(&self, id: NodeId) -> bool {
        self.program[id].is_large && !self.arranged.contains(&id)
    }

    /// Writes the node's change to its arrangement, if it has one.
    pub fn update_arrangement(&mut self, id: NodeId) -> Result<()> {
        if self.arranged.contains(&id)
            && let Some(change) = self.compute_change(id)?
        {
            self.runtime.write(None, &self.program.arrangements[&id], Edit::Apply { change: &change, old: None })?;
        }
        Ok(())
    }

    /// Runs a query, and holds its rows under the name.
    pub fn query(&mut self, name: String, query: &Sql) -> Result<Rows> {
        self.runtime.query(name, query)
    }

    /// Runs a query for weighted rows, and holds those that do not cancel in these columns.
    pub fn query_consolidated(&mut self, name: String, columns: &[Col], query: &Sql) -> Result<Rows> {
        let gross = self.query(format!("gross_{name}"), query)?;
        self.runtime.consolidate(name, columns, &gross)
    }

    /// The node's change from a query that may have rows that cancel.
    pub fn consolidated_change(&mut self, id: NodeId, query: &Sql) -> Result<NodeChange> {
        let rows = self.query_consolidated(change_name(id), &self.plan[id].columns, query)?;
        Ok(rows.into())
    }

    /// The rows of the node's state table that have these keys.
    pub fn stored_rows(&mut self, id: NodeId, keys: &Rows) -> Result<Rows> {
        self.runtime.fetch(format!("old_{id}"), self.program.state(id), Some(keys))
    }

    /// Writes to the node's state table, and gives the node's change. If that table is the dynamic table, nothing
    /// reads the change, so it is not kept.
    pub fn write(&mut self, id: NodeId, edit: Edit<&Rows>) -> Result<NodeChange> {
        let is_dynamic_table = id == self.plan.root && self.program.separate_result.is_none();
        let name = if is_dynamic_table { None } else { Some(change_name(id)) };
        match self.runtime.write(name, self.program.state(id), edit)? {
            Some(rows) => Ok(rows.into()),
            None => Ok(NodeChange::None),
        }
    }

    /// A number to tell apart the rows of a step that one node may take several times.
    pub fn next_number(&mut self) -> usize {
        self.last_number += 1;
        self.last_number
    }
}

/// The name of the rows that hold a node's change.
pub fn change_name(id: NodeId) -> String {
    format!("delta_{id}")
}
