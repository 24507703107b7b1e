//! Totals that count rows: for each bit of an integer, and for each scale of a `numeric`.

use super::list::{Adder, Slot, Totals};
use super::unknown_aggregate;
use crate::error::Result;

const ROWS: Slot = Slot { part: 0, place: 0 };

/// In this part, the place is the number of a bit, or a scale.
const COUNTS: u8 = 1;

pub fn add_bits(adder: &mut Adder, value: i64) {
    adder.add(ROWS, 1);
    let mut unseen = value as u64;
    while unseen != 0 {
        adder.add(Slot { part: COUNTS, place: unseen.trailing_zeros() as i16 }, 1);
        unseen &= unseen - 1;
    }
}

/// What PostgreSQL's aggregate of this name gives for the rows.
pub fn bit_result(totals: &Totals, aggregate: &str) -> Result<Option<i64>> {
    let rows = totals.get(ROWS);
    if rows == 0 {
        return Ok(None);
    }
    let mut bits = 0;
    for place in 0..i64::BITS as i16 {
        let count = totals.get(Slot { part: COUNTS, place });
        let is_set = match aggregate {
            "bit_and" => count == rows,
            "bit_or" => count > 0,
            "bit_xor" => count % 2 == 1,
            _ => return Err(unknown_aggregate(aggregate, "bit_and, bit_or, bit_xor")),
        };
        bits |= i64::from(is_set) << place;
    }
    Ok(Some(bits))
}

/// The scale of a `numeric` is at most 16,383, which fits a place.
pub fn add_scale(adder: &mut Adder, scale: i32) {
    adder.add(Slot { part: COUNTS, place: scale as i16 }, 1);
}

/// The scale that PostgreSQL gives to the sum of the rows.
pub fn largest_scale(totals: &Totals) -> i32 {
    totals.part(COUNTS).last().map_or(0, |(scale, _)| scale.into())
}
