// The short forms in which an object and its state appear everywhere.

import { pageOf } from "../address.js";
import { element } from "../dom.js";
import { clock, counted, duration, splitName } from "../format.js";
import { bad, good, warning } from "../pipeline.js";
import { icon } from "./icons.js";

/** @param {Status} status */
export function badge(status) {
  return element(`span.badge.${status.tone}`, {}, icon(status.icon), status.label);
}

/** @param {string} state that of a refresh or of a task's run */
export function outcome(state) {
  if (state === "succeeded") return badge(good("Succeeded"));
  return badge(state === "failed" ? bad("Failed") : warning("Held back", "clock"));
}

/** @param {string} name */
export function qualifiedName(name) {
  const [schema, rest] = splitName(name);
  return element("span.name", {}, element("span.schema", {}, schema), rest);
}

/** @param {string} name without the schema `public`, where there is little room */
export function shortName(name) {
  return name.replace(/^public\./, "");
}

/** @param {Item} item */
export function chip(item) {
  return element("a.chip", { href: pageOf(item), "data-key": item.id }, shortName(item.name));
}

/**
 * The one figure that tells most about an object.
 * @param {Item} item
 */
export function gist(item) {
  if (item.type === "table") return item.lag === undefined ? "" : `lag ${duration(item.lag)}`;
  if (item.type === "stream") return item.pending_rows ? counted(item.pending_rows, "row") : "";
  return item.next_run_at ? `next ${clock(item.next_run_at)}` : "";
}
