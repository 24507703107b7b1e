// What stands around every screen: the navigation, the search, and how current the data is.

import { addressOf } from "../address.js";
import { IS_LIVE } from "../data.js";
import { element } from "../dom.js";
import { clock } from "../format.js";
import { icon } from "../widgets/icons.js";

const TABS = [
  ["overview", "Overview"],
  ["graph", "Graph"],
  ["objects", "Objects"],
];

/**
 * @param {Address} address
 * @param {Pipeline | undefined} pipeline
 * @param {Connection} connection
 */
export function topBar(address, pipeline, connection) {
  const tabs = TABS.map(([screen, label]) => {
    return element("a", { href: addressOf(screen), "aria-current": screen === address.screen && "page" }, label);
  });
  const search = element("input", { id: "search", type: "search", placeholder: "Search", autocomplete: "off" });
  const header = element(
    "header",
    {},
    element("a.brand", { href: addressOf("overview") }, icon("stream"), "freshet"),
    element("span.database", {}, pipeline?.session.database),
    element("nav", {}, tabs),
    element("label.search", { "aria-label": "Search" }, icon("search"), search, element("kbd", {}, "/")),
    currency(pipeline, connection),
    element("button.plain", { "data-action": "theme", "aria-label": "Switch the theme" }, icon("theme")),
  );
  return [
    element("button.skip", { "data-action": "skip" }, "Skip to the content"),
    header,
    element("div", { role: "alert" }, lostBanner(pipeline, connection)),
  ];
}

/** @param {Pipeline | undefined} pipeline */
export function footnote(pipeline) {
  return pipeline && `As the role ${pipeline.session.role} saw it at ${clock(pipeline.now)}.`;
}

/**
 * @param {Pipeline | undefined} pipeline
 * @param {Connection} connection
 */
function currency(pipeline, { isPaused, failure }) {
  if (!IS_LIVE) return element("span.currency", {}, icon("clock"), `Saved ${clock(pipeline?.now)}`);
  const attributes = { "data-action": "pause", title: isPaused ? "Resume the updates" : "Pause the updates" };
  if (isPaused) return element("button.currency", attributes, icon("pause"), "Paused");
  if (failure) return element("button.currency.bad", attributes, icon("cross"), "Offline");
  return element("button.currency.good", attributes, element("span.dot"), "Live");
}

/**
 * @param {Pipeline | undefined} pipeline
 * @param {Connection} connection
 */
function lostBanner(pipeline, { isPaused, failure }) {
  if (!failure) return null;
  const shown = pipeline && ` What you see is from ${clock(pipeline.now)}.`;
  const message = element("p", {}, element("strong", {}, "Lost the database."), shown, !isPaused && " Trying again.");
  return element("div.lost.bad", {}, icon("cross"), element("div", {}, message, element("p.reason", {}, failure)));
}
