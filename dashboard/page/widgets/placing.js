// Turns the places that the extension has given the objects into pixels.
//
// The extension lays out the whole graph. A part of it keeps those columns, and closes the gaps.

export const BOX = { width: 184, height: 54 };
const GUTTERS = { wide: 104, narrow: 52 };
const MARGIN = 20;

/** As in src/dashboard/layout.rs. */
const OBJECT_HEIGHT = 72;
const LANE_HEIGHT = 16;

/**
 * An object, or where its lane crosses a column. `x` is the column's left side, and `y` is the middle.
 * @typedef {{item: Item, column: number, isLane: boolean, x: number, y: number}} Point
 */

/**
 * Gives each item its own point, and then those of its lane.
 * @param {Item[]} items
 * @param {boolean} keepsGaps
 * @param {number} screenWidth
 */
export function placeItems(items, keepsGaps, screenWidth) {
  const shown = new Set(items);
  const columns = [...new Set(items.map((item) => item.place.column))].sort((a, b) => a - b);
  const gutter = columns.length * (BOX.width + GUTTERS.wide) <= screenWidth ? GUTTERS.wide : GUTTERS.narrow;
  const lefts = new Map(columns.map((column, position) => [column, MARGIN + position * (BOX.width + gutter)]));
  const pointsOf = new Map(items.map((item) => [item, pointsAlong(item, shown, lefts)]));
  const points = [...pointsOf.values()].flat();
  if (!keepsGaps) {
    for (const column of columns)
      closeGaps(
        points.filter((point) => point.column === column),
        pointsOf,
      );
  }
  const top = points.reduce((least, point) => Math.min(least, point.y - drawnHeight(point) / 2), Infinity);
  for (const point of points) point.y += MARGIN - top;
  const bottom = points.reduce((most, point) => Math.max(most, point.y + drawnHeight(point) / 2), 0);
  return { pointsOf, width: columns.length * (BOX.width + gutter) - gutter + 2 * MARGIN, height: bottom + MARGIN };
}

/**
 * The lane ends before the last reader that is shown.
 * @param {Item} item
 * @param {Set<Item>} shown
 * @param {Map<number, number>} lefts
 * @returns {Point[]}
 */
function pointsAlong(item, shown, lefts) {
  const readers = item.readers.filter((reader) => shown.has(reader));
  const end = readers.reduce((last, reader) => Math.max(last, reader.place.column), item.place.column + 1);
  return item.place.ys.flatMap((y, step) => {
    const column = item.place.column + step;
    const x = lefts.get(column);
    return x !== undefined && column < end ? { item, column, isLane: step > 0, x, y } : [];
  });
}

/**
 * Stacks the points of one column around zero, in the order of what leads to them from the left.
 * @param {Point[]} points
 * @param {Map<Item, Point[]>} pointsOf
 */
function closeGaps(points, pointsOf) {
  /** @param {Point} point */
  const inflow = ({ item, isLane, column }) => {
    const feeders = isLane ? [item] : item.sources;
    const ys = feeders.flatMap((feeder) => pointsOf.get(feeder)?.findLast((point) => point.column < column)?.y ?? []);
    return ys.length && ys.reduce((sum, y) => sum + y) / ys.length;
  };
  /** @param {Point} point */
  const room = (point) => (point.isLane ? LANE_HEIGHT : OBJECT_HEIGHT);
  let top = -points.reduce((sum, point) => sum + room(point), 0) / 2;
  for (const point of points.sort((a, b) => inflow(a) - inflow(b) || a.y - b.y)) {
    point.y = top + room(point) / 2;
    top += room(point);
  }
}

/** @param {Point} point */
function drawnHeight(point) {
  return point.isLane ? 0 : BOX.height;
}
