//! Streams: views of a log from an offset onward, which the statements that consume them move.

mod consume;
mod consumer;
mod define;
mod net;
mod pin;
mod rows;
mod shape;
mod state;
mod view;

pub use consume::advance;
pub use consumer::assign;
pub use define::{Creation, create, forget};
pub use rows::read;
pub use shape::{follow_columns, release_type, rename_column, unblock};
pub use state::{has_data, hidden_changes, refuse_blocked, status};

pub fn init() {
    pin::init();
    crate::pg::executor::listen(|execution| crate::pg::error::or_raise(consume::before(execution)));
}
