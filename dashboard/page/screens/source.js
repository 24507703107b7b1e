// The page of a relation that freshet's objects read.

import { loadSource } from "../data.js";
import { DASH, bytes, count } from "../format.js";
import { tiles } from "../widgets/blocks.js";
import { shortName } from "../widgets/labels.js";
import { heading, neighboursCard } from "../widgets/object-parts.js";

/**
 * @param {Item} source
 * @param {Pipeline} pipeline
 * @returns {Promise<View>}
 */
export async function sourceScreen(source, pipeline) {
  const { log } = await loadSource(source);
  const content = [
    heading(source, pipeline),
    tiles([
      ["Readers", count(source.readers.length), "read it directly"],
      ["Change log", count(log?.rows), log ? `rows in ${bytes(log.bytes)}` : "none that this role may see"],
      ["Slowest reader", shortName(log?.slowest_reader ?? DASH), "the log keeps what it needs"],
    ]),
    neighboursCard(source),
  ];
  return { title: source.name, content };
}
