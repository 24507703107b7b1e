"""The page of freshet.dashboard() works from a file, in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from harness.pipes import GIFTS, Inbox
from harness.shards import SALES, Shards

MARKUP = "</script><!--<script><img src=x onerror=alert(1)>{data}{script}ż😀"


def test_names_queries_and_errors_stay_text_and_nothing_is_fetched(db, page, save, server):
    server.expect_in_log("invalid input syntax")
    name = '"</script><!--<img src=x>?#/%ż"'
    db.execute("CREATE TABLE notes (note text)")
    db.create(name, f"SELECT note::int, '{MARKUP}' AS markup FROM notes", target_lag="100 ms")
    db.execute("INSERT INTO notes VALUES (%s)", [MARKUP])
    db.wait_for("EXISTS (SELECT FROM freshet.health WHERE cause = 'failed')")
    requests = []
    page.on("request", lambda request: requests.append(request.url))

    address = save()
    page.goto(address)
    expect(page.get_by_role("article")).to_contain_text(MARKUP)
    page.locator(".box.table").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"public.{name}")
    expect(page.get_by_role("region", name="Query")).to_contain_text(MARKUP)
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    assert requests == [address]


def test_a_role_gets_only_what_the_views_show_it(db, connect, page, save, server):
    server.expect_in_log("invalid input syntax")
    reader = connect("reader")
    db.execute("CREATE TABLE codes (code text); CREATE TABLE hidden_source (id int)")
    db.create("numbers", "SELECT code::int FROM codes", target_lag="100 ms")
    db.create("hidden_table", "TABLE hidden_source")
    db.execute("""GRANT SELECT ON numbers TO reader; SELECT freshet.create_stream('hidden_stream', 'codes');
        SELECT freshet.create_task('hidden_task', 'SELECT 1', schedule => '1 hour')""")
    db.execute("INSERT INTO codes VALUES ('hidden_value')")
    db.wait_for("EXISTS (SELECT FROM freshet.health WHERE cause = 'failed')")

    assert "hidden_value" in db.value("SELECT freshet.dashboard()")
    assert "hidden_" not in reader.value("SELECT freshet.dashboard()")
    page.goto(save(reader))
    expect(page.locator(".box .title")).to_have_text(["codes", "numbers"])
    expect(page.get_by_role("article")).to_contain_text("only the owner may read")

    oid, refresh = db.row("SELECT name::oid, id FROM freshet.refresh_history WHERE name = 'hidden_table'::regclass")
    for request in [
        f'{{"part": "table", "oid": {oid}, "seconds": 3600}}',
        f'{{"part": "refresh", "oid": {oid}, "id": {refresh}}}',
        '{"part": "task", "name": "public.hidden_task"}',
    ]:
        assert re.search("query|started_at", db.value("SELECT freshet.dashboard_part(%s)", [request]))
        assert not re.search("query|started_at", reader.value("SELECT freshet.dashboard_part(%s)", [request]))


def test_a_table_that_the_role_may_not_see_has_the_state_that_its_problem_tells(
    db, connect, page, parcels, save, server
):
    server.expect_in_log("division by zero")
    reader = connect("reader")
    db.execute("GRANT SELECT ON by_rate TO reader; INSERT INTO parcels VALUES (2, 0)")
    reader.wait_for("EXISTS (SELECT FROM freshet.health WHERE cause = 'upstream_failed' AND problem LIKE 'the lag%%')")
    page.goto(save(reader))
    expect(page.locator('.box[data-key="public.rates"]')).to_contain_text("Failed")
    expect(page.get_by_role("article")).to_contain_text(re.compile(r"the lag of [\d.]+ (ms|s|min) misses"))


def test_a_suspended_table_past_its_target_is_not_called_fresh(db, page, save):
    db.execute("CREATE TABLE events (id int)")
    db.create("copied", "TABLE events", target_lag="100 ms")
    db.execute("SELECT freshet.suspend('copied')")
    db.execute("INSERT INTO events VALUES (1)")
    db.wait_for("(SELECT lag > '200 ms' FROM freshet.dynamic_tables)")
    page.goto(save())
    expect(page.get_by_role("heading", level=1)).to_have_text("1 suspended table misses its target")
    expect(page.locator(".tiles div", has_text="Fresh")).to_contain_text("0 of 1")


def test_a_live_view_follows_its_table_for_those_who_may_see_it(db, connect, page, save):
    db.execute("CREATE TABLE events (id int)")
    db.create("copied", "TABLE events")
    db.execute("SELECT freshet.create_live_view('up_to_date', 'copied')")
    address = save()
    page.goto(f"{address}#/objects")
    page.get_by_role("row").filter(has_text="Live view").get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("public.up_to_date")
    expect(page.locator(".box .title")).to_have_text(["copied", "up_to_date"])

    reader = connect("reader")
    assert "up_to_date" not in reader.value("SELECT freshet.dashboard()")
    db.execute("GRANT SELECT ON up_to_date TO reader")
    shown = reader.value("SELECT freshet.dashboard()")
    assert ("public.up_to_date" in shown, "public.copied" in shown) == (True, False)


def test_the_keyboard_alone_reaches_a_profile_and_moves_along_the_graph(page, parcels, save):
    page.goto(save())
    press, focused = page.keyboard.press, page.locator(":focus")
    press("/")
    page.keyboard.type("by_r")
    expect(page.locator("tbody tr")).to_have_count(1)
    press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("public.by_rate")

    def tab_to(selector):
        for _ in range(30):
            press("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"Tab does not reach {selector}")

    tab_to(".box")
    expect(focused).to_contain_text("rates")
    press("ArrowRight")
    press("ArrowRight")
    expect(focused).to_contain_text("summary")
    tab_to("tbody a")
    press("Enter")
    expect(page.get_by_role("region", name="Profile").locator("tbody tr").first).to_be_visible()


def test_each_screen_fits_a_phone_and_the_theme_follows_the_system_or_the_switch(page, parcels, save):
    address = save()
    page.set_viewport_size({"width": 360, "height": 740})
    for screen, title in [
        ("", "Overview"),
        ("graph", "Graph"),
        ("objects", "Objects"),
        ("table/public.rates", "rates"),
    ]:
        page.goto(f"{address}#/{screen}")
        expect(page).to_have_title(re.compile(title))
        assert page.evaluate("document.documentElement.scrollWidth") == 360

    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    light = background()
    page.emulate_media(color_scheme="dark")
    assert background() != light
    page.get_by_role("button", name="Switch the theme").click()
    assert background() == light


def test_a_large_pipeline_is_read_by_search_and_by_upstream_and_downstream(db, page, save):
    db.execute("CREATE TABLE events (id int)")
    db.create("cleaned", "TABLE events")
    db.create("counted", "SELECT count(*) FROM cleaned")
    db.execute(
        "SELECT freshet.create_task('job_' || n, 'SELECT 1', schedule => '1 hour') FROM generate_series(1, 130) n"
    )
    boxes = page.locator(".box .title")

    page.goto(f"{save()}#/graph")
    page.get_by_role("link", name="Draw all 133").click()
    expect(boxes).to_have_count(133)
    page.get_by_role("button", name="Fit all").click()
    expect(boxes.last).to_be_in_viewport()
    page.get_by_role("searchbox").fill("cleaned")
    page.get_by_role("link", name="public.cleaned").click()
    expect(boxes).to_have_text(["events", "cleaned", "counted"])
    page.get_by_role("link", name="Upstream").click()
    expect(boxes).to_have_text(["events", "cleaned"])
    page.get_by_role("link", name="Downstream").click()
    expect(boxes).to_have_text(["cleaned", "counted"])


def test_the_page_does_not_grow_with_the_history(db, totals):
    def refreshes_shown_after(refreshes):
        db.execute("SELECT freshet.refresh('totals', true) FROM generate_series(1, %s::int)", [refreshes])
        page = db.value("SELECT freshet.dashboard()")
        return page.count('"started_by":')

    assert refreshes_shown_after(25) == refreshes_shown_after(25) == 20


def test_a_database_in_another_encoding_gives_the_same_names(page, save, server):
    server.connect().execute("CREATE DATABASE western ENCODING LATIN1 TEMPLATE template0")
    western = server.connect("western")
    western.execute("CREATE EXTENSION freshet; CREATE TABLE cafés (id int)")
    western.create("crème", "TABLE cafés")
    page.goto(save(western))
    expect(page.locator(".box .title")).to_have_text(['"cafés"', '"crème"'])


def test_the_page_of_a_table_has_its_expectations(db, page, save, totals):
    db.execute("SELECT freshet.add_expectation('totals', 'impossible', '1 > 2')")
    page.goto(save())
    page.locator(".box.table").click()
    rows = db.value("SELECT count(*) FROM totals")
    expect(page.get_by_role("region", name="Expectations")).to_contain_text(
        re.compile(f"impossible.*1 > 2.*Warn.*{rows}")
    )


def test_the_page_of_a_table_has_its_shards(db, page, save, server):
    shards = Shards(db, [server])
    shards.partition("orders", SALES)
    db.execute("INSERT INTO orders VALUES (1, 1, 1), (2, 1, 1), (3, 2, 1)")
    db.create("kept", "SELECT shop, count(*) FROM orders GROUP BY shop")
    page.goto(save())
    page.locator(".box.table").click()
    expect(page.get_by_role("region", name="Shards")).to_contain_text(re.compile("shard_0.*incremental.*2"))


def test_a_pipe_is_drawn_before_its_table_and_lists_its_loads(db, page, save, server):
    db.execute(GIFTS)
    inbox = Inbox(server, db, "gifts")
    inbox.create()
    inbox.outcome("good.csv", "id\n1\n")
    inbox.outcome("bad.csv", "id\nfive\n")

    page.goto(save())
    expect(page.locator(".box.source .title")).to_have_text("gifts")
    expect(page.get_by_role("article")).to_contain_text("A file has failed")
    page.locator(".box.pipe.bad").click()
    expect(page.get_by_role("region", name="Loads", exact=True)).to_contain_text(
        re.compile("bad.csv: line 2.*good.csv")
    )
    expect(page.get_by_role("region", name="Direct neighbours").locator(".box")).to_have_count(2)
