//! `freshet-dashboard` serves the dashboard of one database to a browser on this machine.
//!
//! The page and its data come from the extension. This command only passes requests on.

#![deny(unsafe_code)]

mod arguments;
mod database;
#[allow(unsafe_code)]
mod libpq;
mod server;

use arguments::Arguments;
use database::Database;
use server::Server;
use std::process::ExitCode;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("freshet-dashboard: {message}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<(), String> {
    match arguments::parse().map_err(|error| format!("{error}\nTry freshet-dashboard --help."))? {
        Arguments::Help => print!("{}", arguments::HELP),
        Arguments::Version => println!("freshet-dashboard {}", env!("CARGO_PKG_VERSION")),
        Arguments::Serve { connection, port } => {
            let mut database = Database::new(connection);
            // A wrong password or a missing extension is told here, and not in the browser.
            database.page().map_err(|failure| failure.message)?;
            let server = Server::listen(port)?;
            println!("{}", server.address());
            server.serve(&mut database);
        }
    }
    Ok(())
}
