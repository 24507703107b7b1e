import css from "@eslint/css";
import js from "@eslint/js";
import globals from "globals";

export default [
  {
    files: ["**/*.js"],
    languageOptions: { globals: globals.browser },
    rules: { ...js.configs.recommended.rules, eqeqeq: "error", "prefer-const": "error" },
  },
  {
    files: ["**/*.css"],
    language: "css/css",
    plugins: { css },
    rules: {
      ...css.configs.recommended.rules,
      // The variables are declared in theme.css, and the linter sees one file at a time.
      "css/no-invalid-properties": ["error", { allowUnknownVariables: true }],
      "css/use-baseline": ["error", { available: 2024 }],
    },
  },
];
