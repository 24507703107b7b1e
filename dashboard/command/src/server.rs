//! The HTTP server. It works out one answer at a time, so it never costs the database more than one connection.

use crate::database::Database;
use crate::libpq::Failure;
use percent_encoding::percent_decode_str;
use std::io::Cursor;
use std::net::{Ipv4Addr, TcpListener};
use std::thread;
use tiny_http::{Header, Method, Request};

type Response = tiny_http::Response<Cursor<Vec<u8>>>;

const HTML: &str = "text/html; charset=utf-8";
const JSON: &str = "application/json";
const TEXT: &str = "text/plain; charset=utf-8";

/// No other site may frame an answer or load it as a script, and the browser keeps no copy.
const PROTECTIONS: [(&str, &str); 4] = [
    ("Cache-Control", "no-store"),
    ("Content-Security-Policy", "frame-ancestors 'none'"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
];

pub struct Server(tiny_http::Server);

impl Server {
    pub fn listen(port: u16) -> Result<Self, String> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .map_err(|error| format!("cannot listen on 127.0.0.1:{port}: {error}\nChoose another with --port."))?;
        tiny_http::Server::from_listener(listener, None).map(Self).map_err(|error| error.to_string())
    }

    pub fn address(&self) -> String {
        format!("http://{}/", self.0.server_addr())
    }

    pub fn serve(&self, database: &mut Database) {
        for request in self.0.incoming_requests() {
            let response = answer(&request, database);
            // This waits until the client has sent its body and read the answer. Only that client may be held up.
            thread::spawn(move || request.respond(response));
        }
    }
}

fn answer(request: &Request, database: &mut Database) -> Response {
    if !is_addressed_to_loopback(request) {
        return response(403, TEXT, "The dashboard answers only as localhost or 127.0.0.1.\n".into());
    }
    if !matches!(request.method(), Method::Get | Method::Head) {
        return with_header(response(405, TEXT, "The dashboard only reads.\n".into()), ("Allow", "GET, HEAD"));
    }
    let (path, query) = request.url().split_once('?').unwrap_or((request.url(), ""));
    match path {
        "/" => match database.page() {
            Ok(page) => response(200, HTML, page),
            Err(Failure { message, .. }) => {
                let text = format!("The database does not answer. This page tries again by itself.\n\n{message}\n");
                with_header(response(503, TEXT, text), ("Refresh", "3"))
            }
        },
        "/data" => match database.ask(&percent_decode_str(query).decode_utf8_lossy()) {
            Ok(data) => response(200, JSON, data),
            Err(failure) if failure.is_about_data() => response(400, TEXT, failure.message),
            Err(failure) => response(503, TEXT, failure.message),
        },
        _ => response(404, TEXT, "The dashboard is at /.\n".into()),
    }
}

/// A site can point its own name at 127.0.0.1, and its scripts could then read the answers. Such a request has that
/// name as its `Host`. The port may be any, because a tunnel changes it.
fn is_addressed_to_loopback(request: &Request) -> bool {
    let hosts: Vec<&Header> = request.headers().iter().filter(|header| header.field.equiv("Host")).collect();
    let [host] = hosts[..] else { return false };
    let host = host.value.as_str();
    let name = match host.rsplit_once(':') {
        Some((name, port)) if port.parse::<u16>().is_ok() => name,
        _ => host,
    };
    ["127.0.0.1", "localhost", "[::1]"].iter().any(|loopback| name.eq_ignore_ascii_case(loopback))
}

fn response(status: u16, content_type: &'static str, body: String) -> Response {
    let response = Response::from_data(body).with_status_code(status);
    PROTECTIONS.into_iter().chain([("Content-Type", content_type)]).fold(response, with_header)
}

fn with_header(response: Response, (name, value): (&'static str, &'static str)) -> Response {
    response.with_header(Header::from_bytes(name, value).expect("the header is a valid constant"))
}
