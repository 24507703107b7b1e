//! Chooses the method by which each operator is refreshed. Each method has one rule in `delta/operators/`.

use super::clock::ClockUse;
use super::join_search::{AsOfSearch, JoinSearch};
use super::search::{Search, Within};
use super::state_table::state_key;
use super::window::OrderedWindow;
use crate::plan::{
    Accumulate, Aggregate, Col, JoinKind, Loop, Merge, NodeId, Op, Plan, Positions, SortKey, Source, TopK, Window,
};

/// Each `min` or `max` that is searched for may get an index, which every changed row then pays for.
const MOST_SEARCHED_EXTREMES: usize = 20;

/// How an operator is refreshed, with all that its rule needs to know.
#[derive(Clone, Debug)]
pub enum Method {
    /// The one row of no columns, which never changes.
    Constant,
    /// Reads a source's pending changes.
    ReadLog { source: Source, names: Vec<(Col, String)> },
    /// Applies a filter, a map or an expansion to the changed rows.
    RowByRow { input: NodeId },
    /// Applies a filter, a map or an expansion to the changed rows, and to those that the clock has changed.
    FollowClock(ClockUse),
    /// Puts the changes of its inputs together.
    Union { inputs: Vec<NodeId> },
    /// Joins each side's changed rows to the other side.
    InnerJoin(JoinSearch),
    /// A left, semi, anti or mark join also finds the left rows that gained their first match or lost their last.
    OuterJoin(JoinSearch),
    /// Finds the nearest right row of each changed left row, and the left rows that a changed right row is nearest to.
    AsOf(AsOfSearch),
    /// Computes each changed group again from its input rows.
    RecomputeGroups { input: KeyedInput, aggregates: Vec<Aggregate> },
    /// Adds the changed rows to running values.
    Accumulate {
        accumulate: Accumulate,
        input: KeyedInput,
        extremes: NextExtremes,
        /// Whether its readers see only keys. For them, a group that merely grows or shrinks has not changed.
        shows_only_keys: bool,
    },
    /// Moves each stored position by the change, along the counted values.
    Positions(Positions, Search),
    /// Compares the changed rows with the stored first rows of their partitions.
    TopK { top: TopK, first_rows: Search },
    /// Computes a window again over the stored rows of each changed partition.
    RecomputePartitions(Window),
    /// Computes a window again over the stored rows around its changed rows.
    RecomputeSegments(OrderedWindow),
    /// Passes the change of a recursion's two terms round the loop, until no row differs.
    Loop(Loop),
    /// The loop's stored rows. They change only once the rules inside the loop have run.
    Feedback,
    /// Writes its input's change to a table.
    Arrange { input: NodeId },
}

/// The input of an operator that reads it by key.
#[derive(Clone, Debug)]
pub struct KeyedInput {
    pub node: NodeId,
    pub keys: Vec<Col>,
    pub access: KeyedAccess,
    /// Whether each key has only a few rows there, however many it has in the sources.
    pub has_few_rows_per_key: bool,
}

/// How the rows that have some keys are found.
#[derive(Clone, Debug)]
pub enum KeyedAccess {
    /// The input is stored under these very keys, so its rows are fetched without SQL.
    Fetch,
    /// The keys are joined to the SQL for the input's current rows.
    Join(Search),
}

/// How the extremes of a group are found again.
#[derive(Clone, Debug)]
pub enum NextExtremes {
    EachInOrder(Vec<ExtremeSearch>),
    /// There are too many to keep an index for each, so the group is read.
    InWholeGroup(Search),
}

/// How a group's next `min` or `max` is found, once the row with that value has left.
#[derive(Clone, Debug)]
pub struct ExtremeSearch {
    /// The running value.
    pub column: Col,
    /// The input's column, in the order that has the extreme first.
    pub best_first: SortKey,
    pub search: Search,
}

impl Method {
    pub(super) fn choose(plan: &Plan, id: NodeId) -> Self {
        let node = &plan[id];
        match node.op.clone() {
            Op::Unit => Self::Constant,
            Op::Scan { source, names } => Self::ReadLog { source, names },
            Op::Filter { input, .. } | Op::Map { input, .. } | Op::Expand { input, .. } if node.op.reads_clock() => {
                Self::FollowClock(ClockUse::of(&node.op, input))
            }
            Op::Filter { input, .. } | Op::Map { input, .. } | Op::Expand { input, .. } => Self::RowByRow { input },
            Op::Union { inputs } => Self::Union { inputs },
            Op::Join(join) if join.kind == JoinKind::Inner => Self::InnerJoin(JoinSearch::new(plan, id, join)),
            Op::Join(join) => Self::OuterJoin(JoinSearch::new(plan, id, join)),
            Op::AsOf(as_of) => Self::AsOf(AsOfSearch::new(as_of)),
            Op::Group { input, keys, aggregates } => {
                Self::RecomputeGroups { input: keyed_input(plan, input, keys), aggregates }
            }
            Op::Accumulate(accumulate) => Self::Accumulate {
                input: keyed_input(plan, accumulate.input, accumulate.grouping()),
                extremes: next_extremes(&accumulate),
                shows_only_keys: accumulate.accumulators.is_empty() && !node.columns.contains(&accumulate.count),
                accumulate,
            },
            Op::Positions(positions) => {
                let within = Within::First(vec![SortKey::ascending(positions.value)]);
                let search = Search { node: positions.input, equal: positions.keys.clone(), within };
                Self::Positions(positions, search)
            }
            Op::TopK(top) => {
                let within = Within::First(top.over.order.clone());
                Self::TopK { first_rows: Search { node: top.input, equal: top.over.partition.clone(), within }, top }
            }
            Op::Window(window) => match OrderedWindow::choose(plan, id) {
                Some(ordered) => Self::RecomputeSegments(ordered),
                None => Self::RecomputePartitions(window),
            },
            Op::Loop(looped) => Self::Loop(looped),
            Op::Feedback { .. } => Self::Feedback,
            Op::Arrange { input } => Self::Arrange { input },
        }
    }

    /// Every search that the method's rule may make.
    pub fn searches(&self) -> Vec<&Search> {
        match self {
            Self::FollowClock(clock) => clock.searches.iter().collect(),
            Self::InnerJoin(join) | Self::OuterJoin(join) => vec![&join.in_left.search, &join.in_right.search],
            Self::AsOf(join) => vec![&join.in_left, &join.in_right],
            Self::RecomputeGroups { input, .. } => match &input.access {
                KeyedAccess::Fetch => Vec::new(),
                KeyedAccess::Join(search) => vec![search],
            },
            Self::Accumulate { extremes, .. } => match extremes {
                NextExtremes::EachInOrder(extremes) => extremes.iter().map(|extreme| &extreme.search).collect(),
                NextExtremes::InWholeGroup(search) => vec![search],
            },
            Self::Positions(_, search) => vec![search],
            Self::TopK { first_rows, .. } => vec![first_rows],
            Self::RecomputeSegments(ordered) => vec![&ordered.search],
            Self::Constant
            | Self::ReadLog { .. }
            | Self::RowByRow { .. }
            | Self::Union { .. }
            | Self::RecomputePartitions(_)
            | Self::Loop(_)
            | Self::Feedback
            | Self::Arrange { .. } => Vec::new(),
        }
    }
}

fn keyed_input(plan: &Plan, node: NodeId, keys: Vec<Col>) -> KeyedInput {
    let has_key_index = plan[node].op.is_stored() && OrderedWindow::choose(plan, node).is_none();
    let is_stored_by_keys = has_key_index && state_key(plan, node) == keys;
    let access = if is_stored_by_keys { KeyedAccess::Fetch } else { KeyedAccess::Join(Search::by(node, &keys)) };
    KeyedInput { has_few_rows_per_key: has_few_rows_per_key(plan, node, &keys), node, keys, access }
}

fn has_few_rows_per_key(plan: &Plan, id: NodeId, keys: &[Col]) -> bool {
    let op = &plan[id].op;
    match op {
        Op::Map { .. } | Op::Union { .. } => {
            op.inputs().into_iter().all(|input| has_few_rows_per_key(plan, input, keys))
        }
        Op::Group { .. } | Op::Accumulate(_) | Op::Positions(_) | Op::TopK(_) => op.partition() == Some(keys),
        _ => false,
    }
}

fn next_extremes(accumulate: &Accumulate) -> NextExtremes {
    let mut extremes = Vec::new();
    for accumulator in &accumulate.accumulators {
        let Merge::Extreme { beats } = &accumulator.merge else { continue };
        // `search_columns.rs` has made the argument a column.
        for argument in accumulator.call.columns() {
            // NULLs stand where a plain index has them, so that such an index serves.
            let best_first = SortKey { column: argument, operator: beats.clone(), nulls_first: beats.as_str() == ">" };
            let within = Within::First(vec![best_first.clone()]);
            let search = Search { node: accumulate.input, equal: accumulate.grouping(), within };
            extremes.push(ExtremeSearch { column: accumulator.column, best_first, search });
        }
    }
    if extremes.len() > MOST_SEARCHED_EXTREMES {
        return NextExtremes::InWholeGroup(Search::by(accumulate.input, &accumulate.grouping()));
    }
    NextExtremes::EachInOrder(extremes)
}
