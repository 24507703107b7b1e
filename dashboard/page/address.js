// Each screen has an address, such as `#/table/public.sales?refresh=7`. It follows the `#`, so it works in a file too.

/** @returns {Address} */
export function currentAddress() {
  const [path, query] = location.hash.slice(1).split("?");
  const [, screen, name = ""] = path.split("/");
  return { screen: screen || "overview", name: decoded(name), options: new URLSearchParams(query) };
}

/** @param {string} part */
function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

/**
 * @param {string} screen
 * @param {string} name
 * @param {Record<string, string | number | null | undefined>} options those that are empty are left out
 */
export function addressOf(screen, name = "", options = {}) {
  const query = new URLSearchParams();
  for (const [option, value] of Object.entries(options)) {
    if (value) query.set(option, String(value));
  }
  return `#/${screen}${name && "/"}${encodeURIComponent(name)}${String(query) && "?"}${query}`;
}

/**
 * @param {Address} address
 * @param {Record<string, string | null>} changes
 */
export function withOptions(address, changes) {
  return addressOf(address.screen, address.name, { ...Object.fromEntries(address.options), ...changes });
}

/** @param {Item} item */
export function pageOf(item) {
  return addressOf(item.type, item.name);
}

/**
 * @param {Item} item
 * @param {string} side `upstream`, `downstream`, or empty for both
 */
export function graphOf(item, side = "") {
  return addressOf("graph", item.id, { side });
}

/**
 * @param {Item} table
 * @param {number} id
 */
export function profileOf(table, id) {
  return addressOf("refresh", table.name, { id });
}
