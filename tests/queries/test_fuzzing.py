"""Whatever text freshet is given to parse, the result is sound or the error is clear. FRESHET_SEED gives other text.

queries/test_translate.py mangles queries word by word, which keeps more of them valid.
"""

import os
import random
from datetime import timedelta

import psycopg
import pytest

from harness.connection import describe

ODD = [*"'\"\\;,()*/-+#?@:.$%\t\r\n \u00a0\ufeff\u0301éßİ٣😀", "--", "/*", "*/", "$$", "$a$", "U&", "E'", "9" * 25]
NUMBERS = ["0", "1", "2", "5", "7", "12", "23", "29", "31", "59", "60", "255", "256", "-1", "0.1", "1e9", "2147483648"]
UNITS = ["us", "ms", "s", "min", "hours", "day", "weeks", "mon", "years", "century", "millennia", "ago", ""]
WORDS = ["infinity", "-infinity", "nan", "P1Y2M", "PT0.1S", "1:2:3.4", "1-2", "downstream", "MANUAL"]
ZONES = ["UTC", "Europe/Oslo", "Pacific/Apia", "Australia/Lord_Howe", "EST5EDT", "UTC+167", "A-99B", "Mars/Olympus"]
QUERIES = [
    "SELECT * EXCEPT (b), rank() OVER w AS r FROM t WINDOW w AS (ORDER BY a) QUALIFY r < 2 ORDER BY 1 LIMIT 3",
    "WITH q AS (SELECT t.* EXCEPT (\"é\", a) FROM t QUALIFY lag(b) OVER () <> 'é') /* c */ TABLE q;",
    "(SELECT a FROM t QUALIFY count(*) OVER () > (SELECT 1 QUALIFY true)) EXCEPT (SELECT 1); SELECT $$qualify$$",
    "INSERT INTO t SELECT * FROM t QUALIFY row_number() OVER (PARTITION BY a) = 1 ON CONFLICT DO NOTHING -- x",
]


@pytest.fixture
def rng():
    return random.Random(int(os.environ.get("FRESHET_SEED", 1)))


def mangled(rng, text):
    for _ in range(rng.choice([0, 0, 1, 1, 2, 4])):
        at, start = rng.randint(0, len(text)), rng.randint(0, len(text))
        piece = rng.choice(["", rng.choice(ODD), text[start : start + rng.randint(1, 20)]])
        text = text[:at] + piece + text[at + rng.choice([0, 0, 1, 5]) :]
    return text


def interval(rng):
    amounts = [f"{rng.choice(NUMBERS)} {rng.choice(UNITS)}" for _ in range(rng.randint(1, 2))]
    return rng.choice(WORDS) if rng.random() < 0.1 else " ".join(amounts)


def cron(rng):
    def field():
        a, b, c = (rng.choice([*NUMBERS[:5], rng.choice([*NUMBERS, "mon", "FEB", "L", "?"])]) for _ in range(3))
        rare = [f"{a}-{b}/{c}", f"{a}#{b}", f"{a}L", f"{a}W", "LW", f"+{a}", f"{a}/{b}"]
        return rng.choice(["*", "*", "*", a, f"*/{a}", f"{a}-{b}", f"{a},{b}", rng.choice(rare)])

    fields = " ".join(field() for _ in range(rng.choice([5] * 10 + [4, 6])))
    pattern = rng.choice([fields] * 10 + ["@daily", "@yearly", "@reboot"])
    return rng.choice([pattern, f"USING CRON {pattern} {rng.choice(ZONES)}"])


def accepted(db, texts, sql, sqlstate=None):
    """Yields each text that the statement takes, with its result, in a transaction that is then rolled back."""
    refusals = {}
    for text in texts:
        with db.transaction(force_rollback=True):
            try:
                result = db.value(sql, [text])
            except psycopg.Error as error:
                describe(error)
                refusals[text] = error.sqlstate
                continue
            yield text, result
    assert [text for text, state in refusals.items() if sqlstate not in (None, state)] == []
    assert 0 < sum(text in refusals for text in texts) < len(texts) * 0.95


def test_a_schedule_is_refused_or_has_a_next_run_to_come(db, rng):
    texts = [mangled(rng, rng.choice([cron, cron, interval])(rng)) for _ in range(1500)]
    for text, _ in accepted(db, texts, "SELECT freshet.create_task('t', 'SELECT 1', %s)", "22023"):
        db.execute("SELECT freshet.resume_task('t')")
        assert db.value("SELECT next_run_at > now() FROM freshet.tasks"), repr(text)


def test_a_lag_is_refused_or_is_what_postgresql_reads(db, totals, rng):
    texts = [mangled(rng, interval(rng)) for _ in range(1500)]
    for text, _ in accepted(db, texts, "SELECT freshet.alter_dynamic_table('totals', %s)", "22023"):
        kept = db.row("SELECT target_lag, lag FROM freshet.definitions")
        if kept.lag is None:
            assert kept.target_lag == text.strip().lower() in ("manual", "downstream")
        else:
            assert timedelta(milliseconds=100) <= kept.lag <= timedelta(days=36600), repr(text)
            assert db.value("SELECT lag = target_lag::interval FROM freshet.definitions"), repr(text)


def test_a_query_mangled_letter_by_letter_is_refused_or_becomes_plain_sql(db, rng):
    db.execute('CREATE TABLE t (a int, b text, "é" int)')
    texts = [mangled(rng, mangled(rng, rng.choice(QUERIES))) for _ in range(3000)]
    for text, plain in accepted(db, texts, "SELECT freshet.translate(%s)"):
        assert db.value("SELECT freshet.translate(%s)", [plain]) == plain, repr(text)
