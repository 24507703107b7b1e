//! An error in the form in which PostgreSQL shows it.

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    pub sqlstate: String,
    pub message: String,
    pub detail: Option<String>,
    pub hint: Option<String>,
    /// The user's SQL, and the position in it that the error is about, in characters from 1.
    pub position: Option<(String, usize)>,
    /// The schema, table, column, data type and constraint that the error is about.
    pub names: [Option<String>; 5],
    pub context: Option<String>,
    /// Whether a function's `RAISE` reported the error. Such a function can choose any SQLSTATE.
    pub is_from_raise: bool,
}
