//! Asks the extension, over a connection that is opened again whenever it has been lost.

use crate::libpq::{Connection, Failure};
use std::env;

const UNDEFINED_SCHEMA: &str = "3F000";
const UNDEFINED_FUNCTION: &str = "42883";

/// With these, a server that has gone silent is given up after about 15 seconds.
const SILENCE_LIMITS: [(&str, &str); 4] =
    [("keepalives_idle", "5"), ("keepalives_interval", "5"), ("keepalives_count", "2"), ("tcp_user_timeout", "15000")];

pub struct Database {
    connection_string: String,
    connection: Option<Connection>,
}

impl Database {
    pub fn new(connection_string: String) -> Self {
        Self { connection_string, connection: None }
    }

    pub fn page(&mut self) -> Result<String, Failure> {
        self.ask(r#"{"part": "page"}"#)
    }

    /// `request` is the JSON that `freshet.dashboard_part` takes.
    pub fn ask(&mut self, request: &str) -> Result<String, Failure> {
        if let Some(connection) = &self.connection {
            let answer = read(connection, request);
            // After a crash of the server, libpq may still take the connection for open.
            let has_lost_server = answer.as_ref().is_err_and(|failure| failure.sqlstate.is_empty());
            if connection.is_open() && !has_lost_server {
                return answer.map_err(explain);
            }
        }
        self.connection = None;
        let connection = self.connect().map_err(explain)?;
        read(self.connection.insert(connection), request).map_err(explain)
    }

    fn connect(&self) -> Result<Connection, Failure> {
        let mut options = Vec::from(SILENCE_LIMITS);
        // An option would win over the variable.
        if env::var_os("PGCONNECT_TIMEOUT").is_none() {
            options.push(("connect_timeout", "10"));
        }
        options.push(("fallback_application_name", "freshet-dashboard"));
        options.push(("dbname", &self.connection_string));
        options.push(("client_encoding", "UTF8"));
        Connection::open(&options)
    }
}

/// Sets nothing for the session, so that it works through a pooler too.
fn read(connection: &Connection, request: &str) -> Result<String, Failure> {
    connection.run(c"BEGIN ISOLATION LEVEL READ COMMITTED, READ ONLY", &[])?;
    let answer = connection
        .run(c"SET LOCAL statement_timeout = '15 s'", &[])
        .and_then(|_| connection.run(c"SELECT freshet.dashboard_part($1::pg_catalog.text)", &[request]));
    // freshet starts a missing scheduler at a commit. After a failure, this rolls back.
    let ending = connection.run(c"COMMIT", &[]);
    answer.and_then(|answer| ending.map(|_| answer))
}

fn explain(failure: Failure) -> Failure {
    let message = match failure.sqlstate.as_str() {
        UNDEFINED_SCHEMA | UNDEFINED_FUNCTION => "this database has no freshet, or one without a dashboard\n\
            Name another database, or run CREATE EXTENSION freshet or ALTER EXTENSION freshet UPDATE in this one."
            .into(),
        _ => failure.message,
    };
    Failure { message, sqlstate: failure.sqlstate }
}
