//! The functions by which generated SQL adds up totals, and computes results from them.

use super::raw::totals_state::TotalsState;
use crate::pg::ffi::error::or_raise;
use crate::pg::ffi::text;
use crate::totals::{Totals, counts, floats};
use pgrx::prelude::*;

#[pg_extern(sql = false)]
fn add_totals(first: &[u8], second: &[u8]) -> Vec<u8> {
    Totals::from_bytes(first).plus(&Totals::from_bytes(second), 1).to_bytes()
}

#[pg_extern(sql = false)]
fn subtract_totals(first: &[u8], second: &[u8]) -> Vec<u8> {
    Totals::from_bytes(first).plus(&Totals::from_bytes(second), -1).to_bytes()
}

#[pg_extern(sql = false)]
fn add_float(state: TotalsState, value: f64) -> TotalsState {
    state.with_row(|adder| floats::add_float(adder, value))
}

#[pg_extern(sql = false)]
fn add_square(state: TotalsState, value: f64) -> TotalsState {
    state.with_row(|adder| floats::add_square(adder, value))
}

#[pg_extern(sql = false)]
fn add_pair(state: TotalsState, pair: pg_sys::Point) -> TotalsState {
    state.with_row(|adder| floats::add_pair(adder, pair.x, pair.y))
}

#[pg_extern(sql = false)]
fn add_bits(state: TotalsState, value: i64) -> TotalsState {
    state.with_row(|adder| counts::add_bits(adder, value))
}

#[pg_extern(sql = false)]
fn add_scale(state: TotalsState, scale: i32) -> TotalsState {
    state.with_row(|adder| counts::add_scale(adder, scale))
}

#[pg_extern(sql = false)]
fn float_result(totals: &[u8], aggregate: &[u8]) -> Option<f64> {
    or_raise(floats::result(&Totals::from_bytes(totals), &text::decode(aggregate)))
}

#[pg_extern(sql = false)]
fn bit_result(totals: &[u8], aggregate: &[u8]) -> Option<i64> {
    or_raise(counts::bit_result(&Totals::from_bytes(totals), &text::decode(aggregate)))
}

#[pg_extern(sql = false)]
fn largest_scale(totals: &[u8]) -> i32 {
    counts::largest_scale(&Totals::from_bytes(totals))
}
