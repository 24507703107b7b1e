// A table's lag over time, against its target. Each bar is the worst lag that the refreshes of a while had reached.

import { element } from "../dom.js";
import { age, clock, counted, duration } from "../format.js";
import { note } from "./blocks.js";
import { icon } from "./icons.js";

/**
 * @param {Chart} chart
 * @param {Item} table
 * @param {(id: number) => string | undefined} destination the address of a refresh's profile, if it has one
 */
export function lagChart({ since, until, slots, bars }, table, destination) {
  if (!since) return note("No refresh had anything to do in this time.");
  const [start, end] = [Date.parse(since), Date.parse(until)];
  const target = table.target ?? Infinity;
  const worst = Math.max(table.lag ?? 0, ...bars.map((bar) => bar.lag ?? 0));
  const top = Math.max(worst, table.target ?? 0, 0.001) * 1.15;
  /** @param {number} lag */
  const heightOf = (lag) => `${(lag / top) * 100}%`;

  const columns = bars.map(({ slot, lag = 0, has_failed, is_held_back, id }) => {
    const result = has_failed ? ", failed" : is_held_back ? ", held back" : "";
    const attributes = {
      href: id === undefined ? undefined : destination(id),
      title: `${clock(start + ((end - start) * slot) / slots)}: lag ${duration(lag)}${result}`,
      style: `left: ${(slot / slots) * 100}%; width: ${100 / slots}%`,
      // The list of refreshes leads to the same profiles.
      tabindex: -1,
    };
    const fill = element(lag > target ? "span.fill.over" : "span.fill", { style: `height: ${heightOf(lag)}` });
    return element("a.bar", attributes, has_failed ? failureMark() : is_held_back && heldBackMark(), fill);
  });
  const now = element(`span.fill${(table.lag ?? 0) > target ? ".over" : ""}`, {
    style: `height: ${heightOf(table.lag ?? 0)}`,
  });
  /** @type {(tag: string, lag: number, label: string) => Content} */
  const rule = (tag, lag, label) => element(tag, { style: `bottom: ${heightOf(lag)}` }, element("span", {}, label));
  // The labels of two rules that are close would cover each other.
  const isClear = [0, table.target ?? 0].every((other) => Math.abs(worst - other) / top > 0.12);

  const late = bars.filter((bar) => (bar.lag ?? 0) > target).length;
  const summary = `The worst lag since ${clock(since)} is ${duration(worst)}, with ${counted(late, "bar")} over the target.`;
  const plot = element(
    "div.plot",
    { role: "img", "aria-label": summary },
    isClear && rule("div.rule", worst, duration(worst)),
    element("div.bars", {}, columns),
    element("div.now", { title: `Now: lag ${duration(table.lag)}` }, now),
    table.target && rule("div.rule.target", table.target, duration(table.target)),
  );
  const times = [`${age(since, end)} ago, ${clock(start)}`, "now"].map((time) => element("span", {}, time));
  return element("figure.chart", {}, plot, element("div.times", {}, times), legend(table));
}

function failureMark() {
  return element("span.failure", {}, "×");
}

function heldBackMark() {
  return element("span.held-back", {}, icon("clock"));
}

/** @param {Item} table */
function legend(table) {
  const keys = [
    [element("span.fill"), "Lag when a refresh ended"],
    ...(table.target ? [[element("span.fill.over"), "Over the target"]] : []),
    ...(table.target ? [[element("span.dashes"), "Target"]] : []),
    [failureMark(), "Failed"],
    [heldBackMark(), "Held back"],
  ];
  return element(
    "figcaption",
    {},
    keys.map((key) => element("span", {}, key)),
  );
}
