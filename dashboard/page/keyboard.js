// The keys that the page adds to the browser's own. All else is a link or a button, which Tab and Enter reach.

/**
 * Each arrow key's direction, as a step in x and y.
 * @type {Record<string, [number, number]>}
 */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** @param {KeyboardEvent} event */
export function onKey(event) {
  const { target, key } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || !(target instanceof HTMLElement)) return;
  const next = elementAfter(key, target);
  if (!next) return;
  event.preventDefault();
  if (key === "Enter") next.click();
  else next.focus();
}

/**
 * @param {string} key
 * @param {HTMLElement} target
 */
function elementAfter(key, target) {
  const search = document.getElementById("search");
  if (target === search) {
    const isSearching = search instanceof HTMLInputElement && search.value !== "";
    return isSearching && (key === "Enter" || key === "ArrowDown") ? all("main a.object")[0] : null;
  }
  if (key === "/") return search;
  if (!Object.hasOwn(ARROWS, key)) return null;
  if (target.matches(".box")) return nearest(target, all(".box"), ARROWS[key]);
  return target.matches("tbody a") ? nearest(target, all("tbody a"), ARROWS[key]) : null;
}

/** @param {string} selector */
function all(selector) {
  return [...document.querySelectorAll(selector)].filter((found) => found instanceof HTMLElement);
}

/**
 * The candidate that is the least far ahead, and among those the least far aside.
 * @param {HTMLElement} from
 * @param {HTMLElement[]} candidates
 * @param {[number, number]} direction
 */
function nearest(from, candidates, [stepX, stepY]) {
  const origin = from.getBoundingClientRect();
  const offsets = candidates.map((candidate) => {
    const { left, top } = candidate.getBoundingClientRect();
    const [x, y] = [Math.round(left - origin.left), Math.round(top - origin.top)];
    return { candidate, ahead: x * stepX + y * stepY, aside: Math.abs(x * stepY + y * stepX) };
  });
  // Up and down stay in their column.
  const reachable = offsets.filter(({ ahead, aside }) => ahead > 0 && (stepX !== 0 || aside === 0));
  return reachable.sort((a, b) => a.ahead - b.ahead || a.aside - b.aside).at(0)?.candidate;
}
