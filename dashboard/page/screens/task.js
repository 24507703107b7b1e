// The page of a task.

import { loadTask } from "../data.js";
import { element } from "../dom.js";
import { DASH, age, clock, count, counted, duration } from "../format.js";
import { card, facts, grid, note, tiles } from "../widgets/blocks.js";
import { outcome } from "../widgets/labels.js";
import { heading, neighboursCard, notFound, queryCard } from "../widgets/object-parts.js";

/**
 * @param {Item} task
 * @param {Pipeline} pipeline
 * @returns {Promise<View>}
 */
export async function taskScreen(task, pipeline) {
  const { definition, runs } = await loadTask(task);
  if (!definition) return notFound(task.name);
  const last = runs.at(0);
  const failed = runs.filter((run) => run.state === "failed");
  const options = facts([
    ["Schedule", task.schedule],
    ["Condition", definition.condition && element("code", {}, definition.condition)],
    ["Timeout", definition.timeout === undefined ? "None" : duration(definition.timeout)],
    ["Retries", definition.retries],
    ["Owner", definition.owner],
  ]);
  const content = [
    heading(task, pipeline),
    tiles([
      [
        "Last run",
        last ? `${age(last.started_at, pipeline.now)} ago` : DASH,
        last && `took ${duration(last.duration)}`,
      ],
      ["Next run", clock(task.next_run_at), trigger(task, definition.condition)],
      [
        "Failed",
        last ? count(failed.length) : DASH,
        last ? `of the last ${counted(runs.length, "run")}` : "no run yet",
      ],
    ]),
    element("div.pair", {}, queryCard("SQL", definition), card("How it runs", options)),
    neighboursCard(task),
    card("Runs", runs.length ? runList(runs) : note("No run is on record.")),
  ];
  return { title: task.name, content };
}

/**
 * @param {Item} task
 * @param {string | undefined} condition
 */
function trigger(task, condition) {
  if (task.state !== "active") return "once it is resumed";
  if (task.follows_tasks) return "after the tasks upstream";
  return condition ? "when its condition holds" : "by its schedule";
}

/** @param {Run[]} runs */
function runList(runs) {
  return grid(runs, (run) => run.started_at, [
    { title: "Started", cell: (run) => clock(run.started_at) },
    { title: "Result", cell: (run) => outcome(run.state) },
    { title: "Error", cell: (run) => run.error, classes: "wide" },
    { title: "Attempt", cell: (run) => run.attempt, classes: "number extra" },
    { title: "Took", cell: (run) => duration(run.duration), classes: "number" },
  ]);
}
