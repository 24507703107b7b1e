//! Who may see the state of a table or a stream.

use crate::pg::backend::identity::Role;
use crate::pg::relation::Relation;

/// Whether the current role owns the relation, may read it, or is a member of `pg_monitor`.
pub fn is_visible(relation: Relation) -> bool {
    relation.owner().is_ok_and(|owner| owner.is_held() || Role::monitor().is_held() || relation.is_readable(&[]))
}
