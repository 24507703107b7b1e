"""A throwaway server from the installation that $PG_CONFIG names (default: pg_config)."""

import itertools
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from harness.connection import Connection
from harness.waiting import wait_until

PORT = 5432  # It only names the socket.

SETTINGS = {
    "listen_addresses": "",
    "port": PORT,
    "timezone": "UTC",
    "fsync": "off",
    # Statistics that change behind a test's back would change its plans.
    "autovacuum": "off",
    "max_prepared_transactions": 4,
    "log_line_prefix": "%m [%p] %e ",
}

# The log has what no client sees: the scheduler's warnings, internal errors and crashes.
ALARM = re.compile(r"\] \w{5} (WARNING|PANIC): |\] XX\d{3} (ERROR|FATAL): |terminated by signal|panicked at|^TRAP: ")


class Cluster:
    """Listens only on a socket in its own folder. Under root it runs as the user postgres."""

    def __init__(self, pg_config=None, **settings):
        pg_config = pg_config or os.environ.get("PG_CONFIG", "pg_config")
        self.bin = Path(subprocess.check_output([pg_config, "--bindir"], text=True).strip())
        self.home = Path(tempfile.mkdtemp(prefix="freshet-"))
        self.data, self.log = self.home / "data", self.home / "log"
        self.user = "postgres" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.home, self.user)
        self._settings = {**SETTINGS, "unix_socket_directories": self.home, **settings}
        self._numbers = itertools.count()
        self._template = None
        self._connections = []
        self._queries = {}
        self._expected = []
        self._log_checked = 0

    def __enter__(self):
        try:
            self.initialize()
            self.configure(**self._settings)
            self.start()
        except BaseException as error:
            if self.log.exists():
                print(self.log.read_text(errors="replace"))
            self.__exit__(type(error))
            raise
        return self

    def __exit__(self, error_type, *_):
        try:
            self.disconnect()
            self.run("pg_ctl", "-D", self.data, "-m", "immediate", "stop", check=False)
            if error_type is None:
                self.assert_quiet_log()
        finally:
            shutil.rmtree(self.home, ignore_errors=True)

    def initialize(self):
        self.run("initdb", "-D", self.data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")

    def run(self, program, *args, check=True, stdin=None):
        """Runs one of PostgreSQL's programs in the server's folder, and returns what it printed."""
        done = subprocess.run(
            [self.bin / program, *args],
            user=self.user,
            cwd=self.home,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=120,
        )
        if check and done.returncode:
            raise RuntimeError(f"{program} failed: {done.stderr or done.stdout}")
        return done.stdout

    def configure(self, **settings):
        """The settings take effect at the next start."""
        with open(self.data / "postgresql.conf", "a") as conf:
            conf.writelines(f"{name} = '{value}'\n" for name, value in settings.items())

    def start(self):
        self.run("pg_ctl", "-D", self.data, "-l", self.log, "start")

    def restart(self, mode="fast"):
        """With mode "immediate" the server goes through crash recovery."""
        self.run("pg_ctl", "-D", self.data, "-m", mode, "stop")
        self.start()

    def kill(self, pid):
        """Kills one of this server's processes and waits for the recovery. False if it had ended by itself."""

        def logged(text):
            return self.log.read_text(errors="replace").count(text)

        postmaster = (self.data / "postmaster.pid").read_text().split()[0]
        starts, death = logged("ready to accept connections"), f"(PID {pid}) was terminated by signal 9"
        self.expect_in_log(re.escape(death))
        try:
            # A descriptor stays with its process, whereas a pid can pass to a stranger.
            with open(os.pidfd_open(pid)) as process:
                if f"\nPPid:\t{postmaster}\n" not in Path(f"/proc/{pid}/status").read_text():
                    return False
                signal.pidfd_send_signal(process.fileno(), signal.SIGKILL)
        except (ProcessLookupError, FileNotFoundError):
            return False
        # The postmaster logs a death as it collects the process, and takes no connection in between.
        wait_until(lambda: not Path(f"/proc/{pid}").exists() and self._accepts_connections(), "the server is up")
        if not logged(death):
            return False
        wait_until(lambda: logged("ready to accept connections") > starts, "the server recovers")
        return True

    def dsn(self, database="postgres", user="postgres"):
        return f"host={self.home} port={PORT} dbname={database} user={user}"

    def connect(self, database="postgres", user="postgres"):
        connection = Connection.open(self.dsn(database, user), self._queries.setdefault(database, {}))
        self._connections.append(connection)
        return connection

    def disconnect(self):
        while self._connections:
            self._connections.pop().close()

    def prepare_template(self):
        """Has new databases copy the extension, which is twice as fast as creating it."""
        with self.new_database() as db:
            self._template = db.database
        with self.connect() as admin:
            admin.execute(f"ALTER DATABASE {self._template} IS_TEMPLATE true ALLOW_CONNECTIONS false")

    def new_database(self, extension=True):
        """Returns a connection to it."""
        name = f"test_{next(self._numbers)}"
        is_copy = extension and self._template
        origin = f"TEMPLATE {self._template} STRATEGY file_copy" if is_copy else ""
        with self.connect() as admin:
            admin.execute(f"CREATE DATABASE {name} {origin}")
        db = self.connect(name)
        if extension:
            db.execute("LOAD 'freshet'" if is_copy else "CREATE EXTENSION freshet")
        return db

    def drop_databases(self):
        self.disconnect()
        wait_until(self._accepts_connections, "the server accepts connections")
        with self.connect() as admin:
            # A prepared transaction that a failed test leaves would keep its database alive.
            for gid, database in admin.rows("SELECT gid, database FROM pg_prepared_xacts"):
                with self.connect(database) as db:
                    db.execute(f"ROLLBACK PREPARED '{gid}'")
            for name in admin.column(
                "SELECT datname FROM pg_database WHERE NOT datistemplate AND datname <> 'postgres'"
            ):
                admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
            # A later test's crash recovery would replay the drops, and warn that their files are gone.
            admin.execute("CHECKPOINT")

    def _accepts_connections(self):
        try:
            self.connect().close()
        except psycopg.OperationalError:
            return False
        return True

    def expect_in_log(self, pattern):
        """Excuses the lines that match from the next `assert_quiet_log`."""
        self._expected.append(pattern)

    def assert_quiet_log(self):
        """Fails on any warning, internal error or crash since the last call."""
        with open(self.log, "rb") as log:
            log.seek(self._log_checked)
            lines = log.read().decode(errors="replace").splitlines()
            self._log_checked = log.tell()
        expected, self._expected = self._expected, []
        alarms = [
            "\n".join(lines[number : number + 4])
            for number, line in enumerate(lines)
            if ALARM.search(line) and not any(re.search(pattern, line) for pattern in expected)
        ]
        assert not alarms, "the server's log has:\n" + "\n\n".join(alarms[:5])


class Standby(Cluster):
    """A streaming replica of another cluster."""

    def __init__(self, primary):
        super().__init__()
        self.primary = primary

    def initialize(self):
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync"]
        self.run("pg_basebackup", "-D", self.data, "-d", self.primary.dsn(), *options)

    def catch_up(self):
        with self.primary.connect() as primary, self.connect() as standby:
            position = primary.value("SELECT pg_current_wal_flush_lsn()::text")
            standby.wait_for(f"pg_last_wal_replay_lsn() >= '{position}'")

    def promote(self):
        self.run("pg_ctl", "-D", self.data, "promote")
