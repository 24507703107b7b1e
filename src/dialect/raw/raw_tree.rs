//! Searches a raw tree: what the grammar gives, before any name is resolved.

use pgrx::pg_guard;
use pgrx::pg_sys::{self, Node, NodeTag};
use std::ffi::c_void;

/// The nodes that have this tag, each before the nodes within it.
///
/// # Safety
/// `tree` is null or a raw tree, and `T` is the type of the nodes with this tag.
pub unsafe fn find_nodes<T>(tree: *mut Node, tag: NodeTag) -> Vec<*mut T> {
    #[pg_guard]
    unsafe extern "C-unwind" fn step(node: *mut Node, nodes: *mut c_void) -> bool {
        if node.is_null() {
            return false;
        }
        // SAFETY: the context is the vector below, and PostgreSQL passes valid nodes.
        unsafe {
            (*nodes.cast::<Vec<*mut Node>>()).push(node);
            pg_sys::raw_expression_tree_walker(node, Some(step), nodes)
        }
    }
    let mut nodes = Vec::<*mut Node>::new();
    // SAFETY: the vector outlives the walk, and gets valid nodes.
    unsafe {
        step(tree, (&raw mut nodes).cast());
        nodes.into_iter().filter(|&node| (*node).type_ == tag).map(|node| node.cast()).collect()
    }
}
