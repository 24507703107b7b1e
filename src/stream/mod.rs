//! Streams: views of a log from an offset onward, which the statements that consume them move.

mod consume;
mod consumer;
mod define;
mod kept;
mod nested;
mod net;
mod order;
mod passing;
mod pending;
mod pin;
#[allow(unsafe_code)]
pub mod raw;
mod rows;
mod shape;
mod shown;
mod state;
mod view;

pub use consume::advance;
pub use consumer::assign;
pub use define::{NewStream, create, forget};
pub use kept::new_name as name_for_kept_values;
pub use rows::read;
pub use shape::{FollowStage, follow_columns, keep_pending_values, release_type, rename_column, unblock};
pub use state::{has_data, hidden_changes, make_stale, refuse_blocked, status};

pub fn init() {
    pin::init();
    nested::init();
    crate::stream::raw::executor::listen(|stage, execution| {
        crate::pg::ffi::error::or_raise(consume::on(stage, execution))
    });
}
