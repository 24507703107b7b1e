//! The dashboard: the page of `dashboard/page/`, and the data that it shows.

mod details;
mod layout;
mod live;
mod overview;
mod page;
mod queries;
mod saved;

pub use live::answer;
pub use saved::saved_page;
