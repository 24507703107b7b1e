"""A lag or a schedule means what was meant, or is refused."""

from datetime import timedelta

from harness.connection import refused
from harness.tasks import create, start, status


def test_an_interval_that_postgresql_would_misread_is_refused(db):
    db.execute("CREATE TABLE tides (id int)")
    db.create("copied", "TABLE tides")
    for text in ["5", "1:30", "1h30", "1,5 hours", "5-10 minutes", "1-2", "5 6 7", "1 hour -5 minutes", "*/5 * * *"]:
        with refused("22023", ["unit"]):
            db.execute("SELECT freshet.alter_dynamic_table('copied', %s)", [text])
        with refused("22023", ["unit"]):
            create(db, "tick", "SELECT 1", schedule=text)
    with refused("22023", ["target_lag"]):
        db.create("often", "TABLE tides", target_lag="*/5 * * * *")


def test_an_interval_with_its_units_is_taken(db):
    db.execute("CREATE TABLE tides (id int)")
    db.create("copied", "TABLE tides")
    for text in ["90m", "1h30m", "1 hour, 30 minutes", "1.5 HOURS", "01:30:00", "PT1H30M", "@ 5400 secs"]:
        db.execute("SELECT freshet.alter_dynamic_table('copied', %s)", [text])
        assert db.value("SELECT lag FROM freshet.definitions") == timedelta(minutes=90), text


def test_an_offset_is_ahead_of_utc_and_a_posix_rule_is_refused(db):
    zones = {"UTC+2": "04:00", "gmt-3": "09:00", "+02": "04:00", "+05:30": "00:30", "Etc/GMT-2": "04:00"}
    for zone, utc in zones.items():
        start(db, "dawn", "SELECT 1", schedule=f"USING CRON 0 6 * * * {zone}", or_replace=True)
        assert f"{status(db, 'dawn').next_run_at:%H:%M}" == utc, zone
    for zone in ["CET+1", "UTC2", "Europe/Oslo+1", "CEST"]:
        with refused("22023", ["zone"]):
            create(db, "dusk", "SELECT 1", schedule=f"USING CRON 0 6 * * * {zone}")


def test_what_an_earlier_release_stored_keeps_working(db, connect):
    db.execute("CREATE TABLE tides (id int)")
    db.create("copied", "TABLE tides", target_lag="5 seconds")
    start(db, "tick", "SELECT 1", schedule="90 minutes")
    due = status(db, "tick").next_run_at
    db.execute("UPDATE freshet.definitions SET target_lag = '*/5 * * * *'")
    db.execute("UPDATE freshet.task_definitions SET schedule = '1:30'")
    db.execute("INSERT INTO tides VALUES (1)")
    db.check("copied")
    assert status(db, "tick").next_run_at == due


def test_a_task_whose_zone_the_server_lacks_is_reported(db):
    start(db, "dawn", "SELECT 1", schedule="0 6 * * * Europe/Oslo")
    db.execute("UPDATE freshet.task_definitions SET schedule = '0 6 * * * Mars/Olympus'")
    assert db.column("SELECT object FROM freshet.health") == ["dawn"]
