//! SQL for a node's rows as they are now. It is plain enough for the planner to flatten, so that a join
//! with a few changed rows becomes a few index searches.

use super::operators::{accumulate, group, join, linear, top_k, window};
use crate::physical::Program;
use crate::plan::{NodeId, Op};
use crate::sql::{Fragment, Sql, sql};

/// A query as an item of `FROM`.
pub fn subquery(query: &Sql, alias: impl Fragment) -> Sql {
    sql!("(\n{query}\n) AS {alias}", query, alias)
}

impl Program {
    /// The node's rows as an item of `FROM`.
    pub fn relation(&self, id: NodeId, alias: impl Fragment) -> Sql {
        subquery(&self.current(id), alias)
    }

    pub fn current(&self, id: NodeId) -> Sql {
        let columns = Sql::list(&self.plan[id].columns);
        match self.stores.get(&id) {
            Some(store) => sql!("SELECT {columns} FROM {store}", columns, store = store.relation(sql!("stored"))),
            None => self.computed(id),
        }
    }

    /// The node's rows from its inputs. A stored node gives all that it stores.
    pub fn computed(&self, id: NodeId) -> Sql {
        let node = &self.plan[id];
        let input = |&input: &NodeId| self.relation(input, sql!("input"));
        match &node.op {
            Op::Unit => sql!("SELECT"),
            Op::Scan { source, names } => {
                let columns =
                    names.iter().map(|(column, name)| sql!("{name} AS {column}", name = Sql::name(name), column));
                sql!("SELECT {columns} FROM {table}", columns = Sql::list(columns), table = source.name)
            }
            Op::Filter { input: id, .. } | Op::Map { input: id, .. } | Op::Expand { input: id, .. } => {
                linear::over(node, &input(id), None)
            }
            Op::Union { inputs } => linear::current_union(self, &node.columns, inputs),
            Op::Join(it) => join::over(&self.plan, id, it, &self.current(it.left), &self.current(it.right)),
            Op::Group { input: id, keys, aggregates } => group::over(keys, aggregates, &input(id)),
            Op::Accumulate(it) => accumulate::over(&self.plan, it, &input(&it.input)),
            Op::Window(it) => window::over(&self.plan, it, &input(&it.input)),
            Op::TopK(it) => top_k::over(&self.plan, it, &input(&it.input)),
            Op::Arrange { input } => self.current(*input),
        }
    }
}
