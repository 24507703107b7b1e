//! The code that goes with each logged row: what happened to it, and when within its transaction.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Insert = 0,
    Delete = 1,
    UpdateAfter = 2,
    UpdateBefore = 3,
}

/// The halves of an update share a sequence number.
pub fn encode(sequence: i64, operation: Operation) -> i64 {
    sequence << 2 | operation as i64
}

pub fn weight(code: i64) -> i8 {
    if code & 1 == 0 { 1 } else { -1 }
}
