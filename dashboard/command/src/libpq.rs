//! The few calls of libpq that the command needs, made safe.

use pq_sys::{ConnStatusType, ExecStatusType, PGconn, PGresult};
use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr;

/// The server's own code for a zero byte in a text.
const CHARACTER_NOT_IN_REPERTOIRE: &str = "22021";

pub struct Failure {
    /// Empty if the connection has failed.
    pub sqlstate: String,
    pub message: String,
}

impl Failure {
    /// Whether a value was malformed. Those are the codes of class 22.
    pub fn is_about_data(&self) -> bool {
        self.sqlstate.starts_with("22")
    }
}

pub struct Connection(*mut PGconn);

impl Connection {
    /// A later option wins over an earlier one. `dbname` may be a whole connection string.
    pub fn open(options: &[(&str, &str)]) -> Result<Self, Failure> {
        let keywords = Strings::new(options.iter().map(|(keyword, _)| *keyword))?;
        let values = Strings::new(options.iter().map(|(_, value)| *value))?;
        let expand_dbname = 1;
        // SAFETY: both lists hold C strings and end in null. libpq's other calls accept a null connection.
        let connection = Self(unsafe { pq_sys::PQconnectdbParams(keywords.list(), values.list(), expand_dbname) });
        if connection.is_open() { Ok(connection) } else { Err(connection.last_failure()) }
    }

    pub fn is_open(&self) -> bool {
        // SAFETY: the connection lives until it is dropped.
        unsafe { pq_sys::PQstatus(self.0) == ConnStatusType::CONNECTION_OK }
    }

    /// Runs one statement, and gives the first value of its result. That is empty if there is none.
    pub fn run(&self, statement: &CStr, parameters: &[&str]) -> Result<String, Failure> {
        let values = Strings::new(parameters.iter().copied())?;
        let count = parameters.len() as c_int;
        let (types, lengths, formats, as_text) = (ptr::null(), ptr::null(), ptr::null(), 0);
        // SAFETY: there are `count` values, each a C string. The result is read before it is cleared.
        unsafe {
            let result = pq_sys::PQexecParams(
                self.0,
                statement.as_ptr(),
                count,
                types,
                values.list(),
                lengths,
                formats,
                as_text,
            );
            let outcome = match pq_sys::PQresultStatus(result) {
                ExecStatusType::PGRES_TUPLES_OK => Ok(owned(pq_sys::PQgetvalue(result, 0, 0))),
                ExecStatusType::PGRES_COMMAND_OK => Ok(String::new()),
                _ => Err(failure_in(result).unwrap_or_else(|| self.last_failure())),
            };
            pq_sys::PQclear(result);
            outcome
        }
    }

    fn last_failure(&self) -> Failure {
        // SAFETY: the message is a C string of the connection's.
        let message = unsafe { owned(pq_sys::PQerrorMessage(self.0)) };
        Failure { sqlstate: String::new(), message: message.trim_end().into() }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // SAFETY: nothing uses the connection afterwards.
        unsafe { pq_sys::PQfinish(self.0) }
    }
}

/// The error that the server has sent, with its hint.
///
/// # Safety
/// `result` is null, or a result that has not been cleared.
unsafe fn failure_in(result: *const PGresult) -> Option<Failure> {
    // SAFETY: promised by the caller. A field is null or a C string.
    let field = |code: u8| unsafe { owned(pq_sys::PQresultErrorField(result, code.into())) };
    let sqlstate = field(pq_sys::PG_DIAG_SQLSTATE);
    let message = format!("{}\n{}", field(pq_sys::PG_DIAG_MESSAGE_PRIMARY), field(pq_sys::PG_DIAG_MESSAGE_HINT));
    (!sqlstate.is_empty()).then(|| Failure { sqlstate, message: message.trim_end().into() })
}

/// # Safety
/// `text` is null or a C string.
unsafe fn owned(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: promised by the caller.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

/// A list of C strings that ends in null.
struct Strings {
    pointers: Vec<*const c_char>,
    _owners: Vec<CString>,
}

impl Strings {
    fn new<'a>(texts: impl Iterator<Item = &'a str>) -> Result<Self, Failure> {
        let owners: Result<Vec<CString>, _> = texts.map(CString::new).collect();
        let owners = owners
            .map_err(|error| Failure { sqlstate: CHARACTER_NOT_IN_REPERTOIRE.into(), message: error.to_string() })?;
        let pointers = owners.iter().map(|text| text.as_ptr()).chain([ptr::null()]).collect();
        Ok(Self { pointers, _owners: owners })
    }

    fn list(&self) -> *const *const c_char {
        self.pointers.as_ptr()
    }
}
