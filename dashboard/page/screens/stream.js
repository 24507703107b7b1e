// The page of a stream.

import { DASH, age, capitalized, clock, count } from "../format.js";
import { card, facts, tiles } from "../widgets/blocks.js";
import { chip } from "../widgets/labels.js";
import { heading, neighboursCard } from "../widgets/object-parts.js";

/**
 * @param {Item} stream
 * @param {Pipeline} pipeline
 * @returns {View}
 */
export function streamScreen(stream, pipeline) {
  const { pending_rows, pending_since, last_consumed_at } = stream;
  /** @param {string | undefined} moment */
  const ago = (moment) => (moment ? `${age(moment, pipeline.now)} ago` : DASH);
  const definition = facts([
    ["Source", stream.sources[0] && chip(stream.sources[0])],
    ["Mode", capitalized(stream.mode ?? "")],
    ["Key", stream.key?.join(", ")],
    ["Consumer", stream.consumer],
    ["Owner", stream.owner],
  ]);
  const content = [
    heading(stream, pipeline),
    tiles([
      ["Backlog", count(pending_rows), "changed rows to consume"],
      ["Oldest change", ago(pending_since), pending_since ? `at ${clock(pending_since)}` : "none is waiting"],
      ["Last consumed", ago(last_consumed_at), last_consumed_at ? `at ${clock(last_consumed_at)}` : "never"],
    ]),
    neighboursCard(stream),
    card("Definition", definition),
  ];
  return { title: stream.name, content };
}
