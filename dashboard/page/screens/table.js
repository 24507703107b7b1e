// The page of a dynamic table, a snapshot, a history or a dimension.

import { profileOf, withOptions } from "../address.js";
import { IS_LIVE, loadTable } from "../data.js";
import { element } from "../dom.js";
import { bytes, capitalized, clock, count, duration, percent } from "../format.js";
import { card, choices, facts, grid, note, tiles } from "../widgets/blocks.js";
import { lagChart } from "../widgets/chart.js";
import { outcome } from "../widgets/labels.js";
import { heading, neighboursCard, notFound, queryCard } from "../widgets/object-parts.js";

/** @type {Record<string, number>} */
const SECONDS_IN_RANGE = { "5 min": 300, "1 hour": 3600, "1 day": 86400, "7 days": 604800 };
const USUAL_RANGE = "1 day";

/**
 * @param {Item} table
 * @param {Pipeline} pipeline
 * @param {Address} address
 * @returns {Promise<View>}
 */
export async function tableScreen(table, pipeline, address) {
  const range = Object.keys(SECONDS_IN_RANGE).find((range) => range === address.options.get("range")) ?? USUAL_RANGE;
  const before = address.options.get("before");
  const isTime = before !== null && !Number.isNaN(Date.parse(before));
  const { definition, history } = await loadTable(table, SECONDS_IN_RANGE[range], isTime ? before : null);
  if (!definition) return notFound(table.name);
  const content = [
    heading(table, pipeline),
    tableFigures(table, definition),
    chartCard(table, history, range, address),
    element("div.pair", {}, queryCard("Query", definition), definitionCard(table, definition)),
    definition.expectations && expectationsCard(definition.expectations),
    definition.shards && shardsCard(definition.shards),
    neighboursCard(table),
    refreshesCard(table, history, address),
  ];
  return { title: table.name, content };
}

/**
 * @param {Item} table
 * @param {TableDefinition} definition
 */
function tableFigures(table, { table_bytes, state_bytes }) {
  const { data_timestamp, max_lag } = table;
  return tiles([
    ["Lag", duration(table.lag), data_timestamp ? `complete up to ${clock(data_timestamp)}` : "not filled yet"],
    ["Target", table.target ? duration(table.target) : capitalized(table.target_lag ?? ""), "the lag to stay within"],
    ["Within target", percent(table.time_within_lag), "of the last day"],
    ["Worst lag", duration(max_lag), "in the last day"],
    ["Storage", bytes(table_bytes), state_bytes !== undefined && `and ${bytes(state_bytes)} of state`],
  ]);
}

/**
 * @param {Item} table
 * @param {RefreshHistory} history
 * @param {string} range
 * @param {Address} address
 */
function chartCard(table, { chart, refreshes }, range, address) {
  /** @param {number} id */
  const destination = (id) => (IS_LIVE || refreshes.some((kept) => kept.id === id) ? profileOf(table, id) : undefined);
  const ranges = choices(
    "Range",
    Object.keys(SECONDS_IN_RANGE).map((label) => [label, withOptions(address, { range: label }), label === range]),
  );
  return card("Lag over time", lagChart(chart, table, destination), IS_LIVE && ["Up to", ranges]);
}

/**
 * @param {Item} table
 * @param {TableDefinition} definition
 */
function definitionCard(table, definition) {
  const usualReason = "A refresh applies only the changes to its sources.";
  const list = facts([
    ["Mode", capitalized(table.refresh_mode ?? "")],
    ["Reason", definition.refresh_mode_reason ?? (table.refresh_mode === "incremental" && usualReason)],
    ["Mode asked for", definition.configured_refresh_mode],
    ["Immutable where", definition.immutable_where && element("code", {}, definition.immutable_where)],
    ["Owner", definition.owner],
  ]);
  return card("How it is refreshed", list);
}

/** @param {Expectation[]} expectations */
function expectationsCard(expectations) {
  const list = grid(expectations, (expectation) => expectation.name, [
    { title: "Expectation", cell: (expectation) => expectation.name },
    { title: "Condition", cell: ({ condition }) => element("code", {}, condition), classes: "wide extra" },
    { title: "On violation", cell: (expectation) => capitalized(expectation.on_violation) },
    { title: "Failing rows", cell: (expectation) => count(expectation.failing_rows), classes: "number" },
  ]);
  return card("Expectations", list);
}

/** @param {Shard[]} shards */
function shardsCard(shards) {
  /** @param {Shard} shard */
  const work = ({ last_error, full_reason }) => last_error ?? (full_reason ? `full: ${full_reason}` : "incremental");
  const list = grid(shards, (shard) => shard.server, [
    { title: "Server", cell: (shard) => shard.server },
    { title: "Work", cell: work, classes: "wide" },
    { title: "Rows received", cell: (shard) => count(shard.rows_received), classes: "number" },
  ]);
  return card("Shards", list);
}

/**
 * @param {Item} table
 * @param {RefreshHistory} history
 * @param {Address} address
 */
function refreshesCard(table, { refreshes, has_older }, address) {
  if (!refreshes.length) return card("Refreshes", note("No refresh is on record."));
  /** @param {Refresh} refresh */
  const started = ({ id, started_at }) => {
    return id === undefined ? clock(started_at) : element("a", { href: profileOf(table, id) }, clock(started_at));
  };
  /** @param {Refresh} refresh */
  const work = ({ action, reason, error }) => error ?? [action, reason].filter(Boolean).join(": ");
  const list = grid(refreshes, (refresh) => refresh.id ?? refresh.started_at, [
    { title: "Started", cell: started },
    { title: "Result", cell: ({ state, error }) => [outcome(state), error && element("p.on-phone", {}, error)] },
    { title: "Work", cell: work, classes: "wide extra" },
    { title: "Inserted", cell: (refresh) => count(refresh.rows_inserted), classes: "number extra" },
    { title: "Deleted", cell: (refresh) => count(refresh.rows_deleted), classes: "number extra" },
    { title: "Read", cell: (refresh) => count(refresh.rows_read), classes: "number extra" },
    { title: "Lag", cell: (refresh) => duration(refresh.lag), classes: "number extra" },
    { title: "Took", cell: (refresh) => duration(refresh.duration), classes: "number" },
  ]);
  const oldest = refreshes[refreshes.length - 1];
  const pages = [
    address.options.has("before") && element("a", { href: withOptions(address, { before: null }) }, "Newest"),
    has_older &&
      element("a", { href: withOptions(address, { before: oldest.started_at }), "data-key": "older" }, "Older"),
  ];
  const rest = has_older && note("A saved page keeps only the newest refreshes.");
  return card("Refreshes", [list, !IS_LIVE && rest], IS_LIVE && pages);
}
