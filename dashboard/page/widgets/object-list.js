// A list of objects, with their state and lag.

import { pageOf } from "../address.js";
import { element } from "../dom.js";
import { duration, percent } from "../format.js";
import { kindOf } from "../pipeline.js";
import { grid, meter } from "./blocks.js";
import { iconOf } from "./icons.js";
import { badge, gist, qualifiedName } from "./labels.js";

/**
 * @param {Item[]} items
 * @param {(item: Item) => string} destination where each name leads
 */
export function objectList(items, destination = pageOf) {
  /** @param {Item} item */
  const link = (item) => element("a.object", { href: destination(item) }, iconOf(item), qualifiedName(item.name));
  return grid(items, (item) => item.id, [
    { title: "Name", cell: link, classes: "wide" },
    { title: "Kind", cell: kindOf, classes: "extra" },
    { title: "State", cell: (item) => item.status.label && badge(item.status) },
    { title: "Lag", cell: lagCell, classes: "number" },
    { title: "Target", cell: (item) => item.target_lag, classes: "extra" },
    { title: "Within target", cell: (item) => item.target && percent(item.time_within_lag), classes: "number extra" },
    { title: "Details", cell: detailsCell, classes: "extra" },
  ]);
}

/** @param {Item} item */
function detailsCell(item) {
  if (item.type === "table") return item.refresh_mode;
  const backlog = item.type === "stream" && gist(item);
  return [item.mode, backlog && `${backlog} waiting`, item.schedule && `schedule: ${item.schedule}`]
    .filter(Boolean)
    .join(", ");
}

/** @param {Item} item */
function lagCell(item) {
  if (item.type !== "table") return null;
  const share = item.target && item.lag !== undefined ? item.lag / item.target : 0;
  return [duration(item.lag), meter(share, share > 1 ? "warning" : "good")];
}
