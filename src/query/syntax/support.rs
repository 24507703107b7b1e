//! Why a query cannot be refreshed incrementally. That is no error: the query is then refreshed in full.

/// The reason as users see it, such as "it uses TABLESAMPLE".
#[derive(Clone, Debug, PartialEq)]
pub struct Unsupported(pub String);

pub type IfSupported<T> = Result<T, Unsupported>;

pub fn unsupported<T>(construct: &str) -> IfSupported<T> {
    Err(Unsupported(format!("it uses {construct}")))
}
