"""freshet-dashboard connects as psql does, answers only its own machine, and only reads."""

import json
import socket
import subprocess
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest

OVERVIEW = "/data?" + quote('{"part": "overview"}')


def ask(address, path="/", method="GET", **headers):
    """Returns the status and the body."""
    connection = HTTPConnection(urlsplit(address).netloc, timeout=60)
    connection.request(method, path, headers=headers)
    response = connection.getresponse()
    return response.status, response.read().decode()


def session(address):
    found = json.loads(ask(address, OVERVIEW)[1])["session"]
    return found["database"], found["role"]


def test_it_takes_each_of_libpqs_ways_to_name_a_database(connect, db, serve, server, tmp_path):
    connect("watcher")
    services = tmp_path / "services"
    services.write_text("[shop]\n" + server.dsn(db.database, "watcher").replace(" ", "\n"))
    variables = {"PGHOST": str(server.home), "PGUSER": "watcher"}
    addresses = [
        serve(server.dsn(db.database, "watcher")),
        serve(f"postgresql://watcher@/{db.database}?host={server.home}"),
        serve(db.database, environment=variables),
        serve(environment={**variables, "PGDATABASE": db.database}),
        serve(environment={"PGSERVICEFILE": str(services), "PGSERVICE": "shop"}),
    ]
    assert {session(address) for address in addresses} == {(db.database, "watcher")}


def test_it_listens_on_loopback_and_answers_only_to_that_name(serve):
    address = serve()
    port = urlsplit(address).port
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    listening = [local for _, local, _, state, *_ in sockets if state == "0A" and local.endswith(f":{port:04X}")]
    assert listening == [f"0100007F:{port:04X}"]

    for host in [f"127.0.0.1:{port}", "LOCALHOST:9000", "localhost"]:
        assert ask(address, Host=host)[0] == 200
    for host in [f"shop.example:{port}", "localhost.example", "127.0.0.1.example", "localhost:80@shop.example", ""]:
        assert [ask(address, path, Host=host)[0] for path in ("/", OVERVIEW)] == [403, 403]


def test_it_only_reads_and_outlives_a_bad_request(serve):
    address = serve()
    assert [ask(address, OVERVIEW, method)[0] for method in ("POST", "PUT", "DELETE")] == [405] * 3
    assert ask(address, method="HEAD") == (200, "")
    assert ask(address, "/elsewhere")[0] == 404
    for request in ["", "%00", "%ff", quote("'; SELECT 1"), quote('{"part": "table", "oid": -1}')]:
        assert ask(address, f"/data?{request}")[0] == 400
    assert ask(address, OVERVIEW)[0] == 200


def test_a_client_that_withholds_its_body_holds_up_nobody_else(serve):
    address = serve()
    with socket.create_connection(("127.0.0.1", urlsplit(address).port), timeout=60) as client:
        client.sendall(b"POST / HTTP/1.1\r\nHost: shop.example\r\nContent-Length: 5000\r\n\r\n")
        assert client.recv(100).startswith(b"HTTP/1.1 403")
        assert ask(address, OVERVIEW)[0] == 200


@pytest.mark.parametrize("option", ["-h", "--help"])
def test_it_prints_its_help(command, option):
    assert "Usage: freshet-dashboard" in subprocess.check_output([command, option], text=True, timeout=60)


def test_it_asks_in_a_read_only_transaction_with_a_time_limit(serve, server):
    db = server.new_database(extension=False)
    db.execute("""CREATE SCHEMA freshet; CREATE FUNCTION freshet.dashboard_part(text) RETURNS text
        RETURN current_setting('transaction_read_only') || ' ' || current_setting('statement_timeout')""")
    assert ask(serve(server.dsn(db.database)), OVERVIEW) == (200, "on 15s")


def test_it_connects_again_after_its_connection_was_ended(db, serve):
    address = serve()
    own = "FROM pg_stat_activity WHERE application_name = 'freshet-dashboard' AND datname = current_database()"
    assert db.value(f"SELECT pg_terminate_backend(pid, 60000) {own}")
    assert ask(address, OVERVIEW)[0] == 200


def test_the_first_request_after_a_crash_is_answered(serve, server):
    address = serve()
    server.restart("immediate")
    assert ask(address, OVERVIEW)[0] == 200


@pytest.mark.parametrize(
    ("database", "words"), [("postgres", "CREATE EXTENSION freshet"), ("absent", 'database "absent" does not exist')]
)
def test_it_does_not_start_without_a_database_that_has_freshet(command, server, database, words):
    done = subprocess.run([command, "--port", "0", server.dsn(database)], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (1, "")
    assert words in done.stderr


def test_it_tells_of_a_port_that_is_taken(command, db, serve, server):
    port = str(urlsplit(serve()).port)
    done = subprocess.run(
        [command, "--port", port, server.dsn(db.database)], capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 1
    assert "Choose another with --port" in done.stderr
