// The theme is the system's until the reader switches it. The browser remembers that choice.

const THEME_KEY = "freshet-theme";

export function restoreTheme() {
  withStorage((storage) => {
    document.documentElement.style.colorScheme = storage.getItem(THEME_KEY) ?? "";
  });
}

export function switchTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
  withStorage((storage) => storage.setItem(THEME_KEY, style.colorScheme));
}

/** @param {(storage: Storage) => void} use */
function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    // A browser may deny storage to a file. The choice then lasts until the page is closed.
  }
}
