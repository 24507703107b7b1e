//! Filter, map, expand and `UNION ALL` treat each row on its own:
//!
//! ```text
//! Δf(A) = f(ΔA)        Δ(A ∪ B) = ΔA ∪ ΔB
//! ```

use crate::delta::current::subquery;
use crate::delta::engine::Engine;
use crate::physical::program::{Program, aliases};
use crate::plan::{Col, Expr, Node, NodeId, Op};
use crate::sql::{Sql, sql};

/// The operator applied to the rows of `from`, with one more output if there is an `extra`.
pub fn over(node: &Node, from: &Sql, extra: Option<Sql>) -> Sql {
    let list = outputs(node, extra);
    match &node.op {
        Op::Filter { conditions, .. } => {
            sql!("SELECT {list} FROM {from}\nWHERE {test}", list, from, test = Sql::all(conditions))
        }
        Op::Expand { item, added, optional, .. } => {
            let item = sql!("LATERAL {item} AS expanded{names}", item, names = aliases(added));
            match optional {
                Some(on) => {
                    sql!("SELECT {list} FROM {from}\nLEFT JOIN {item} ON {on}", list, from, item, on = Sql::all(on))
                }
                None => sql!("SELECT {list} FROM {from}\nCROSS JOIN {item}", list, from, item),
            }
        }
        _ => sql!("SELECT {list} FROM {from}", list, from),
    }
}

fn outputs(node: &Node, extra: Option<Sql>) -> Sql {
    let computed: &[(Col, Expr)] = if let Op::Map { computed, .. } = &node.op { computed } else { &[] };
    let output = |column: &Col| match computed.iter().find(|(it, _)| it == column) {
        Some((_, value)) => sql!("{value} AS {column}", value, column),
        None => sql!("{column}", column),
    };
    Sql::list(node.columns.iter().map(output).chain(extra))
}

/// A select list of the columns and a weight.
pub fn weighted(columns: &[Col], weight: Sql) -> Sql {
    Sql::list(columns.iter().map(|column| sql!("{column}", column)).chain([weight]))
}

pub fn union(branches: impl IntoIterator<Item = Sql>) -> Sql {
    Sql::join(branches, "\nUNION ALL\n")
}

pub fn delta(engine: &Engine, id: NodeId, input: NodeId) -> Option<Sql> {
    let node = &engine.program.plan[id];
    engine.delta(input).map(|change| over(node, &subquery(&change, sql!("input")), Some(sql!("w"))))
}

pub fn delta_of_union(engine: &Engine, id: NodeId, inputs: &[NodeId]) -> Option<Sql> {
    let list = weighted(&engine.program.plan[id].columns, sql!("w"));
    let mut branches = Vec::new();
    for &input in inputs {
        let change = engine.delta(input).map(|change| subquery(&change, sql!("branch")));
        branches.extend(change.map(|from| sql!("SELECT {list} FROM {from}", list, from)));
    }
    (!branches.is_empty()).then(|| union(branches))
}

/// The planner searches a branch by index only if it has no `WHERE` of its own. So a branch over one table
/// gives its conditions as the column `kept`, which the planner then pushes back down.
pub fn current_union(program: &Program, columns: &[Col], inputs: &[NodeId]) -> Sql {
    let rows = subquery(&branches(program, columns, inputs), sql!("branches"));
    sql!("SELECT {list} FROM {rows}\nWHERE kept", list = Sql::list(columns), rows)
}

fn branches(program: &Program, columns: &[Col], inputs: &[NodeId]) -> Sql {
    let list = weighted(columns, sql!("kept"));
    union(inputs.iter().map(|&input| {
        sql!("SELECT {list} FROM {from}", list, from = subquery(&unfiltered(program, input), sql!("branch")))
    }))
}

fn unfiltered(program: &Program, id: NodeId) -> Sql {
    let node = &program.plan[id];
    let (from, kept) = match &node.op {
        _ if !crate::physical::is_one_table(&program.plan, id) => (program.current(id), sql!("true")),
        Op::Union { inputs } => return branches(program, &node.columns, inputs),
        Op::Map { input, .. } => {
            return over(node, &subquery(&unfiltered(program, *input), sql!("input")), Some(sql!("kept")));
        }
        Op::Filter { input, conditions } => {
            (unfiltered(program, *input), sql!("(kept AND {test})", test = Sql::all(conditions)))
        }
        _ => (program.current(id), sql!("true")),
    };
    let list = weighted(&node.columns, sql!("{kept} AS kept", kept));
    sql!("SELECT {list} FROM {from}", list, from = subquery(&from, sql!("input")))
}
