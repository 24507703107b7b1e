// One refresh of a table, with its profile.

import { pageOf } from "../address.js";
import { loadRefresh } from "../data.js";
import { element } from "../dom.js";
import { capitalized, clock, count, duration } from "../format.js";
import { card, facts, grid, meter, note, tiles } from "../widgets/blocks.js";
import { outcome, qualifiedName } from "../widgets/labels.js";

/**
 * @param {Item} table
 * @param {Address} address
 * @returns {Promise<View>}
 */
export async function refreshScreen(table, address) {
  const id = Number(address.options.get("id"));
  const { refresh, steps } = await loadRefresh(table, Number.isSafeInteger(id) ? id : 0);
  const title = `Refresh of ${table.name}`;
  const back = element("p.eyebrow", {}, element("a", { href: pageOf(table) }, qualifiedName(table.name)));
  if (!refresh) {
    const gone = element("div.heading", {}, element("h1", {}, "This refresh is not on record"));
    return { title, content: [back, gone] };
  }
  const why = facts([
    ["Error", refresh.error],
    ["Reason", refresh.reason],
  ]);
  const hasNumbers = steps.some((step) => step.operator.startsWith("#"));
  const numbers = note(
    "A number such as #0 is that of the same operator in freshet.explain(), which says how it works.",
  );
  const content = [
    back,
    element("div.heading", {}, element("h1", {}, `Refresh at ${clock(refresh.started_at)}`), outcome(refresh.state)),
    tiles([
      ["Work", capitalized(refresh.action ?? "none"), `started by ${refresh.started_by}`],
      ["Took", duration(refresh.duration), `at a lag of ${duration(refresh.lag)}`],
      ["Read", count(refresh.rows_read), "rows"],
      ["Inserted", count(refresh.rows_inserted), "rows"],
      ["Deleted", count(refresh.rows_deleted), "rows"],
    ]),
    (refresh.error ?? refresh.reason) && card("Why", why),
    card(
      "Profile",
      steps.length ? [profile(steps), hasNumbers && numbers] : note("This refresh has no profile."),
      "Each step takes the rows of those indented below it",
    ),
  ];
  return { title, content };
}

/** @param {Step[]} steps */
function profile(steps) {
  const total = steps.reduce((sum, step) => sum + (step.duration ?? 0), 0);
  const longest = Math.max(...steps.map((step) => step.duration ?? 0));
  const depths = depthsInTreeOrder(steps);
  /** @param {Step} step */
  const operator = (step) => {
    const depth = depths.get(step) ?? 0;
    const mark = steps.length > 1 && longest > 0 && step.duration === longest && element("span.tag", {}, "slowest");
    return element(depth ? "span.step.inner" : "span.step", { style: `--depth: ${depth}` }, step.operator, mark);
  };
  /** @param {Step} step */
  const time = (step) => [duration(step.duration), meter(total && (step.duration ?? 0) / total, "neutral")];
  return grid([...depths.keys()], (step) => step.step, [
    { title: "Operator", cell: operator, classes: "wide widest" },
    { title: "Time", cell: time, classes: "number" },
    { title: "Rows in", cell: (step) => count(step.rows_in), classes: "number" },
    { title: "Rows out", cell: (step) => count(step.rows_out), classes: "number" },
    { title: "Rows read", cell: (step) => count(step.rows_read), classes: "number" },
  ]);
}

/**
 * Each step with its depth, followed by the steps that feed it.
 * @param {Step[]} steps
 */
function depthsInTreeOrder(steps) {
  /** @type {Map<Step, number>} */
  const depths = new Map();
  /** @type {(step: Step, depth: number) => void} */
  const visit = (step, depth) => {
    depths.set(step, depth);
    for (const input of steps.filter((input) => input.parent_step === step.step)) visit(input, depth + 1);
  };
  for (const step of steps.filter((step) => step.parent_step === undefined)) visit(step, 0);
  return depths;
}
