name: freshet
version: 0.2.0
config-version: 2
require-dbt-version: [">=1.9.0", "<2.0.0"]

macro-paths: [macros]

on-run-start: "{{ freshet.before_run() }}"
on-run-end: "{{ freshet.after_run() }}"
