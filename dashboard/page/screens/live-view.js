// The page of a live view.

import { card, facts } from "../widgets/blocks.js";
import { chip } from "../widgets/labels.js";
import { heading, neighboursCard } from "../widgets/object-parts.js";

/**
 * @param {Item} view
 * @param {Pipeline} pipeline
 * @returns {View}
 */
export function liveViewScreen(view, pipeline) {
  const definition = facts([
    ["Table", view.sources.length ? chip(view.sources[0]) : "No dynamic table that this role may see"],
    ["Rows", "What the table would hold if it were refreshed now. Each read works out the pending changes."],
  ]);
  return { title: view.name, content: [heading(view, pipeline), card("Definition", definition), neighboursCard(view)] };
}
