//! Tables, views and their parts, as PostgreSQL's catalogs describe them.
//!
//! `class` defines [`Relation`]. The other private files each add the methods of one subject.

mod class;
mod column;
pub mod columnar;
mod disk;
pub mod dropped;
pub mod extension;
mod files;
pub mod guessed_statistics;
mod index;
pub mod invalidation;
mod locks;
mod partitions;
pub mod polite_locks;
pub mod reads;
mod rights;
mod scan;
pub mod trigger;
pub mod types;
mod widening;

pub use class::{Persistence, Relation, RelationKind};
pub use column::{Column, MOST_ATTRIBUTES, columns_of, layout_of};
pub use index::{Index, ReleasedIndex};
pub use rights::Right;
pub use scan::Visibility;
