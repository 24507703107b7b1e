//! A plan's operators in the names that its query has for tables and columns, for a refresh's profile:
//!
//! ```text
//! #0 scan: shop.orders o
//! #1 filter: (o.amount > 0)
//! ```
//!
//! The number and the words before the colon are those of `print.rs`. Nothing here is part of a fingerprint.

use super::{Col, Expr, JoinKind, NodeId, Op, Plan, Source, TopK};
use crate::sql::{QualifiedName, Sql, sql};
use std::collections::BTreeMap;

/// How many characters of its definition stand for a column without a name.
const LONGEST_COLUMN: usize = 60;
const LONGEST_DETAILS: usize = 400;

impl Plan {
    /// The text of each node up to the root, by its number.
    pub fn describe_for_user(&self) -> Vec<String> {
        let mut describer = Describer { plan: self, shown: BTreeMap::new() };
        (0..=self.root).map(|id| describer.describe(id)).collect()
    }
}

struct Describer<'a> {
    plan: &'a Plan,
    /// The text for each column of the nodes so far, by a name such as `c7`.
    shown: BTreeMap<String, String>,
}

impl Describer<'_> {
    fn describe(&mut self, id: NodeId) -> String {
        let op = &self.plan[id].op;
        self.name_columns(op);
        let details = shortened(&self.details(op), LONGEST_DETAILS);
        if details.is_empty() { format!("#{id} {}", kind(op)) } else { format!("#{id} {}: {details}", kind(op)) }
    }

    fn details(&self, op: &Op) -> String {
        match op {
            Op::Unit | Op::Union { .. } | Op::Loop(_) | Op::Feedback { .. } | Op::Arrange { .. } => String::new(),
            Op::Scan { source, names } => match self.alias(names) {
                Some(alias) => format!("{} {}", table_name(&source.name), identifier(alias)),
                None => table_name(&source.name),
            },
            Op::Filter { conditions, .. } => self.text(&Sql::join(conditions, " AND ")),
            Op::Join(join) => self.text(&Sql::join(&join.on, " AND ")),
            Op::Expand { item, .. } => self.text(&item.to_sql()),
            Op::Map { computed, .. } => self.text(&Sql::list(computed.iter().map(|(column, _)| column))),
            Op::AsOf(as_of) => {
                let mut on: Vec<Sql> = as_of.keys.iter().map(|(a, b)| sql!("{a} = {b}", a, b)).collect();
                let operator = as_of.order.operator();
                on.push(sql!("{a} {operator} {b}", a = as_of.left_time, operator, b = as_of.right_time));
                self.text(&Sql::join(on, " AND "))
            }
            Op::Group { keys, .. } => self.by_keys(Sql::list(op.expressions()), keys),
            Op::Accumulate(accumulate) => {
                self.by_keys(Sql::list(op.expressions()).or(sql!("count(*)")), &accumulate.keys)
            }
            Op::Positions(positions) => self.by_keys(positions.value.to_sql(), &positions.keys),
            Op::Window(window) => {
                let calls = Sql::list(window.calls.iter().map(|function| &function.call));
                self.text(&sql!("{calls} over ({over})", calls, over = window.over.to_sql(None)))
            }
            Op::TopK(TopK { over, ranking, count, .. }) => {
                let ranked = sql!("{call} over ({over})", call = ranking.call(), over = over.to_sql(None));
                format!("{} <= {count}", self.text(&ranked))
            }
        }
    }

    fn by_keys(&self, values: Sql, keys: &[Col]) -> String {
        let values = shortened(&self.text(&values), LONGEST_DETAILS / 2);
        if keys.is_empty() {
            return values;
        }
        format!("{values} by {}", self.text(&Sql::list(keys))).trim_start().into()
    }

    /// Notes the text for each column that the operator adds.
    fn name_columns(&mut self, op: &Op) {
        match op {
            Op::Scan { source, names } => self.name_scanned(source, names),
            Op::Map { computed, .. } => computed.iter().for_each(|(column, value)| self.name(*column, value)),
            Op::Expand { item, added, .. } => added.iter().for_each(|&column| self.name(column, item)),
            Op::Group { aggregates, .. } => aggregates.iter().for_each(|each| self.name(each.column, &each.call)),
            Op::Accumulate(accumulate) => {
                self.name(accumulate.count, &Expr::constant(sql!("count(*)")));
                accumulate.accumulators.iter().for_each(|each| self.name(each.column, &each.call));
            }
            Op::Window(window) => window.calls.iter().for_each(|each| self.name(each.column, &each.call)),
            Op::Join(join) => {
                if let JoinKind::Mark(mark) = join.kind {
                    self.name(mark, &Expr::constant(sql!("has_match")));
                }
            }
            Op::Loop(looped) => self.name(looped.level, &Expr::constant(sql!("level"))),
            Op::Feedback { level, columns } => {
                self.name(*level, &Expr::constant(sql!("level")));
                columns.iter().for_each(|&column| self.name(column, &Expr::constant(sql!("earlier"))));
            }
            Op::Positions(positions) => {
                self.name(positions.number, &Expr::constant(sql!("position")));
                self.name(positions.total, &Expr::constant(sql!("count(*)")));
            }
            Op::Unit | Op::Filter { .. } | Op::AsOf(_) | Op::Union { .. } | Op::TopK(_) | Op::Arrange { .. } => {}
        }
    }

    fn name_scanned(&mut self, source: &Source, names: &[(Col, String)]) {
        let table = identifier(self.alias(names).unwrap_or(&source.name.name));
        for (column, name) in names {
            self.shown.insert(column.to_string(), format!("{table}.{}", identifier(name)));
        }
    }

    /// A column keeps its first text, also where another branch of a union computes it differently.
    fn name(&mut self, column: Col, definition: &Expr) {
        let definition = self.text(&definition.to_sql());
        // PostgreSQL calls `sum(x)` just `sum`, which says less.
        let is_given = |name: &&String| *name != "?column?" && !definition.starts_with(&format!("{name}("));
        let text = match self.plan.user_names.columns.get(&column).filter(is_given) {
            Some(name) => identifier(name),
            None => shortened(&definition, LONGEST_COLUMN),
        };
        self.shown.entry(column.to_string()).or_insert(text);
    }

    fn alias(&self, names: &[(Col, String)]) -> Option<&String> {
        names.iter().find_map(|(column, _)| self.plan.user_names.tables.get(column))
    }

    fn text(&self, sql: &Sql) -> String {
        sql.with_words_replaced(|word| self.shown.get(word).map(String::as_str))
    }
}

fn kind(op: &Op) -> &'static str {
    match op {
        Op::Unit => "unit",
        Op::Scan { .. } => "scan",
        Op::Filter { .. } => "filter",
        Op::Map { .. } => "map",
        Op::Expand { .. } => "expand",
        Op::Join(join) => match join.kind {
            JoinKind::Inner => "inner join",
            JoinKind::Left => "left join",
            JoinKind::Semi => "semi join",
            JoinKind::Anti => "anti join",
            JoinKind::Mark(_) => "mark join",
        },
        Op::AsOf(_) => "as-of join",
        Op::Union { .. } => "union",
        Op::Group { .. } => "group",
        Op::Accumulate(_) => "tally",
        Op::Positions(_) => "positions",
        Op::Window(_) => "window",
        Op::TopK(_) => "top",
        Op::Loop(_) => "loop",
        Op::Feedback { .. } => "feedback",
        Op::Arrange { .. } => "store",
    }
}

fn table_name(name: &QualifiedName) -> String {
    format!("{}.{}", identifier(&name.schema), identifier(&name.name))
}

/// The name, in quotes unless it is a plain word. The text is only read by people, so a keyword needs no quotes.
fn identifier(name: &str) -> String {
    let is_plain = name.chars().all(|letter| letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == '_');
    if is_plain { name.into() } else { Sql::name(name).to_string() }
}

fn shortened(text: &str, most_characters: usize) -> String {
    match text.char_indices().nth(most_characters) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}
