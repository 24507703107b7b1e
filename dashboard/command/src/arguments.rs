//! The command line.

use lexopt::prelude::*;

const DEFAULT_PORT: u16 = 5480;

pub const HELP: &str = "\
Serves freshet's dashboard to a browser on this machine, and prints its address.

Usage: freshet-dashboard [--port PORT] [CONNECTION]

  CONNECTION     a database's name, a connection string or a postgresql:// URI, as psql takes it
  --port PORT    the port of 127.0.0.1 to serve on (default: 5480; 0 picks a free one)
  -h, --help     shows this text
  --version      shows the version

What CONNECTION leaves out comes from PGHOST, PGUSER and libpq's other variables and files.
";

pub enum Arguments {
    Help,
    Version,
    Serve { connection: String, port: u16 },
}

pub fn parse() -> Result<Arguments, lexopt::Error> {
    let mut connection = None;
    let mut port = DEFAULT_PORT;
    let mut parser = lexopt::Parser::from_env();
    while let Some(argument) = parser.next()? {
        match argument {
            Short('h') | Long("help") => return Ok(Arguments::Help),
            Long("version") => return Ok(Arguments::Version),
            Long("port") => port = parser.value()?.parse()?,
            Value(text) if connection.is_none() => connection = Some(text.string()?),
            // The argument is not repeated, because it may be a password.
            Value(_) => return Err("too many arguments: a connection string needs quotes around it".into()),
            _ => return Err(argument.unexpected()),
        }
    }
    Ok(Arguments::Serve { connection: connection.unwrap_or_default(), port })
}
