// Imports nothing, so that it loads wherever ESLint is installed.

const each = (value, names) => Object.fromEntries(names.split(/\s+/).map((name) => [name, value]));

export default [
  { ignores: ["target/"] },
  {
    languageOptions: { globals: each("readonly", "console document fetch setTimeout URL") },
    rules: each(
      "error",
      `eqeqeq no-const-assign no-dupe-keys no-empty no-eval no-fallthrough no-implied-eval no-undef
       no-unreachable no-unsafe-optional-chaining no-unused-vars no-var prefer-const`,
    ),
  },
  {
    files: ["web/**/*.js"],
    languageOptions: {
      globals: each(
        "readonly",
        `AbortSignal addEventListener clearTimeout DOMParser Event getSelection history location MouseEvent
         navigator sessionStorage`,
      ),
    },
  },
  {
    files: ["**/*.mjs"],
    languageOptions: { globals: each("readonly", "axe Buffer getSelection navigator process") },
  },
];
