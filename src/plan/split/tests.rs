//! Each test splits a small plan, and names the operators that the shards and the hub get.

use super::cut::Split;
use super::{Layout, Partitioning, Shards, split};
use crate::plan::*;
use crate::sql::{QualifiedName, Type, sql};
use std::collections::{BTreeMap, BTreeSet};

/// `sales` and `refunds` are partitioned alike, `visits` otherwise, and `mixed` has a partition on the hub. The shards
/// lack the function `own`.
struct TwoShards(BTreeMap<&'static str, Layout>);

impl TwoShards {
    fn new() -> Self {
        let partitioned = |rule: &str| Layout {
            servers: BTreeSet::from(["east".into(), "west".into()]),
            replicas: BTreeSet::new(),
            local_parts: Vec::new(),
            partitioning: Some(Partitioning { key: vec!["id".into()], rule: rule.into() }),
        };
        let mixed = Layout { local_parts: vec![source("mixed_here")], ..partitioned("by three") };
        let layouts = [("sales", "by two"), ("refunds", "by two"), ("visits", "by range")];
        Self(layouts.into_iter().map(|(name, rule)| (name, partitioned(rule))).chain([("mixed", mixed)]).collect())
    }
}

impl Shards for TwoShards {
    fn layout(&self, source: &Source) -> Option<&Layout> {
        self.0.get(source.name.name.as_str())
    }

    fn can_compute(&self, _: &Plan, value: &Expr) -> bool {
        !value.to_string().contains("own(")
    }

    fn copy(&self, number: usize) -> Source {
        source(&format!("copy_{number}"))
    }
}

fn source(table: &str) -> Source {
    Source { id: table.len() as u32, name: QualifiedName::new("shop", table), keys: Vec::new(), not_null: Vec::new() }
}

/// A table of the integers `id`, `shop` and `cents`.
fn scan(plan: &mut Plan, table: &str) -> (NodeId, [Col; 3]) {
    let columns = [(); 3].map(|()| plan.column(Type::integer()));
    let names = columns.into_iter().zip(["id", "shop", "cents"].map(String::from)).collect();
    (plan.add(Op::Scan { source: source(table), names }), columns)
}

fn aggregate(plan: &mut Plan, function: AggregateFunction, argument: Col, distinct: bool) -> Aggregate {
    let simple = Simple { distinct, ..Simple::new(function, Some((argument.into(), Type::integer()))) };
    let call = Aggregate::opaque(plan.column(Type::bigint()), Expr::new(sql!("f($1)"), [argument]));
    Aggregate { simple: Some(simple), ..call }
}

fn joined(plan: &mut Plan, left: (NodeId, Col), right: (NodeId, Col)) -> NodeId {
    plan.join(left.0, right.0, JoinKind::Inner, vec![Expr::equal(left.1, right.1, &Type::integer())])
}

fn split_at(plan: &mut Plan, root: NodeId) -> Split {
    plan.root = root;
    plan.outputs = plan[root].columns.clone();
    split(plan, &TwoShards::new())
}

/// The operators from the scans up, but for maps.
fn operators(plan: &Plan, top: NodeId) -> Vec<String> {
    let word = |id: NodeId| match &plan[id].op {
        Op::Scan { source, .. } => source.name.name.clone(),
        Op::Join(_) => "join".into(),
        _ => plan.describe(id).split(' ').nth(1).unwrap().into(),
    };
    plan.below(top).into_iter().map(word).filter(|word| word != "map").collect()
}

fn keys_of(plan: &Plan, group: NodeId) -> &[Col] {
    plan[group].op.partition().unwrap()
}

#[test]
fn an_average_crosses_as_a_sum_and_a_count() {
    let mut plan = Plan::default();
    let (input, [_, shop, cents]) = scan(&mut plan, "sales");
    let aggregates = vec![aggregate(&mut plan, AggregateFunction::Average, cents, false)];
    let root = plan.add(Op::Group { input, keys: vec![shop], aggregates });
    let fragment = split_at(&mut plan, root).fragments[0].root;
    assert!(plan.describe(fragment).contains("by (c2) [c7 := (CAST(sum(c3) AS bigint)), c8 := count(c3)]"));
    assert_eq!(operators(&plan, plan.root), ["copy_0", "group"]);
}

#[test]
fn totals_go_below_a_join_with_a_table_of_the_hub() {
    let mut plan = Plan::default();
    let (sales, [clerk, shop, cents]) = scan(&mut plan, "sales");
    let (shops, [id, town, _]) = scan(&mut plan, "shops");
    let input = joined(&mut plan, (shops, id), (sales, shop));
    let sum = aggregate(&mut plan, AggregateFunction::Sum, cents, false);
    let clerks = aggregate(&mut plan, AggregateFunction::Count, clerk, true);
    let root = plan.add(Op::Group { input, keys: vec![town], aggregates: vec![sum, clerks] });
    let fragment = split_at(&mut plan, root).fragments[0].root;
    assert_eq!(keys_of(&plan, fragment), [clerk, shop]);
    assert_eq!(operators(&plan, plan.root), ["copy_0", "shops", "join", "group"]);
}

#[test]
fn a_sum_of_the_hubs_values_needs_every_row() {
    let mut plan = Plan::default();
    let (sales, [_, shop, _]) = scan(&mut plan, "sales");
    let (shops, [id, town, rent]) = scan(&mut plan, "shops");
    let input = joined(&mut plan, (sales, shop), (shops, id));
    let aggregates = vec![aggregate(&mut plan, AggregateFunction::Sum, rent, false)];
    let root = plan.add(Op::Group { input, keys: vec![town], aggregates });
    let fragment = split_at(&mut plan, root).fragments[0].root;
    assert_eq!(operators(&plan, fragment), ["sales"]);
    assert_eq!(plan[fragment].columns, [shop]);
}

#[test]
fn a_condition_that_only_the_hub_can_test_stays_there_and_its_column_becomes_a_key() {
    let mut plan = Plan::default();
    let (sales, [id, shop, cents]) = scan(&mut plan, "sales");
    let conditions = vec![Expr::new(sql!("own($1)"), [shop]), Expr::new(sql!("($1 > 0)"), [id])];
    let input = plan.add(Op::Filter { input: sales, conditions });
    let aggregates = vec![aggregate(&mut plan, AggregateFunction::Sum, cents, false)];
    let root = plan.add(Op::Group { input, keys: Vec::new(), aggregates });
    let fragment = split_at(&mut plan, root).fragments[0].root;
    assert_eq!(operators(&plan, fragment), ["sales", "filter", "group"]);
    assert_eq!(keys_of(&plan, fragment), [shop]);
    assert_eq!(operators(&plan, plan.root), ["copy_0", "filter", "group"]);
}

#[test]
fn each_shard_keeps_its_own_first_rows() {
    let mut plan = Plan::default();
    let (input, [_, shop, cents]) = scan(&mut plan, "sales");
    let over = Over { partition: vec![shop], order: vec![SortKey::ascending(cents)] };
    let root = plan.add(Op::TopK(TopK { input, over, ranking: Ranking::Rank, count: 3 }));
    let fragment = split_at(&mut plan, root).fragments[0].root;
    assert_eq!(operators(&plan, fragment), ["sales", "top"]);
    assert_eq!(operators(&plan, plan.root), ["copy_0", "top"]);
}

#[test]
fn a_join_is_local_only_by_the_keys_of_tables_that_are_partitioned_alike() {
    for (other, column, fragments) in [("refunds", 0, 1), ("refunds", 1, 2), ("visits", 0, 2)] {
        let mut plan = Plan::default();
        let (sales, [id, ..]) = scan(&mut plan, "sales");
        let (other, columns) = scan(&mut plan, other);
        let root = joined(&mut plan, (sales, id), (other, columns[column]));
        let split = split_at(&mut plan, root);
        assert_eq!(split.fragments.len(), fragments);
        assert_eq!(split.bounded_sources.len(), if fragments == 1 { 2 } else { 0 });
    }
}

#[test]
fn the_hub_computes_the_fragment_for_its_own_partition() {
    let mut plan = Plan::default();
    let (input, [_, shop, _]) = scan(&mut plan, "mixed");
    let root = plan.add(Op::Group { input, keys: vec![shop], aggregates: Vec::new() });
    split_at(&mut plan, root);
    assert_eq!(operators(&plan, plan.root), ["copy_0", "mixed_here", "group", "union", "group"]);
}
