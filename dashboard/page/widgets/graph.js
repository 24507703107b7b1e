// Draws objects as boxes, from the sources on the left to their readers on the right.

import { element } from "../dom.js";
import { kindOf } from "../pipeline.js";
import { icon, iconOf } from "./icons.js";
import { gist, shortName } from "./labels.js";
import { BOX, placeItems } from "./placing.js";

/** A wide graph shrinks this far, and then scrolls. */
const LEAST_ZOOM = 0.8;
const BORDERS = 4;

/** A graph up to this height is shown whole. A taller one scrolls in a pane. */
const MOST_WHOLE_HEIGHT = 1200;
const PANE = { leastHeight: 360, roomAround: 280 };

let isFitted = false;

/** Switches between the size at which a graph can be read, and the size at which all of it fits. */
export function switchFit() {
  isFitted = !isFitted;
}

/** @typedef {import("./placing.js").Point} Point */

/**
 * @param {Item[]} items
 * @param {{keepsGaps: boolean, focus?: Item, destination: (item: Item) => string}} options
 */
export function graph(items, { keepsGaps, focus, destination }) {
  const screenWidth = document.querySelector("main > *")?.clientWidth ?? 0;
  const { pointsOf, width, height } = placeItems(items, keepsGaps, screenWidth);
  const paneHeight = height > MOST_WHOLE_HEIGHT ? Math.max(innerHeight - PANE.roomAround, PANE.leastHeight) : height;
  const widthZoom = Math.min((screenWidth - BORDERS) / width, 1);
  const overflows = screenWidth > 0 && (widthZoom < LEAST_ZOOM || height > paneHeight);
  const zoom = overflows && isFitted ? Math.min(widthZoom, paneHeight / height) : Math.max(widthZoom, LEAST_ZOOM);
  const edges = [...pointsOf].flatMap(([source, points]) => {
    return source.readers.map((reader) => {
      const end = pointsOf.get(reader)?.[0];
      return end && edge(points, end);
    });
  });
  // The Tab key follows this order.
  const boxes = [...pointsOf.values()].map(([point]) => point).sort((a, b) => a.x - b.x || a.y - b.y);
  const canvas = element(
    "div.canvas",
    { style: `width: ${width}px; height: ${height}px; zoom: ${zoom}` },
    element("svg", { width, height, "aria-hidden": true }, edges),
    boxes.map((point) => box(point, destination(point.item), point.item === focus)),
  );
  const attributes = {
    role: "group",
    "aria-label": "Graph. The arrow keys move along it.",
    style: height > paneHeight && `max-height: ${paneHeight}px`,
    "data-key": "graph",
  };
  return [overflows && fitBar(), element("div.graph", attributes, canvas)];
}

function fitBar() {
  const button = element("button.button", { "data-action": "fit" }, isFitted ? "Zoom in" : "Fit all");
  return element("div.fit", { "data-key": "fit" }, isFitted ? "Shrunk to fit." : "Scroll to see the rest.", button);
}

/** Scrolls the graph, if there is one, to the object that it is about. */
export function centreFocus() {
  const focus = document.querySelector(".box[aria-current]");
  const frame = focus?.closest(".graph");
  if (!focus || !frame) return;
  const [inner, outer] = [focus.getBoundingClientRect(), frame.getBoundingClientRect()];
  frame.scrollLeft += inner.left + inner.width / 2 - (outer.left + outer.width / 2);
  frame.scrollTop += inner.top + inner.height / 2 - (outer.top + outer.height / 2);
}

/**
 * @param {Point} point
 * @param {string} href
 * @param {boolean} isFocus
 */
function box({ item, x, y }, href, isFocus) {
  const state = item.status.label ? [icon(item.status.icon), item.status.label] : kindOf(item);
  const attributes = {
    href,
    title: `${kindOf(item)} ${item.name}`,
    style: `left: ${x}px; top: ${y - BOX.height / 2}px; width: ${BOX.width}px; height: ${BOX.height}px`,
    "aria-current": isFocus,
    "data-key": item.id,
  };
  return element(
    `a.box.${item.type}.${item.status.tone}`,
    attributes,
    element("span.title", {}, iconOf(item), element("span", {}, shortName(item.name))),
    element("span.state", {}, element("span.label", {}, state), element("span.gist", {}, gist(item))),
  );
}

/**
 * An edge along which a problem spreads is dashed.
 * @param {Point[]} points the source's own, and its lane's
 * @param {Point} end
 */
function edge([start, ...lane], end) {
  const arrow = 6;
  let path = `M${start.x + BOX.width} ${start.y}`;
  let last = start;
  for (const point of [...lane.filter((point) => point.x < end.x), end]) {
    const [left, right] = [last.x + BOX.width, point.x - arrow];
    const middle = (left + right) / 2;
    path += `C${middle} ${last.y} ${middle} ${point.y} ${right} ${point.y}`;
    path += `h${point.isLane ? BOX.width + arrow : arrow - 1}`;
    last = point;
  }
  const roots = [start.item.name, ...start.item.problems.map((problem) => problem.root)];
  const spreads = end.item.problems.some(({ cause, root }) => cause.startsWith("upstream") && roots.includes(root));
  const tag = spreads ? "path.spreads" : "path";
  return [element(tag, { d: path }), element(`${tag}.head`, { d: `M${end.x - arrow} ${end.y - 3.5}l5 3.5l-5 3.5z` })];
}
