// Keeps the document in step with the address and with the database.

import { addressOf, currentAddress } from "./address.js";
import { IS_LIVE, loadOverview } from "./data.js";
import { show } from "./dom.js";
import { onKey } from "./keyboard.js";
import { pipelineOf } from "./pipeline.js";
import { screenAt } from "./screens/choose.js";
import { footnote, topBar } from "./screens/frame.js";
import { restoreTheme, switchTheme } from "./theme.js";
import { note } from "./widgets/blocks.js";
import { centreFocus, switchFit } from "./widgets/graph.js";

/** Between updates the page rests for several times as long as the last one took, so it stays a light load. */
const REST = { factor: 8, leastMs: 2000, mostMs: 30_000 };

const [TOP, MAIN, FOOTER] = /** @type {HTMLElement[]} */ (
  ["#top", "main", "footer"].map((part) => document.querySelector(part))
);

/** @type {Connection} */
const connection = { isPaused: false, failure: null };

/** @type {Pipeline | undefined} */
let currentPipeline;

/** The screen that is drawn. `place` is its address without the options. */
let drawn = { title: "Loading", place: "" };

/** Counts the screens that were asked for, so that a slow answer cannot replace a later one. */
let turns = 0;

function drawFrame() {
  const problems = currentPipeline?.incidents.length;
  const mark = connection.failure ? "(offline) " : problems ? `(${problems}) ` : "";
  document.title = `${mark}${drawn.title} · freshet`;
  show(TOP, topBar(currentAddress(), currentPipeline, connection));
  show(FOOTER, footnote(currentPipeline));
  MAIN.classList.toggle("outdated", connection.failure !== null);
}

/** @param {unknown} error */
function noteFailure(error) {
  connection.failure = error instanceof Error ? error.message : String(error);
}

/** After a failure, the screen keeps what it last showed. */
async function drawScreen() {
  if (!currentPipeline) return;
  const turn = ++turns;
  const address = currentAddress();
  const view = await screenAt(address, currentPipeline).catch(noteFailure);
  if (turn !== turns) return;
  const place = addressOf(address.screen, address.name);
  const isNew = place !== drawn.place;
  if (view || isNew) {
    drawn = { title: view?.title ?? address.name, place };
    show(MAIN, view?.content ?? note("This screen needs the database."));
  }
  drawFrame();
  if (isNew) arrive(address);
}

/**
 * Does for a new screen what a browser does for a new page.
 * @param {Address} address
 */
function arrive(address) {
  const search = document.querySelector("input");
  const isTyping = search === document.activeElement && address.options.has("search");
  if (search && !isTyping) search.value = address.options.get("search") ?? "";
  if (!isTyping && turns > 1) MAIN.focus({ preventScroll: true });
  scrollTo(0, 0);
  centreFocus();
}

async function update() {
  if (currentPipeline && (connection.isPaused || document.hidden)) return;
  try {
    currentPipeline = pipelineOf(await loadOverview());
    connection.failure = null;
    await drawScreen();
  } catch (error) {
    noteFailure(error);
    drawFrame();
  }
}

async function keepUpdating() {
  const start = performance.now();
  await update();
  const rest = (performance.now() - start) * REST.factor;
  if (IS_LIVE) setTimeout(keepUpdating, Math.min(Math.max(rest, REST.leastMs), REST.mostMs));
}

/**
 * A search from the graph leads to the graph. It is one step in the browser's history, however much is typed.
 * @param {string} search
 */
function onSearch(search) {
  const { screen, options } = currentAddress();
  const address = addressOf(screen === "graph" ? "graph" : "objects", "", { search, type: options.get("type") });
  if (options.has("search")) history.replaceState(null, "", address);
  else history.pushState(null, "", address);
  drawScreen();
}

/** @param {MouseEvent} event */
function onClick({ target }) {
  const action = target instanceof Element && target.closest("[data-action]")?.getAttribute("data-action");
  if (action === "theme") switchTheme();
  if (action === "skip") MAIN.focus();
  if (action === "fit") {
    switchFit();
    drawScreen().then(centreFocus);
  }
  if (action === "pause") {
    connection.isPaused = !connection.isPaused;
    drawFrame();
    update();
  }
}

restoreTheme();
drawFrame();
addEventListener("hashchange", () => drawScreen().then(centreFocus));
addEventListener("visibilitychange", update);
addEventListener("keydown", onKey);
addEventListener("click", onClick);
addEventListener("input", ({ target }) => target instanceof HTMLInputElement && onSearch(target.value));
keepUpdating();
