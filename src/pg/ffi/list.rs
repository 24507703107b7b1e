//! PostgreSQL's lists and nodes.

use super::text;
use pgrx::pg_sys::{self, Node, NodeTag};

/// # Safety
/// `list` is null or a list that outlives `'a`.
pub unsafe fn cells<'a>(list: *const pg_sys::List) -> &'a [pg_sys::ListCell] {
    // SAFETY: a list that is not null has `length` cells.
    unsafe { list.as_ref().map_or(&[], |list| std::slice::from_raw_parts(list.elements, list.length as usize)) }
}

/// # Safety
/// `list` is null or a list of pointers.
pub unsafe fn pointers<T>(list: *const pg_sys::List) -> Vec<*mut T> {
    // SAFETY: promised by the caller.
    unsafe { cells(list).iter().map(|cell| cell.ptr_value.cast()).collect() }
}

/// # Safety
/// `list` is null or a list of pointers to `T`s that outlive `'a`.
pub unsafe fn items<'a, T>(list: *const pg_sys::List) -> Vec<&'a T> {
    // SAFETY: promised by the caller.
    unsafe { pointers::<T>(list).into_iter().map(|item| &*item).collect() }
}

/// # Safety
/// `list` is null or a list of OIDs.
pub unsafe fn oids(list: *const pg_sys::List) -> Vec<pg_sys::Oid> {
    // SAFETY: promised by the caller.
    unsafe { cells(list).iter().map(|cell| cell.oid_value).collect() }
}

/// The strings among its nodes.
///
/// # Safety
/// `list` is null or a list of nodes.
pub unsafe fn strings(list: *const pg_sys::List) -> Vec<String> {
    // SAFETY: each node is cast by its tag.
    unsafe {
        let nodes = pointers::<Node>(list).into_iter();
        nodes.filter_map(|it| text::owned(cast::<pg_sys::String>(it, NodeTag::T_String)?.sval)).collect()
    }
}

/// # Safety
/// `node` is null or a node that outlives `'a`, and `T` is the type of nodes with this tag.
pub unsafe fn cast<'a, T>(node: *const Node, tag: NodeTag) -> Option<&'a T> {
    // SAFETY: promised by the caller.
    unsafe { node.as_ref().is_some_and(|node| node.type_ == tag).then(|| &*node.cast()) }
}

pub fn of<T>(items: impl IntoIterator<Item = *mut T>) -> *mut pg_sys::List {
    // SAFETY: null is the empty list, and appending does not read the item.
    items.into_iter().fold(std::ptr::null_mut(), |list, item| unsafe { pg_sys::lappend(list, item.cast()) })
}

/// # Safety
/// `tree` is null, a node or a list of nodes.
pub unsafe fn copy<T>(tree: *mut T) -> *mut T {
    // SAFETY: promised by the caller.
    unsafe { pg_sys::copyObjectImpl(tree.cast()).cast() }
}

/// A zeroed `T` that lives as long as the current memory context.
pub fn zeroed<T>() -> *mut T {
    // SAFETY: allocating has no preconditions.
    unsafe { pg_sys::palloc0(size_of::<T>()).cast() }
}
