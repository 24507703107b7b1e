"""A real browser, and the command that serves it."""

import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from harness.waiting import PATIENCE

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on the PATH; scripts/test installs it"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """Fails the test if a script throws an error, or if the page's own policy refuses anything."""
    faults = []
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(PATIENCE * 1000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
        yield page
    assert faults == []


@pytest.fixture
def command(server):
    return server.bin / "freshet-dashboard"


@pytest.fixture
def serve(command, server, db):
    """Starts freshet-dashboard, by default on the test's database, and returns the address that it prints."""
    processes = []

    def start(*arguments, role="postgres", environment=None):
        if not arguments and environment is None:
            arguments = [server.dsn(db.database, role)]
        process = subprocess.Popen(
            [command, "--port", "0", *arguments], env=environment, stdout=subprocess.PIPE, text=True
        )
        processes.append(process)
        address = process.stdout.readline().strip()
        assert address.startswith("http://127.0.0.1:")
        return address

    yield start
    for process in processes:
        process.terminate()
        process.communicate()


@pytest.fixture
def save(db, tmp_path):
    """Saves what `freshet.dashboard()` gives to a connection, and returns the file's address."""

    def write(connection=db):
        file = tmp_path / "dashboard.html"
        file.write_text(connection.value("SELECT freshet.dashboard()"), encoding="ascii")
        return file.as_uri()

    return write


@pytest.fixture
def parcels(db):
    """A chain of three scheduled tables. A parcel of 0 grams makes the first one fail."""
    db.execute("CREATE TABLE parcels (id int PRIMARY KEY, grams int); INSERT INTO parcels VALUES (1, 5)")
    db.create("rates", "SELECT id, 1000 / grams AS per_kilo FROM parcels", target_lag="500 ms")
    db.create("by_rate", "SELECT per_kilo, count(*) AS parcels FROM rates GROUP BY 1", target_lag="500 ms")
    db.create("summary", "SELECT sum(parcels) AS parcels FROM by_rate", target_lag="500 ms")
