//! PostgreSQL's lists and nodes.

use super::text;
use pgrx::pg_sys::{self, Node, NodeTag};

/// # Safety
/// `list` is null or a list that outlives `'a`.
pub unsafe fn cells<'a>(list: *const pg_sys::List) -> &'a [pg_sys::ListCell] {
    // SAFETY: a list that is not null has `length` cells.
    unsafe {
        match list.as_ref() {
            Some(list) => std::slice::from_raw_parts(list.elements, list.length as usize),
            None => &[],
        }
    }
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

/// The strings among the list's nodes.
///
/// # Safety
/// `list` is null or a list of nodes.
pub unsafe fn strings(list: *const pg_sys::List) -> Vec<String> {
    // SAFETY: each node is cast by its tag.
    unsafe {
        let nodes = pointers::<Node>(list).into_iter();
        nodes.filter_map(|node| text::owned(cast::<pg_sys::String>(node, NodeTag::T_String)?.sval)).collect()
    }
}

/// The node as a `T`, if it has this tag.
///
/// # Safety
/// `node` is null or a node that outlives `'a`, and `T` is the type of nodes with this tag.
pub unsafe fn cast<'a, T>(node: *const Node, tag: NodeTag) -> Option<&'a T> {
    // SAFETY: promised by the caller.
    unsafe { if node.as_ref()?.type_ == tag { Some(&*node.cast()) } else { None } }
}

/// A list of pointers, which lives as long as the current memory context.
pub fn of<T>(items: impl IntoIterator<Item = *mut T>) -> *mut pg_sys::List {
    let mut list = std::ptr::null_mut();
    for item in items {
        // SAFETY: null is the empty list, and appending does not read the item.
        list = unsafe { pg_sys::lappend(list, item.cast()) };
    }
    list
}

/// A deep copy.
///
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
