"""One server for each pytest process, and a new database for each test."""

import pytest

from harness import shop as shop_sql
from harness.cluster import Cluster
from harness.dbt import Project
from harness.readers import create_readers
from harness.streams import ITEMS


@pytest.fixture(scope="session")
def shared_cluster():
    with Cluster() as cluster:
        cluster.prepare_template()
        yield cluster


@pytest.fixture
def server(shared_cluster):
    """Fails the test if the server logged a warning, an internal error or a crash while it ran.

    freshet mends a table that has gone wrong and only warns, so a right result alone proves too little.
    """
    yield shared_cluster
    try:
        shared_cluster.drop_databases()
    finally:
        shared_cluster.assert_quiet_log()


@pytest.fixture
def db(server):
    """A superuser's connection to a new database that has the extension."""
    return server.new_database()


@pytest.fixture
def connect(server, db):
    """Opens another connection to the test's database, creating the role if it is new."""

    def open_connection(role="postgres"):
        if role != "postgres" and not db.value("SELECT to_regrole(%s)", [role]):
            db.execute(f"CREATE ROLE {role} LOGIN")
        return server.connect(db.database, role)

    return open_connection


@pytest.fixture
def shop(db):
    db.execute(f"{shop_sql.TABLES}; {shop_sql.ROWS}")


@pytest.fixture
def totals(db, shop):
    """The shop, with the manual and incremental dynamic table `totals`."""
    db.create("totals", shop_sql.TOTALS)


@pytest.fixture
def modeller(db, connect, shop):
    """Not a superuser. May create objects, and read and capture orders."""
    connection = connect("modeller")
    db.execute(f"""GRANT CREATE ON DATABASE {db.database} TO modeller; GRANT CREATE ON SCHEMA public TO modeller;
        GRANT SELECT, TRIGGER ON orders TO modeller""")
    return connection


@pytest.fixture
def clerk(db, connect, shop):
    """May add orders, and nothing else."""
    connection = connect("clerk")
    db.execute("GRANT INSERT ON orders TO clerk")
    return connection


@pytest.fixture
def items(db):
    """Three items for a stream to follow, and the empty table `sink`."""
    db.execute(ITEMS)


@pytest.fixture
def dbt(tmp_path, server, db):
    """A dbt project with the package and the source `raw.orders`, and no models yet."""
    return Project(tmp_path, server, db).start()


@pytest.fixture
def readers(db, items):
    create_readers(db)
