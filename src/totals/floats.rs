//! Sums, averages, variances and regressions of floats, from sums that are never rounded.
//!
//! A finite float is a whole number times a power of two. The power chooses a place, and the whole number is added to
//! that place. So `1.5 + 1e20 - 1e20` leaves exactly 1.5. NaNs and infinities are counted, and so they can leave too.
//!
//! A result is rounded once. Where PostgreSQL gives NULL, NaN or an infinity, so does this file.

use super::exact::{DIGIT_BITS, Exact};
use super::list::{Adder, Slot, Totals};
use super::unknown_aggregate;
use crate::error::{Error, Result};
use std::ops::RangeInclusive;

const ROWS: Slot = Slot { part: 0, place: 0 };
const NEGATIVE_ZEROS: Slot = Slot { part: 0, place: 1 };

/// The parts that one argument of an aggregate has.
#[derive(Clone, Copy, PartialEq)]
struct Variable {
    /// The part that counts the values that are not finite, in the places below.
    not_finite: u8,
    sum: u8,
    squares: u8,
}

const X: Variable = Variable { not_finite: 1, sum: 2, squares: 3 };
const Y: Variable = Variable { not_finite: 4, sum: 5, squares: 6 };
const PRODUCTS: u8 = 7;

const NEGATIVE_INFINITY: i16 = -1;
const NAN: i16 = 0;
const INFINITY: i16 = 1;

const MANTISSA_BITS: i32 = f64::MANTISSA_DIGITS as i32;

/// The product of any two floats lies within these places.
const PLACES: RangeInclusive<i16> = -68..=64;

/// The number `mantissa * 2 ^ exponent`.
#[derive(Clone, Copy)]
struct Term {
    mantissa: i128,
    exponent: i32,
}

impl Term {
    /// Takes a finite float apart, as IEEE 754 lays it out.
    fn of(value: f64) -> Self {
        const FRACTION_BITS: i32 = MANTISSA_BITS - 1;
        const BIAS: i32 = f64::MAX_EXP - 1;
        let bits = value.abs().to_bits();
        let biased = (bits >> FRACTION_BITS) as i32;
        let fraction = i128::from(bits) & ((1 << FRACTION_BITS) - 1);
        let magnitude = if biased == 0 { fraction } else { fraction + (1 << FRACTION_BITS) };
        let mantissa = if value < 0.0 { -magnitude } else { magnitude };
        Self { mantissa, exponent: biased.max(1) - BIAS - FRACTION_BITS }
    }

    /// The amount has at most 85 bits, so a slot has room for 2 ^ 41 rows.
    fn add_to(self, adder: &mut Adder, part: u8) {
        let place = self.exponent.div_euclid(DIGIT_BITS) as i16;
        adder.add(Slot { part, place }, self.mantissa << self.exponent.rem_euclid(DIGIT_BITS));
    }

    /// A product has twice the bits of a term, so it is added as two terms.
    fn add_product_to(self, other: Self, adder: &mut Adder, part: u8) {
        let product = self.mantissa * other.mantissa;
        let exponent = self.exponent + other.exponent;
        Self { mantissa: product & ((1 << MANTISSA_BITS) - 1), exponent }.add_to(adder, part);
        Self { mantissa: product >> MANTISSA_BITS, exponent: exponent + MANTISSA_BITS }.add_to(adder, part);
    }
}

/// Adds a row for `sum` and `avg`.
pub fn add_float(adder: &mut Adder, value: f64) {
    adder.add(ROWS, 1);
    if value == 0.0 && value.is_sign_negative() {
        adder.add(NEGATIVE_ZEROS, 1);
    }
    add_value(adder, X, value);
}

/// Adds a row for a variance or a standard deviation.
pub fn add_square(adder: &mut Adder, value: f64) {
    adder.add(ROWS, 1);
    add_value_and_square(adder, X, value);
}

/// Adds a row for an aggregate of two arguments, such as `corr(y, x)`.
pub fn add_pair(adder: &mut Adder, x: f64, y: f64) {
    adder.add(ROWS, 1);
    let x = add_value_and_square(adder, X, x);
    let y = add_value_and_square(adder, Y, y);
    if let (Some(x), Some(y)) = (x, y) {
        x.add_product_to(y, adder, PRODUCTS);
    }
}

/// Gives the value as a term, if it is finite.
fn add_value(adder: &mut Adder, variable: Variable, value: f64) -> Option<Term> {
    if value.is_finite() {
        let term = Term::of(value);
        term.add_to(adder, variable.sum);
        return Some(term);
    }
    let place = match value {
        f64::INFINITY => INFINITY,
        f64::NEG_INFINITY => NEGATIVE_INFINITY,
        _ => NAN,
    };
    adder.add(Slot { part: variable.not_finite, place }, 1);
    None
}

fn add_value_and_square(adder: &mut Adder, variable: Variable, value: f64) -> Option<Term> {
    let term = add_value(adder, variable, value)?;
    term.add_product_to(term, adder, variable.squares);
    Some(term)
}

/// What PostgreSQL's aggregate of this name gives for the rows. `real_sum` is the `sum` of `real`.
pub fn result(totals: &Totals, aggregate: &str) -> Result<Option<f64>> {
    let rows = totals.get(ROWS) as f64;
    let is_of_sample = matches!(aggregate, "var_samp" | "variance" | "stddev_samp" | "stddev" | "covar_samp");
    let divisor = if is_of_sample { rows - 1.0 } else { rows };
    if divisor < 1.0 {
        return Ok(None);
    }
    let value = match aggregate {
        "sum" | "real_sum" if totals.get(NEGATIVE_ZEROS) == totals.get(ROWS) => -0.0,
        "sum" => sum(totals, X, Exact::to_f64)?,
        "real_sum" => sum(totals, X, Exact::to_f32_precision)?,
        "avg" | "regr_avgx" => sum(totals, X, Exact::to_f64)? / rows,
        "regr_avgy" => sum(totals, Y, Exact::to_f64)? / rows,
        "var_pop" | "var_samp" | "variance" => centered(totals, X, X)? / divisor,
        "stddev_pop" | "stddev_samp" | "stddev" => (centered(totals, X, X)? / divisor).sqrt(),
        "covar_pop" | "covar_samp" => centered(totals, X, Y)? / divisor,
        "regr_sxx" => centered(totals, X, X)?,
        "regr_syy" => centered(totals, Y, Y)?,
        "regr_sxy" => centered(totals, X, Y)?,
        _ => return fitted_line(totals, aggregate),
    };
    Ok(Some(value))
}

/// The aggregates that describe the best line through the pairs. A vertical line has none of them.
fn fitted_line(totals: &Totals, aggregate: &str) -> Result<Option<f64>> {
    let xx = centered(totals, X, X)?;
    let yy = centered(totals, Y, Y)?;
    let xy = centered(totals, X, Y)?;
    if xx == 0.0 {
        return Ok(None);
    }
    Ok(match aggregate {
        "corr" if yy == 0.0 => None,
        "corr" => Some(xy / (xx * yy).sqrt()),
        "regr_r2" if yy == 0.0 => Some(1.0),
        "regr_r2" => Some(xy * xy / (xx * yy)),
        "regr_slope" => Some(xy / xx),
        "regr_intercept" if xy.is_nan() => Some(f64::NAN),
        "regr_intercept" => {
            let [x, y, squares, products] = [X.sum, Y.sum, X.squares, PRODUCTS].map(|part| exact(totals, part));
            let numerator = Exact::difference_of_products([&y, &squares], [&x, &products]);
            Some(finite(numerator.to_f64())? / totals.get(ROWS) as f64 / xx)
        }
        _ => return Err(unknown_aggregate(aggregate, "the names of PostgreSQL's aggregates of floats")),
    })
}

fn sum(totals: &Totals, variable: Variable, round: fn(&Exact) -> f64) -> Result<f64> {
    match sum_if_not_finite(totals, variable) {
        Some(sum) => Ok(sum),
        None => finite(round(&exact(totals, variable.sum))),
    }
}

fn sum_if_not_finite(totals: &Totals, variable: Variable) -> Option<f64> {
    let has = |place: i16| totals.get(Slot { part: variable.not_finite, place }) > 0;
    match (has(NAN), has(INFINITY), has(NEGATIVE_INFINITY)) {
        (false, false, false) => None,
        (false, true, false) => Some(f64::INFINITY),
        (false, false, true) => Some(f64::NEG_INFINITY),
        _ => Some(f64::NAN),
    }
}

/// The sum of `(a - avg(a)) * (b - avg(b))`, which is `(n * sum(a * b) - sum(a) * sum(b)) / n`.
fn centered(totals: &Totals, a: Variable, b: Variable) -> Result<f64> {
    if sum_if_not_finite(totals, a).is_some() || sum_if_not_finite(totals, b).is_some() {
        return Ok(f64::NAN);
    }
    let rows = totals.get(ROWS);
    let products = exact(totals, if a == b { a.squares } else { PRODUCTS });
    let sums = [&exact(totals, a.sum), &exact(totals, b.sum)];
    let numerator = Exact::difference_of_products([&Exact::new([(0, rows)]), &products], sums);
    Ok(finite(numerator.to_f64())? / rows as f64)
}

fn exact(totals: &Totals, part: u8) -> Exact {
    // Anyone may pass made-up totals, and multiplying thousands of digits could not be cancelled.
    let amounts = totals.part(part).filter(|(place, _)| PLACES.contains(place));
    Exact::new(amounts.map(|(place, amount)| (place.into(), amount)))
}

fn finite(value: f64) -> Result<f64> {
    if value.is_finite() { Ok(value) } else { Err(Error::FloatOverflow) }
}
