"""The page that freshet-dashboard serves follows the database, in a real browser."""

import json
from urllib.parse import unquote, urlsplit

from playwright.sync_api import expect


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def box(page, name):
    return page.locator(f'.box[data-key="public.{name}"]')


def test_a_failure_is_one_thing_to_mend_until_it_is_mended(db, parcels, page, serve, server):
    server.expect_in_log("division by zero")
    page.goto(serve())
    verdict = page.get_by_role("heading", level=1)
    expect(verdict).to_have_text("Everything is fresh")

    db.execute("INSERT INTO parcels VALUES (2, 0)")
    expect(box(page, "rates")).to_contain_text("Failed")
    expect(box(page, "summary")).to_contain_text("Held back")
    expect(verdict).to_have_text("1 thing to mend")
    incident = page.get_by_role("article")
    expect(incident).to_contain_text("division by zero")
    expect(incident).to_contain_text("freshet.failing_rows('public.rates')")
    expect(incident.locator(".chip")).to_have_text(["by_rate", "summary"])

    incident.get_by_role("link", name="public.rates").click()
    expect(card(page, "Refreshes")).to_contain_text("division by zero")
    expect(card(page, "Lag over time").locator(".bar .failure").first).to_be_visible()

    db.execute("UPDATE parcels SET grams = 4 WHERE id = 2")
    expect(page.locator(".heading .badge")).to_have_text("Fresh")
    page.get_by_role("link", name="Overview").click()
    expect(verdict).to_have_text("Everything is fresh")


def test_the_page_says_when_it_has_lost_the_database_and_comes_back(db, connect, page, serve, server, totals):
    page.goto(serve())
    expect(box(page, "totals")).to_be_visible()

    server.run("pg_ctl", "-D", server.data, "stop")
    try:
        expect(page.get_by_role("alert")).to_contain_text("Lost the database")
        expect(box(page, "totals")).to_be_visible()
        assert page.title().startswith("(offline)")
    finally:
        server.start()

    connect().create("later", "TABLE totals")
    expect(box(page, "later")).to_be_visible()
    expect(page.get_by_role("alert")).to_be_empty()


def test_a_tables_address_leads_to_its_details_and_to_the_profile_of_each_refresh(db, page, serve):
    db.execute("CREATE TABLE sales (id int PRIMARY KEY, shop int)")
    db.create("by_shop", "SELECT shop, count(*) FROM sales GROUP BY shop")
    db.create("lucky", "SELECT id FROM sales WHERE random() < 0.5", refresh_mode="auto")
    for first, last in [(1, 137), *((n, n) for n in range(200, 220))]:
        db.execute("INSERT INTO sales SELECT n, n %% 3 FROM generate_series(%s::int, %s) n", [first, last])
        db.refresh("by_shop")
    address = serve()

    page.goto(f"{address}#/table/public.by_shop")
    expect(card(page, "Query")).to_contain_text("GROUP BY shop")
    expect(page.locator(".tiles div", has_text="Storage")).to_contain_text("kB")
    refreshes = card(page, "Refreshes").locator("tbody a")
    expect(refreshes).to_have_count(20)
    page.get_by_role("link", name="Older").click()
    expect(refreshes).to_have_count(2)
    refreshes.first.click()
    page.reload()
    expect(card(page, "Profile").get_by_role("cell", name="137", exact=True).first).to_be_visible()

    page.goto(f"{address}#/table/public.lucky")
    expect(card(page, "How it is refreshed")).to_contain_text(db.status("lucky").refresh_mode_reason)
    page.goto(f"{address}#/table/public.unheard_of")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Nothing here")


def test_a_stream_shows_its_backlog_and_a_task_its_runs(db, page, serve):
    db.execute("""CREATE TABLE scans (id int); SELECT freshet.create_stream('new_scans', 'scans');
        SELECT freshet.create_task('scans', 'SELECT freshet.advance_stream(''new_scans'')',
            condition => 'freshet.stream_has_data(''new_scans'')')""")
    db.execute("INSERT INTO scans SELECT generate_series(1, 42)")
    page.goto(f"{serve()}#/stream/public.new_scans")
    expect(page.locator(".tiles div", has_text="Backlog")).to_contain_text("42")

    db.execute("SELECT freshet.execute_task('scans')")
    page.locator(".box.task").click()
    expect(card(page, "Runs").locator("tbody tr")).to_contain_text(["Succeeded"])


def test_an_update_keeps_the_focus_and_asks_only_for_what_is_on_the_screen(db, page, serve, totals):
    db.create("other", "TABLE totals")
    page.goto(f"{serve()}#/table/public.totals")
    first_refresh = card(page, "Refreshes").locator("tbody a").last
    first_refresh.focus()
    responses = []
    page.on("response", lambda response: responses.append(response))

    db.refresh("totals", rebuild=True)
    expect(card(page, "Refreshes").locator("tbody a")).to_have_count(2)
    expect(first_refresh).to_be_focused()
    requests = [json.loads(unquote(urlsplit(response.url).query)) for response in responses]
    totals_oid = db.value("SELECT 'totals'::regclass::oid")
    assert {(request["part"], request.get("oid")) for request in requests} <= {
        ("overview", None),
        ("table", totals_oid),
    }
    assert [response.json().get("graph") for response in responses] == [None] * len(responses)
