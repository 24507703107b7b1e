//! Decides how a join finds the rows that a changed row of the other side matches.

use super::lookups;
use super::period::{Period, PeriodProbe};
use super::search::{Search, Within};
use crate::plan::{AsOf, Col, Expr, Join, JoinKind, NodeId, Order, Plan, SortKey};
use crate::sql::{Family, Type, sql};

/// A join, and what each side is searched by.
#[derive(Clone, Debug)]
pub struct JoinSearch {
    pub join: Join,
    /// The conditions that equate a left value with a right value.
    pub equalities: Vec<Expr>,
    pub in_left: SideSearch,
    pub in_right: SideSearch,
    /// Set for a semi, anti or mark join that can tell from the right side alone that a change does not matter.
    pub existence: Option<Existence>,
}

/// The search in one side of a join, for changed rows of the other side.
#[derive(Clone, Debug)]
pub struct SideSearch {
    pub search: Search,
    /// Conditions that follow from the join's own, and that the search's index serves.
    pub implied: Vec<Expr>,
    /// Set if the changed rows bound one column of this side.
    pub band: Option<Band>,
}

/// A column of the searched side, and the columns of the changed side that bound it.
#[derive(Clone, Debug)]
pub struct Band {
    pub value: Col,
    pub lower: Option<Bound>,
    pub upper: Option<Bound>,
    /// Each column of the searched side with the column of the changed side that equals it.
    pub keys: Vec<(Col, Col)>,
    /// The join's conditions, without the bounds.
    pub other_conditions: Vec<Expr>,
    /// The columns of the changed side that those conditions or the join's readers need.
    pub other_columns: Vec<Col>,
}

#[derive(Clone, Copy, Debug)]
pub struct Bound {
    pub column: Col,
    pub is_strict: bool,
}

impl Band {
    /// Whether a row can move its bound and stay the same to the rest of the query.
    pub fn has_hidden_bound(&self) -> bool {
        self.lower.iter().chain(&self.upper).any(|bound| !self.other_columns.contains(&bound.column))
    }
}

/// The right columns that a semi, anti or mark join reads. Only the first and the last row with some values matter.
#[derive(Clone, Debug)]
pub struct Existence {
    pub keys: Vec<Col>,
    /// Booleans that its other conditions read, as that of `NOT IN` does.
    pub flags: Vec<Col>,
}

/// The searches of an as-of join.
#[derive(Clone, Debug)]
pub struct AsOfSearch {
    pub as_of: AsOf,
    pub in_left: Search,
    pub in_right: Search,
    /// Whether all the join's rows are computed by a search for each left row. Otherwise the sides are merged.
    pub fills_by_search: bool,
}

/// A condition that reads `own`, `order`, `other`, for a column of each side.
struct Link {
    position: usize,
    own: Col,
    order: Order,
    other: Col,
}

impl JoinSearch {
    pub(super) fn new(plan: &Plan, id: NodeId, join: Join) -> Self {
        let [in_left, in_right] = lookups::in_sides(plan, &join);
        Self {
            equalities: plan.equalities(&join),
            in_left: SideSearch::new(plan, id, &join, in_left, join.right),
            in_right: SideSearch::new(plan, id, &join, in_right, join.left),
            existence: existence(plan, &join),
            join,
        }
    }

    /// The join's conditions, with those that help to search this side.
    pub fn conditions_for(&self, side: &SideSearch) -> Vec<Expr> {
        [&self.join.on[..], &side.implied].concat()
    }
}

impl SideSearch {
    fn new(plan: &Plan, id: NodeId, join: &Join, search: Search, other: NodeId) -> Self {
        let links = links(plan, join, search.node, other);
        let band = band(plan, id, join, &search, &links, other);
        let has_two_bounds = band.as_ref().is_some_and(|band| band.lower.is_some() && band.upper.is_some());
        if !has_two_bounds && let Some((period, probe)) = period(plan, &links) {
            let (equal, given): (Vec<Col>, Vec<Col>) = hashable_keys(plan, &links).into_iter().unzip();
            let implied = period.conditions(&equal, &given, &probe);
            return Self { search: Search { equal, within: Within::Overlap(period), ..search }, implied, band: None };
        }
        Self { search, implied: Vec::new(), band }
    }
}

impl AsOfSearch {
    pub(super) fn new(as_of: AsOf) -> Self {
        let order: Vec<SortKey> = [&[as_of.nearest_first()], &as_of.ties[..]].concat();
        Self {
            in_left: Search { node: as_of.left, equal: as_of.left_keys(), within: Within::Range(as_of.left_time) },
            in_right: Search { node: as_of.right, equal: as_of.right_keys(), within: Within::First(order) },
            fills_by_search: false,
            as_of,
        }
    }
}

fn links(plan: &Plan, join: &Join, own: NodeId, other: NodeId) -> Vec<Link> {
    let mut links = Vec::new();
    for (position, condition) in join.on.iter().enumerate() {
        if let Some(compared) = plan.compared(condition, own, other)
            && let (Some(own), Some(other)) = (compared.left.as_column(), compared.right.as_column())
        {
            links.push(Link { position, own, order: compared.order, other });
        }
    }
    links
}

fn band(plan: &Plan, id: NodeId, join: &Join, search: &Search, links: &[Link], other: NodeId) -> Option<Band> {
    let Within::Range(value) = search.within else { return None };
    let of = plan.type_of(value);
    if plan.has_one_row(search.node) || of.equals != Some(sql!("=")) {
        return None;
    }
    let is_bound =
        |link: &&Link| link.own == value && link.order != Order::Equal && can_bound(plan.type_of(link.other), of);
    let lower = links.iter().filter(is_bound).find(|link| link.order.is_greater());
    let sorts_with_lower =
        |link: &Link| lower.is_none_or(|lower| plan.type_of(lower.other).sorts_with(plan.type_of(link.other)));
    let upper = links.iter().filter(is_bound).find(|link| !link.order.is_greater() && sorts_with_lower(link));
    let positions: Vec<usize> = lower.iter().chain(&upper).map(|link| link.position).collect();
    if positions.is_empty() {
        return None;
    }

    let mut other_conditions = Vec::new();
    for (position, condition) in join.on.iter().enumerate() {
        if !positions.contains(&position) {
            other_conditions.push(condition.clone());
        }
    }
    let mut other_columns = plan[other].columns.clone();
    other_columns.retain(|&column| {
        plan[id].columns.contains(&column) || other_conditions.iter().any(|condition| condition.reads_any(&[column]))
    });
    let is_key =
        |link: &&Link| link.order == Order::Equal && plan.type_of(link.own).sorts_with(plan.type_of(link.other));
    let keys = links.iter().filter(is_key).map(|link| (link.own, link.other)).collect();
    let as_bound = |link: &Link| Bound { column: link.other, is_strict: link.order.is_strict() };
    Some(Band { value, lower: lower.map(as_bound), upper: upper.map(as_bound), keys, other_conditions, other_columns })
}

/// Whether the bounds' own order is the order in which the values meet them. A `timestamp` value is converted for a
/// `timestamptz` bound, which leaves that order alone.
fn can_bound(bound: &Type, value: &Type) -> bool {
    bound.sorts_with(value) || bound.family == Family::TimestampTz
}

/// Two columns of the searched side of which one is at most, and the other at least, a value of the changed side.
fn period(plan: &Plan, links: &[Link]) -> Option<(Period, PeriodProbe)> {
    let inequalities = || links.iter().filter(|link| link.order != Order::Equal);
    let fits = |link: &&Link| can_bound(plan.type_of(link.own), plan.type_of(link.other));
    for start in inequalities().filter(fits).filter(|link| !link.order.is_greater()) {
        for end in inequalities().filter(fits).filter(|link| link.order.is_greater() && link.own != start.own) {
            if let Some(period) = Period::new(plan, start.own, end.own) {
                return Some((period, PeriodProbe { start: end.other, end: start.other }));
            }
        }
    }
    None
}

/// The equated columns whose equal values have one hash.
fn hashable_keys(plan: &Plan, links: &[Link]) -> Vec<(Col, Col)> {
    let hash_alike = |link: &&Link| {
        let [own, other] = [link.own, link.other].map(|column| plan.type_of(column));
        own.family == other.family && own.sorts_with(other) && own.equal_is_identical && other.equal_is_identical
    };
    links
        .iter()
        .filter(|link| link.order == Order::Equal)
        .filter(hash_alike)
        .map(|link| (link.own, link.other))
        .collect()
}

fn existence(plan: &Plan, join: &Join) -> Option<Existence> {
    if matches!(join.kind, JoinKind::Inner | JoinKind::Left) {
        return None;
    }
    let mut existence = Existence { keys: Vec::new(), flags: Vec::new() };
    let links = links(plan, join, join.right, join.left);
    for (position, condition) in join.on.iter().enumerate() {
        if let Some(link) = links.iter().find(|link| link.position == position && link.order == Order::Equal) {
            if !plan.type_of(link.own).sorts_with(plan.type_of(link.other)) {
                return None;
            }
            existence.keys.push(link.own);
        } else {
            existence
                .flags
                .extend(condition.columns().into_iter().filter(|column| plan[join.right].columns.contains(column)));
        }
    }
    existence.keys.sort();
    existence.keys.dedup();
    existence.flags.sort();
    existence.flags.dedup();
    let are_flags =
        existence.flags.iter().all(|flag| *plan.type_of(*flag) == Type::boolean() && !existence.keys.contains(flag));
    (are_flags && !existence.keys.is_empty()).then_some(existence)
}
