"""The example project, as a user would have it: away from this repository, with the package from git."""

import shutil
import subprocess

from harness.cluster import PORT
from harness.dbt import ROOT, Project


def publish(folder):
    """Returns the URL of a new repository that has the package where this one does."""
    shutil.copytree(ROOT / "dbt", folder / "dbt")
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in ["init --initial-branch=main", "add .", "commit --no-gpg-sign --no-verify --message=Package"]:
        subprocess.run([*git, *command.split()], check=True, capture_output=True)
    return folder.as_uri()


def test_the_example_builds_twice_with_changes_between(tmp_path, server, db, monkeypatch):
    dbt = Project(tmp_path / "bookshop", server, db)
    leftovers = shutil.ignore_patterns("dbt_packages", "package-lock.yml", "target")
    shutil.copytree(ROOT / "examples/bookshop_dbt", dbt.folder, ignore=leftovers, dirs_exist_ok=True)
    dbt.yaml("packages.yml", packages=[{"git": publish(tmp_path / "git"), "subdirectory": "dbt", "revision": "main"}])
    for name, value in {"HOST": server.home, "PORT": PORT, "USER": "builder", "DATABASE": db.database}.items():
        monkeypatch.setenv(f"PG{name}", str(value))
    dbt.run("deps")
    assert dbt.run("build").warnings == ""
    db.execute("SET search_path = marts")
    revenue = db.value("SELECT sum(revenue) FROM sales_daily")
    stock = db.value("SELECT on_hand FROM stock_daily WHERE book_id = 1")

    dbt.run("run-operation", "trade")
    assert db.value("SELECT sum(revenue) FROM sales_daily_live") == revenue + 30
    assert db.value("SELECT as_of < now() FROM freshness WHERE report = 'sales'")
    dbt.run("build")

    assert db.value("SELECT count(*) FROM fct_sales") == 401
    assert db.column("SELECT book_id FROM dim_book WHERE is_inferred") == [21]
    segments = "SELECT DISTINCT segment FROM fct_sales JOIN dim_customer ON version_sk = customer_sk"
    assert db.column(f"{segments} WHERE customer_id = 2 ORDER BY 1") == ["retail", "trade"]
    assert db.value("SELECT shipped_at IS NOT NULL FROM fct_fulfilment WHERE order_id = 1")
    assert db.value("SELECT max(on_hand) FROM stock_daily WHERE book_id = 1") == stock + 50
    audit = "SELECT list_price::text FROM price_audit WHERE book_id = 1 ORDER BY changed_at, change DESC"
    assert db.column(audit) == ["5.99", "5.99", "6.99"]
    assert db.rows("SELECT views, rating::text FROM book_interest WHERE book_id = 1") == [(41, "2.33")]
    assert db.value("SELECT bool_and(as_of >= now()) FROM freshness")
    later = "SELECT name::text, reason FROM freshet.refresh_history WHERE action = 'full' OR state <> 'succeeded'"
    assert db.rows(later) == []
    assert db.rows("SELECT DISTINCT v.* FROM freshet.dynamic_tables, freshet.verify(name) v") == [(0, 0)]
