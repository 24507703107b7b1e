//! Finds the ways in which a query's result could change without a change that freshet captures.
//!
//! Each function gives the reason as users see it. A query with such a reason is refreshed in full.

use super::raw::{CalledFunction, QueryUsage, Read, Volatility};
use super::sharding::{Placement, Splitter};
use crate::pg::backend::identity::Role;
use crate::pg::relation::{Persistence, Relation, RelationKind, Right};
use crate::pg::transaction::lock::LockMode;

pub fn in_sources(usage: &QueryUsage, splitter: &Splitter) -> Option<String> {
    let in_read = |read: &Read| match splitter.placements.get(&read.relation) {
        Some(placement) => in_sharded_source(read, placement),
        None => hidden_changes(read),
    };
    splitter.refusal().or_else(|| usage.reads.iter().find_map(in_read))
}

/// The shards capture their own rows. The hub captures its own partitions, each as a source.
fn in_sharded_source(read: &Read, placement: &Placement) -> Option<String> {
    if read.reader != Role::current() {
        return Some(format!("another role's view reads the {}", placement.described));
    }
    let in_local_part = |&part: &Relation| {
        let mut columns = part.columns();
        columns.retain(|column| read.columns.iter().any(|mentioned| mentioned.name == column.name));
        if !part.is_readable(&columns) {
            return Some(format!("the owner may not read the partition {part}"));
        }
        hidden_changes(&Read { relation: part, columns, ..*read })
    };
    hidden_rows(read).or_else(|| placement.local_parts.iter().find_map(in_local_part)).or_else(|| virtual_column(read))
}

pub fn in_expressions(usage: &QueryUsage) -> Option<String> {
    if let Some(reason) = usage.functions.iter().find_map(hidden_inputs) {
        return Some(reason);
    }
    let construct = usage.obstacle.as_ref()?;
    Some(format!("it uses {construct}"))
}

/// Whether a function may read tables under the query's snapshot. A `VOLATILE` one takes snapshots of its own.
pub fn may_read_unnamed_tables(usage: &QueryUsage) -> bool {
    let is_users_stable =
        |function: &&CalledFunction| matches!(function.volatility, Volatility::Stable) && !function.is_builtin;
    usage.functions.iter().filter(is_users_stable).any(|function| hidden_inputs(function).is_some())
}

/// Why triggers would not see every change to what the owner reads of a relation.
fn hidden_changes(read: &Read) -> Option<String> {
    let relation = read.relation;
    let name = relation.described();
    if relation.kind() == RelationKind::View {
        return None;
    }
    let tree = relation.lock_tree(LockMode::AccessShare);
    if relation.kind() != RelationKind::Partitioned && tree.len() > 1 {
        return Some(format!("it reads {name}, which is an inheritance parent"));
    }
    if let Some(part) = tree.into_iter().find(|part| !part.is_permanent_user_table()) {
        let unlogged = if part.persistence() == Persistence::Unlogged { "unlogged " } else { "" };
        return Some(format!("it reads the {unlogged}{}", part.described()));
    }
    if let Some(part) = relation.columnar_part() {
        return Some(format!("it reads the columnar {}", part.described()));
    }
    if let Some(reason) = hidden_rows(read) {
        return Some(reason);
    }
    if !relation.allows(Right::Trigger) {
        return Some(format!("the owner lacks the TRIGGER privilege on {name}"));
    }
    virtual_column(read)
}

/// Why the owner may not see all the rows.
fn hidden_rows(read: &Read) -> Option<String> {
    let name = read.relation.described();
    if read.relation.has_row_security() {
        return Some(format!("row security applies to {name}"));
    }
    let is_readable = read.relation.is_readable(&read.columns);
    (!is_readable).then(|| format!("a view or a function reads {name}, which the owner may not read"))
}

fn virtual_column(read: &Read) -> Option<String> {
    let column = read.columns.iter().find(|column| column.is_virtual)?;
    Some(format!("it reads the virtual column {} of {}", column.name, read.relation.described()))
}

/// Why a function's result could change though its arguments and the pinned settings do not.
fn hidden_inputs(function: &CalledFunction) -> Option<String> {
    let name = &function.name;
    match function.volatility {
        Volatility::Immutable => None,
        Volatility::Stable if function.is_freshets("surrogate_key") => None,
        Volatility::Stable if function.is_freshets("live_changes") => Some("it reads a live view".into()),
        Volatility::Stable if function.is_builtin && depends_on_settings_only(name) => None,
        Volatility::Stable if function.is_builtin => Some(format!("it calls {name}(), whose result changes by itself")),
        Volatility::Stable => Some(format!("it calls {name}(), which is not IMMUTABLE and may read tables")),
        Volatility::Volatile => Some(format!("it calls {name}(), which is VOLATILE")),
    }
}

/// Whether a built-in function is `STABLE` only because settings such as `TimeZone` affect it. `FAMILIES` are the
/// beginnings of names.
fn depends_on_settings_only(name: &str) -> bool {
    const FAMILIES: &str = "any array_ cash_ concat convert date interval_ json multirange_ quote_ range_ record_ \
        text time_ timestamp to_json to_ts ts_match xml";
    const NAMES: &str = "domain_in enum_in enum_out extract format generate_series in_range length make_timestamptz \
        money numeric overlaps phraseto_tsquery plainto_tsquery row_to_json time timetz_in timezone to_char to_date \
        to_number to_timestamp ts_headline websearch_to_tsquery";
    FAMILIES.split(' ').any(|family| name.starts_with(family)) || NAMES.split(' ').any(|known| known == name)
}
