//! Tests of the rules on which part of the source may use what.

mod rules;
mod source_tree;
