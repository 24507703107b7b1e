// Joins the overview's rows: each object gets its neighbours, its problems and its status.

import { capitalized, duration } from "./format.js";

/** The causes that `freshet.health` gives for a missed lag, when nothing upstream is to blame. */
const CAUSES_OF_LAG = ["blocked", "running", "no_worker", "slow", "shard_silent"];

/** @type {Tone[]} */
const TONES_BY_URGENCY = ["bad", "warning", "good", "neutral"];

/**
 * @param {Overview} overview
 * @returns {Pipeline}
 */
export function pipelineOf({ session, objects, problems, activity, graph }) {
  const { places, edges } = graph ?? { places: [], edges: [] };
  /** @type {Item[]} */
  const items = objects.map((row, position) => {
    return { ...row, sources: [], readers: [], place: places[position], problems: [], status: neutral("") };
  });
  for (const [source, reader] of edges) {
    items[source].readers.push(items[reader]);
    items[reader].sources.push(items[source]);
  }
  const byId = new Map(items.map((item) => [item.id, item]));
  const worded = problems.map((problem) => withReadableLag(problem, byId.get(problem.object)?.lag));
  for (const problem of worded) itemBehind(problem.object, problem, byId)?.problems.push(problem);
  for (const item of items) item.status = statusOf(item);
  for (const { root, cause } of worded) {
    const culprit = byId.get(root);
    if (culprit?.type === "source") culprit.status = statusOfUnseenTable(cause) ?? culprit.status;
  }
  return { session, now: Date.parse(session.now), items, byId, incidents: incidentsOf(worded, byId), activity };
}

/**
 * `freshet.health` writes the lag as an interval. The page writes it as it does everywhere else.
 * @param {Problem} problem
 * @param {number | undefined} lag
 */
function withReadableLag(problem, lag) {
  if (lag === undefined) return problem;
  return {
    ...problem,
    problem: problem.problem.replace(/^the lag of .+? misses/, `the lag of ${duration(lag)} misses`),
  };
}

/**
 * A task or a pipe may have the name of a relation. The problem's cause tells which of them is meant.
 * @param {string} name
 * @param {Problem} problem
 * @param {Map<string, Item>} byId
 */
function itemBehind(name, problem, byId) {
  const [relation, task, pipe] = [byId.get(name), byId.get(`task ${name}`), byId.get(`pipe ${name}`)];
  if (pipe && /^(pipe|file)_/.test(problem.cause)) return pipe;
  return problem.cause.startsWith("task") ? (task ?? relation) : (relation ?? task ?? pipe);
}

/**
 * @param {Problem[]} problems
 * @param {Map<string, Item>} byId
 */
function incidentsOf(problems, byId) {
  /** @type {Map<Item | string, Problem[]>} */
  const byRoot = new Map();
  for (const problem of problems) {
    const root = itemBehind(problem.root, problem, byId) ?? problem.root;
    byRoot.set(root, [...(byRoot.get(root) ?? []), problem]);
  }
  /** @type {Incident[]} */
  const incidents = [...byRoot].map(([culprit, group]) => {
    const own = group.filter((problem) => problem.object === problem.root);
    const caused = group.filter((problem) => problem.object !== problem.root);
    return {
      root: group[0].root,
      culprit: typeof culprit === "string" ? undefined : culprit,
      problems: own.length ? own : caused.slice(0, 1),
      heldBack: [...new Set(caused.flatMap((problem) => itemBehind(problem.object, problem, byId) ?? []))],
    };
  });
  return incidents.sort((a, b) => Number(isFailure(b)) - Number(isFailure(a)) || b.heldBack.length - a.heldBack.length);
}

/** @param {Incident} incident */
export function isFailure(incident) {
  return incident.culprit?.status.tone === "bad" || incident.problems[0].cause === "upstream_failed";
}

/** @type {(label: string) => Status} */
export const good = (label) => ({ label, tone: "good", icon: "check" });
/** @type {(label: string, icon?: string) => Status} */
export const warning = (label, icon = "alert") => ({ label, tone: "warning", icon });
/** @type {(label: string) => Status} */
export const bad = (label) => ({ label, tone: "bad", icon: "cross" });
/** @type {(label: string, icon?: string) => Status} */
export const neutral = (label, icon = "ring") => ({ label, tone: "neutral", icon });

/** @param {Item} item */
function statusOf(item) {
  if (item.type === "table") return statusOfTable(item);
  if (item.stale) return bad("Stale");
  if (item.has_failed && item.problems.length) return bad("Failed");
  if (item.problems.length) return warning("Needs attention");
  if (item.type === "stream") return item.has_data ? neutral("Has changes") : good("Consumed");
  if (item.type !== "task" && item.type !== "pipe") return neutral("");
  return item.state === "active" ? good("Active") : neutral("Suspended", "pause");
}

/**
 * A table that the role may not see comes as a source. The problem that it causes still tells its state.
 * @param {string} cause
 */
function statusOfUnseenTable(cause) {
  if (cause === "upstream_failed") return bad("Failed");
  if (cause === "upstream_suspended") return warning("Suspended", "pause");
  return cause === "upstream_manual" ? warning("Manual") : undefined;
}

/** @param {Item} table */
export function isSuspendedPastTarget({ state, lag = 0, target = Infinity }) {
  return state === "suspended" && lag > target;
}

/** @param {Item} table */
function statusOfTable(table) {
  const causes = table.problems.map((problem) => problem.cause);
  if (table.state === "broken") return bad("Broken");
  if (causes.includes("failed")) return bad("Failed");
  if (causes.some((cause) => cause.startsWith("upstream"))) return warning("Held back", "clock");
  if (causes.some((cause) => CAUSES_OF_LAG.includes(cause))) return warning("Late", "clock");
  if (causes.includes("manual")) return warning("Manual");
  if (causes.includes("suspended") || isSuspendedPastTarget(table)) return warning("Suspended", "pause");
  if (causes.length) return warning("Needs attention");
  if (table.state === "suspended") return neutral("Suspended", "pause");
  if (table.state === "uninitialized") return neutral("Not filled yet");
  if (table.target === undefined) return neutral(table.target_lag === "manual" ? "Manual" : "On demand");
  return good("Fresh");
}

/** @param {Item} item */
export function kindOf(item) {
  if (item.kind === "query") return "Dynamic table";
  return capitalized(item.kind ?? item.type);
}

/**
 * What needs attention comes first. The order is otherwise that of the names, so it does not jump with each update.
 * @param {Item[]} items
 */
export function byUrgency(items) {
  /** @param {Item} item */
  const rank = (item) => TONES_BY_URGENCY.indexOf(item.status.tone) + Number(item.type === "source");
  return [...items].sort((a, b) => rank(a) - rank(b));
}

/**
 * The item, and those that are up to `depth` edges away in one direction.
 * @param {Item} item
 * @param {"sources" | "readers"} direction
 * @param {number} depth
 */
export function reach(item, direction, depth = Infinity) {
  const distances = new Map([[item, 0]]);
  for (const [reached, distance] of distances) {
    for (const next of distance < depth ? reached[direction] : []) {
      if (!distances.has(next)) distances.set(next, distance + 1);
    }
  }
  return [...distances.keys()];
}
