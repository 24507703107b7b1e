// The plain blocks that screens are made of.

import { element } from "../dom.js";

/**
 * @param {string} title
 * @param {Content} content
 * @param {Content} aside what stands beside the title
 */
export function card(title, content, aside = null) {
  const head = element("div.card-head", {}, element("h2", {}, title), element("div.aside", {}, aside));
  return element("section.card", { "data-key": title, "aria-label": title }, head, content);
}

/** @param {Content[]} content */
export function note(...content) {
  return element("p.note", {}, content);
}

/** @param {([label: string, value: Content, detail?: Content] | false)[]} figures */
export function tiles(figures) {
  const shown = figures
    .filter((figure) => figure !== false)
    .map(([label, value, detail]) => {
      return element("div", {}, element("dt", {}, label), element("dd", {}, value), element("dd.detail", {}, detail));
    });
  return element("dl.tiles", {}, shown);
}

/** @param {[label: string, value: Content][]} pairs one without a value is left out */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value || value === 0);
  const shown = known.map(([label, value]) => [element("dt", {}, label), element("dd", {}, value)]);
  return element("dl.facts", {}, shown);
}

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Content} cell
 * @property {string} [classes] `number` aligns it right, `wide` lets it wrap, and `extra` hides it on a phone
 */

/**
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => string | number} keyOf
 * @param {Column<Row>[]} columns
 */
export function grid(rows, keyOf, columns) {
  const titles = columns.map(({ title, classes }) => element("th", { scope: "col", class: classes }, title));
  const lines = rows.map((row) => {
    const cells = columns.map(({ cell, classes }) => element("td", { class: classes }, cell(row)));
    return element("tr", { "data-key": keyOf(row) }, cells);
  });
  const table = element("table", {}, element("thead", {}, element("tr", {}, titles)), element("tbody", {}, lines));
  return element("div.scrolls", {}, table);
}

/**
 * Links of which one is the present choice.
 * @param {string} label
 * @param {[text: string, address: string, isChosen: boolean][]} links
 */
export function choices(label, links) {
  const shown = links.map(([text, href, isChosen]) => element("a", { href, "aria-current": isChosen }, text));
  return element("div.choices", { role: "group", "aria-label": label }, shown);
}

/**
 * A bar beside a number that says the same.
 * @param {number} share
 * @param {Tone} tone
 */
export function meter(share, tone) {
  const fill = element("span", { style: `width: ${Math.min(share, 1) * 100}%` });
  return element(`span.meter.${tone}`, { "aria-hidden": true }, fill);
}
