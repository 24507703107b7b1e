// What is wrong, why, and what to do. The problems that have the same root are one card.

import { graphOf, pageOf } from "../address.js";
import { element } from "../dom.js";
import { age, capitalized, clock, count } from "../format.js";
import { isFailure } from "../pipeline.js";
import { icon } from "./icons.js";
import { chip, qualifiedName } from "./labels.js";

const MOST_CHIPS = 8;

/**
 * What a cause says of its root. Any other cause is shown as it is spelled.
 * @type {Record<string, string>}
 */
const CAUSE_LABELS = {
  failed: "Its refresh fails",
  upstream_failed: "It has failed",
  suspended: "It is suspended",
  upstream_suspended: "It is suspended",
  manual: "Only a call refreshes it",
  upstream_manual: "Only a call refreshes it",
  lock_held: "It holds a lock",
  blocked: "It holds a lock",
  running: "Its refresh is still running",
  slow: "It does not keep up",
  task_failed: "Its last run failed",
  task_suspended: "Failures have suspended it",
  pipe_failed: "It cannot load",
  file_failed: "A file has failed",
  file_changed: "A loaded file has changed",
  shard_silent: "It waits for a shard",
  shard_failed: "A shard fails its refresh",
  unreleased: "It keeps unneeded fragments",
  abandoned: "No hub reads it",
  large_log: "Its change log has grown",
};

/**
 * For some causes, the calls to make on the root, each with its label.
 * @type {Record<string, [string, string][]>}
 */
const NEXT_CALLS = {
  failed: [
    ["Find the row", "SELECT * FROM freshet.failing_rows"],
    ["Retry at once", "SELECT freshet.refresh"],
  ],
  manual: [["Refresh it", "SELECT freshet.refresh"]],
  suspended: [["Resume it", "SELECT freshet.resume"]],
  task_suspended: [["Resume it", "SELECT freshet.resume_task"]],
};

/**
 * @param {Incident} incident
 * @param {number} now
 */
export function incidentCard(incident, now) {
  const { root, culprit, problems } = incident;
  const { cause, since } = problems[0];
  const title = culprit ? element("a", { href: pageOf(culprit) }, qualifiedName(root)) : root;
  const head = element(
    "div.incident-head",
    {},
    icon(isFailure(incident) ? "cross" : "alert"),
    element("h2", {}, title),
    element("span.cause", {}, CAUSE_LABELS[cause] ?? capitalized(cause)),
    since && element("span.aside", {}, `for ${age(since, now)}, since ${clock(since)}`),
  );
  const lines = [
    problems.map(({ problem, hint }) => [line("Cause", problem), hint && line("Remedy", hint)]),
    nextCalls(cause, root),
    incident.heldBack.length > 0 && line("Holds back", heldBackTables(incident)),
  ];
  const tag = isFailure(incident) ? "article.incident.bad" : "article.incident.warning";
  return element(tag, { "data-key": culprit?.id ?? root }, head, element("dl.facts", {}, lines));
}

/**
 * @param {string} label
 * @param {Content} content
 */
function line(label, content) {
  return [element("dt", {}, label), element("dd", {}, content)];
}

/**
 * @param {string} cause
 * @param {string} root
 */
function nextCalls(cause, root) {
  if (!Object.hasOwn(NEXT_CALLS, cause)) return null;
  const name = root.replaceAll("'", "''");
  return NEXT_CALLS[cause].map(([label, call]) => line(label, element("code", {}, `${call}('${name}');`)));
}

/** @param {Incident} incident */
function heldBackTables({ culprit, heldBack }) {
  const chips = heldBack.slice(0, MOST_CHIPS).map(chip);
  const rest = heldBack.length > MOST_CHIPS && element("span", {}, `and ${count(heldBack.length - MOST_CHIPS)} more`);
  const link = culprit && element("a", { href: graphOf(culprit, "downstream") }, "Show in the graph");
  return element("span.chips", {}, chips, rest, link);
}
