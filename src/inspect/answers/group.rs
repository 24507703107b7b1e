//! A group leaves open the order in which its aggregates get their rows, and which of its equal keys stands for it.

use super::call::Call;
use super::leeway::{Answers, Doubt, Leeway, Outputs, any, without_choice};
use crate::delta::clauses::as_input;
use crate::inspect::desk::image;
use crate::plan::{Aggregate, CallKind, Col, Plan};
use crate::sql::{Sql, sql};

/// Also gives the columns whose leeway may come from a tie in this very group.
pub fn group(plan: &Plan, keys: &[Col], aggregates: &[Aggregate], input: &Answers) -> (Answers, Vec<Col>) {
    let mut grouped: Vec<Sql> = keys.iter().map(|key| key.to_sql()).collect();
    grouped.extend(aggregates.iter().flat_map(|aggregate| &aggregate.direct).map(|column| column.to_sql()));
    let mut from = input.item();
    let mut is_member = sql!("sure");
    // The conditions under which a group may have other members.
    let mut is_unsettled = Vec::new();
    if input.has_optional_rows {
        is_unsettled.push(sql!("bool_or(NOT sure)"));
    }
    // A row whose key is open may be in any group, or in one of its own.
    if let Some(strays) = any(input.unequal_among(keys)) {
        let added = sql!(
            "count(*) FILTER (WHERE {strays}) OVER () AS strays,
             CASE WHEN {strays} THEN row_number() OVER () END AS stray",
            strays
        );
        from = as_input(&sql!("SELECT *, {added} FROM {from}", added, from));
        grouped.push(sql!("stray"));
        is_member = sql!("sure AND stray IS NULL");
        is_unsettled.push(sql!("max(strays) > 0"));
    } else {
        from = as_input(&sql!("SELECT *, 0 AS strays FROM {from}", from));
    }

    let in_any_row = |conditions: Vec<Sql>| any(conditions).map(|condition| sql!("bool_or({condition})", condition));
    let mut outputs = Outputs::default();
    let mut tied = Vec::new();
    for &key in keys {
        let mut has_forms: Vec<Sql> = in_any_row(input.open_among([key])).into_iter().collect();
        if !plan.type_of(key).equal_is_identical {
            has_forms.push(sql!("count(DISTINCT {image}) > 1", image = image(&[key])));
            tied.push(key);
        }
        let doubt = any(has_forms).map(if input.may_be_unequal(key) { Doubt::anything_if } else { Doubt::equal_if });
        outputs.add(key, &key.to_sql(), doubt);
    }
    for aggregate in aggregates {
        let doubt = doubt(plan, aggregate, &mut from);
        if doubt.as_ref().is_some_and(|doubt| doubt.leeway != Leeway::Near) {
            tied.push(aggregate.column);
        }
        if !is_unsettled.is_empty() && aggregate.call.to_sql().as_str() == "count(*)" {
            outputs.add(aggregate.column, &aggregate.call.to_sql(), Some(number_of_members(&is_unsettled, &is_member)));
            continue;
        }
        let mut is_wild = is_unsettled.clone();
        is_wild.extend(in_any_row(input.open_among(aggregate.call.columns())));
        outputs.add(aggregate.column, &aggregate.call.to_sql(), Doubt::widened(doubt, is_wild));
    }

    let sure = if keys.is_empty() { sql!("true") } else { sql!("bool_or({is_member})", is_member) };
    let list = outputs.list(&without_choice(&sure));
    let query =
        sql!("SELECT {list} FROM {from} GROUP BY {grouped}", list, from, grouped = Sql::list(grouped).or(sql!("()")));
    (outputs.into_answers(query, !is_unsettled.is_empty()), tied)
}

/// A group has at least its sure members, and at most all the rows that may be in it.
fn number_of_members(is_unsettled: &[Sql], is_member: &Sql) -> Doubt {
    let hint = sql!(
        "CAST(ARRAY[count(*) FILTER (WHERE {is_member}), count(*) + coalesce(max(strays), 0)] AS float8[])",
        is_member
    );
    Doubt { leeway: Leeway::Between, is_open: sql!("({any})", any = Sql::join(is_unsettled, " OR ")), hint }
}

/// The leeway of an aggregate whose rows are all known. It may add a column to `from`.
fn doubt(plan: &Plan, aggregate: &Aggregate, from: &mut Sql) -> Option<Doubt> {
    let call = Call::new(&aggregate.call);
    let of = plan.type_of(aggregate.column);
    let first = call.values.first()?;
    if let Some(doubt) = call.rounding(&aggregate.call.to_sql(), of, &Sql::default()) {
        return Some(doubt);
    }
    if call.name.ends_with("any_value") {
        let images = sql!("array_agg(DISTINCT {image})", image = image(&[first]));
        return Some(Doubt {
            leeway: Leeway::OneOf,
            is_open: sql!("(cardinality({images}) > 1)", images),
            hint: images,
        });
    }
    let is_distinct = aggregate.simple.as_ref().is_some_and(|simple| simple.distinct)
        || aggregate.parts.as_ref().is_some_and(|parts| parts.kind == CallKind::Distinct);
    if call.ignores_order() && !call.picks_by_order() {
        let adds_forms = is_distinct && !of.equal_is_identical;
        return adds_forms.then(|| Doubt::anything_if(has_ties(&call.values[..1], &call.values[..1])));
    }
    if call.picks_by_order() {
        // The fraction of a percentile comes before the value.
        let position = usize::from(call.name == "percentile_disc");
        let value = call.values.get(position..=position)?;
        return (!of.equal_is_identical).then(|| Doubt::equal_if(has_ties(value, value)));
    }
    let mut keys = sort_keys(aggregate, &call);
    if keys.is_empty() && (is_distinct || call.name == "jsonb_object_agg") {
        keys.push(first.clone());
    }
    let is_open = has_ties(&keys, &call.values);
    if call.name == "jsonb_object_agg" {
        return Some(Doubt { leeway: Leeway::Keys, is_open, hint: sql!("CAST('' AS text)") });
    }
    if !is_distinct && let Some(hint) = runs(aggregate, &call, from) {
        return Some(Doubt { leeway: Leeway::Elements, is_open, hint });
    }
    match call.pieces(&aggregate.call) {
        Some(pattern) if !is_distinct => Some(Doubt { leeway: Leeway::Shuffled, is_open, hint: pattern }),
        _ => Some(Doubt::anything_if(is_open)),
    }
}

/// If the aggregate lists its rows: for each position of the list, a number that is the same for rows that tie.
fn runs(aggregate: &Aggregate, call: &Call, from: &mut Sql) -> Option<Sql> {
    if !matches!(call.name.as_str(), "array_agg" | "json_agg" | "jsonb_agg") {
        return None;
    }
    if sort_keys(aggregate, call).is_empty() {
        return Some(sql!("CAST(ARRAY[] AS bigint[])"));
    }
    let parts = aggregate.parts.as_ref()?;
    let keys = parts.order.iter().map(|key| {
        let nulls = if key.nulls_first { sql!("FIRST") } else { sql!("LAST") };
        sql!("{value} USING {operator} NULLS {nulls}", value = call.values[key.index], operator = key.operator, nulls)
    });
    let run = sql!("{column}_run", column = aggregate.column);
    let ranked = sql!(
        "SELECT *, rank() OVER (ORDER BY {keys}) AS {run} FROM {from}",
        keys = Sql::list(keys),
        run,
        from = from.clone()
    );
    *from = as_input(&ranked);
    let is_listed = parts.filter.map_or(sql!("true"), |index| aggregate.call.arguments()[index].to_sql());
    Some(sql!("array_agg({run} ORDER BY {run}) FILTER (WHERE {is_listed})", run, is_listed))
}

fn sort_keys(aggregate: &Aggregate, call: &Call) -> Vec<Sql> {
    match &aggregate.parts {
        Some(parts) => parts.order.iter().map(|key| call.values[key.index].clone()).collect(),
        // This is the aggregate of an `ARRAY` subquery.
        None => call.values[1..].to_vec(),
    }
}

/// The condition that two rows have equal keys, and values that are not identical.
fn has_ties(keys: &[Sql], values: &[Sql]) -> Sql {
    let places = if keys.is_empty() { sql!("1") } else { sql!("count(DISTINCT ROW({keys}))", keys = Sql::list(keys)) };
    sql!("(count(DISTINCT {image}) > {places})", image = image(values), places)
}
