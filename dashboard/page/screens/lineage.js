// The graph: all of it, or what is upstream and downstream of one object.

import { addressOf, graphOf, pageOf, withOptions } from "../address.js";
import { element } from "../dom.js";
import { count, counted } from "../format.js";
import { byUrgency, reach } from "../pipeline.js";
import { card, choices, note } from "../widgets/blocks.js";
import { graph } from "../widgets/graph.js";
import { qualifiedName } from "../widgets/labels.js";
import { objectList } from "../widgets/object-list.js";
import { notFound } from "../widgets/object-parts.js";
import { searchResults } from "./objects.js";

/** More are drawn only on request. */
const MOST_READABLE_BOXES = 120;
const SUGGESTIONS = 15;

/**
 * @param {Pipeline} pipeline
 * @param {Address} address
 * @returns {View}
 */
export function graphScreen({ items, byId }, address) {
  if (address.options.has("search")) return { title: "Graph", content: searchResults(items, address, graphOf) };
  if (!address.name) return { title: "Graph", content: wholeGraph(items, address) };
  const focus = byId.get(address.name);
  return focus ? { title: `Graph of ${focus.name}`, content: graphAround(focus, address) } : notFound(address.name);
}

/**
 * @param {Item[]} items
 * @param {Address} address
 */
function wholeGraph(items, address) {
  const title = element("div.heading", {}, element("h1", {}, "Graph"));
  if (!items.length) return [title, note("There is nothing to draw.")];
  const isReadable = items.length <= MOST_READABLE_BOXES;
  if (isReadable || address.options.has("all")) {
    // A large graph would be mostly gaps, and would open on an empty corner.
    const focus = isReadable ? undefined : byUrgency(items)[0];
    const drawing = graph(items, { keepsGaps: isReadable, focus, destination: graphOf });
    return [title, card(counted(items.length, "object"), drawing, "Pick one to see its upstream and downstream")];
  }
  const drawAll = element("a", { href: withOptions(address, { all: "1" }) }, `Draw all ${count(items.length)}`);
  return [
    title,
    note("This pipeline is too large to read at once. Search for an object to see its upstream and downstream."),
    card("Start from one of these", objectList(byUrgency(items).slice(0, SUGGESTIONS), graphOf), drawAll),
  ];
}

/**
 * @param {Item} focus
 * @param {Address} address
 */
function graphAround(focus, address) {
  const side = address.options.get("side") ?? "";
  /** @param {number} depth */
  const within = (depth) => {
    const upstream = side === "downstream" ? [] : reach(focus, "sources", depth);
    const downstream = side === "upstream" ? [] : reach(focus, "readers", depth);
    return [...new Set([...upstream, ...downstream])];
  };
  const readableDepth = [Infinity, 2].find((depth) => within(depth).length <= MOST_READABLE_BOXES) ?? 1;
  const depth = Number(address.options.get("depth")) || readableDepth;
  const items = within(depth);

  /** @type {(label: string, value: string) => [string, string, boolean]} */
  const sideChoice = (label, value) => [label, withOptions(address, { side: value }), value === side];
  /** @type {(label: string, value: number) => [string, string, boolean]} */
  const depthChoice = (label, value) => [label, withOptions(address, { depth: String(value) }), value === depth];
  const controls = [
    choices("Side", [
      sideChoice("Upstream", "upstream"),
      sideChoice("Both", ""),
      sideChoice("Downstream", "downstream"),
    ]),
    choices("Depth", [depthChoice("1 step", 1), depthChoice("2 steps", 2), depthChoice("All", Infinity)]),
  ];
  const total = within(Infinity).length;
  const size = items.length < total ? `${count(items.length)} of ${count(total)} objects` : counted(total, "object");
  /** @param {Item} item */
  const destination = (item) => (item === focus ? pageOf(item) : graphOf(item, side));
  const open = element("a.button", { href: pageOf(focus) }, "Open its page");
  return [
    element("p.eyebrow", {}, element("a", { href: addressOf("graph") }, "Graph")),
    element("div.heading", {}, element("h1", {}, qualifiedName(focus.name)), open),
    card(size, graph(items, { keepsGaps: false, focus, destination }), controls),
  ];
}
