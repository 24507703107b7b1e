"""A dbt project in a temporary folder, which real dbt runs in this process as a role that is no superuser."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

from harness.cluster import PORT

ROOT = Path(__file__).parents[2]

# dbt is to contact nothing but the test's server.
os.environ.update(DO_NOT_TRACK="1", DBT_SEND_ANONYMOUS_USAGE_STATS="false", DBT_VERSION_CHECK="false")

RAW = """
    CREATE TABLE orders (id int PRIMARY KEY, region text, amount int, placed_at timestamp DEFAULT '2026-01-01');
    INSERT INTO orders VALUES (1, 'north', 10), (2, 'north', 20), (3, 'south', 5)"""
NEW_ORDER = "INSERT INTO orders SELECT max(id) + 1, 'south', 1 FROM orders"
ORDERS = "{{ source('raw', 'orders') }}"
TOTALS = f"select region, sum(amount) as total from {ORDERS} group by region"


@dataclass
class Outcome:
    success: bool
    results: dict
    output: str
    warnings: str

    @property
    def statuses(self):
        return {name: str(result.status) for name, result in self.results.items()}

    def message(self, name):
        return self.results[name].message


class Project:
    def __init__(self, folder, server, db):
        self.folder, self._server = folder, server
        if not db.value("SELECT to_regrole('builder')"):
            db.execute("CREATE ROLE builder LOGIN")
        db.execute(f"GRANT CREATE ON DATABASE {db.database} TO builder; GRANT CREATE ON SCHEMA public TO builder")
        self.db = server.connect(db.database, "builder")
        # dbt sends COMMIT around its hooks whether or not a transaction is open.
        server.expect_in_log("there is no transaction in progress")
        self.profile()

    def start(self):
        """Makes it a project with the package, and with the table `orders` as a source."""
        self.db.execute(RAW)
        self.yaml("dbt_project.yml", name="shop", profile="shop")
        self.yaml("packages.yml", packages=[{"local": str(ROOT / "dbt")}])
        self.sources("orders")
        self.run("deps")
        return self

    def profile(self, **options):
        server = {"host": str(self._server.home), "port": PORT, "dbname": self.db.database, "schema": "public"}
        output = {"type": "postgres", "user": "builder", "password": "", "threads": 4, **server, **options}
        self.yaml("profiles.yml", shop={"target": "test", "outputs": {"test": output}})

    def write(self, path, text):
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(dedent(text))

    def yaml(self, path, **content):
        self.write(path, json.dumps(content))

    def sources(self, *tables):
        tables = [{"name": table} if isinstance(table, str) else table for table in tables]
        self.yaml("models/sources.yml", sources=[{"name": "raw", "schema": "public", "tables": tables}])

    def model(self, name, sql, materialized="dynamic_table", **configs):
        """The scheduler leaves it alone, unless the test gives it a lag."""
        if "refresh_interval" not in configs:
            configs = {"target_lag": "1 day", **configs}
        configs = "".join(f", {key}={value!r}" for key, value in configs.items())
        self.write(f"models/{name}.sql", f"{{{{ config(materialized={materialized!r}{configs}) }}}}\n{sql}\n")

    def invoke(self, *arguments):
        # Importing dbt takes seconds, which other tests should not pay.
        from dbt.cli.main import dbtRunner
        from dbt.selected_resources import set_selected_resources

        # `dbt retry` does not set this, and a new process would not have the last command's.
        set_selected_resources(set())
        events = []
        folders = ["--project-dir", str(self.folder), "--profiles-dir", str(self.folder)]
        quick = ["--log-level-file", "none", "--log-level", "none"]
        if "--write-json" not in arguments:
            quick.append("--no-write-json")
        before = Path.cwd()
        try:
            # dbt inspects its call stack twenty times in each command, which is slow under pytest's frames.
            with ThreadPoolExecutor() as thread:
                runner = dbtRunner(callbacks=[events.append])
                done = thread.submit(runner.invoke, [*arguments, *folders, *quick]).result()
        finally:
            os.chdir(before)
        results = [result for result in getattr(done.result, "results", []) if hasattr(result, "node")]
        return Outcome(
            success=done.success,
            results={result.node.name: result for result in results if result.node.resource_type != "operation"},
            output="\n".join(
                [event.info.msg for event in events if event.info.level != "debug"] + [str(done.exception)]
            ),
            warnings="\n".join(event.info.msg for event in events if event.info.level == "warn"),
        )

    def run(self, *arguments):
        outcome = self.invoke(*(arguments or ["run"]))
        assert outcome.success, outcome.output
        return outcome

    def fail(self, *arguments, saying=""):
        outcome = self.invoke(*arguments)
        assert not outcome.success, outcome.output
        assert saying in outcome.output, outcome.output
        return outcome

    def save_state(self):
        """Returns the arguments that name this target's manifest to `clone` and `--defer`."""
        state = str(self.folder / "state")
        self.run("parse", "--write-json", "--target-path", state)
        return ["--state", state]

    def remove(self, *models):
        for name in models:
            (self.folder / f"models/{name}.sql").unlink()

    def rows(self, query):
        return sorted(self.db.rows(query))

    def oid(self, name):
        return self.db.value("SELECT to_regclass(%s)::oid", [name])

    def actions(self, name):
        """Of the refreshes that had something to do, oldest first."""
        history = "SELECT action FROM freshet.refresh_history WHERE name = %s::regclass ORDER BY started_at"
        return self.db.column(history, [name])
