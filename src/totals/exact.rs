//! Binary fractions of any length. Every finite float is one, and so are their sums and products.

use std::collections::BTreeMap;

pub const DIGIT_BITS: i32 = 32;
const RADIX: i128 = 1 << DIGIT_BITS;

/// The sum of `digit * RADIX ^ place`, by place. Each digit lies between `-RADIX / 2` and `RADIX / 2` and is not 0, so
/// the number needs no sign of its own.
pub struct Exact(BTreeMap<i32, i128>);

impl Exact {
    /// From amounts of any size, each with its place.
    pub fn new(amounts: impl IntoIterator<Item = (i32, i128)>) -> Self {
        let mut uncarried: BTreeMap<i32, i128> = BTreeMap::new();
        for (place, amount) in amounts {
            add_at(&mut uncarried, place, amount);
        }
        let mut digits = BTreeMap::new();
        while let Some((place, amount)) = uncarried.pop_first() {
            let shifted = amount.wrapping_add(RADIX / 2);
            let digit = shifted.rem_euclid(RADIX) - RADIX / 2;
            if digit != 0 {
                digits.insert(place, digit);
            }
            add_at(&mut uncarried, place + 1, shifted >> DIGIT_BITS);
        }
        Self(digits)
    }

    /// `a * b - c * d`.
    pub fn difference_of_products([a, b]: [&Self; 2], [c, d]: [&Self; 2]) -> Self {
        let subtracted = c.partial_products(d).map(|(place, amount)| (place, -amount));
        Self::new(a.partial_products(b).chain(subtracted))
    }

    fn partial_products(&self, other: &Self) -> impl Iterator<Item = (i32, i128)> {
        self.0.iter().flat_map(move |(place, digit)| {
            other.0.iter().map(move |(other_place, other_digit)| (place + other_place, digit * other_digit))
        })
    }

    /// The nearest `f64`, or an infinity.
    pub fn to_f64(&self) -> f64 {
        self.rounded(|leading| leading as f64)
    }

    /// The nearest number that has no more digits than an `f32`.
    pub fn to_f32_precision(&self) -> f64 {
        self.rounded(|leading| f64::from(leading as f32))
    }

    /// Three digits hold more bits than a float. Of the rest, only the sign matters: it decides a tie.
    fn rounded(&self, round: impl Fn(i128) -> f64) -> f64 {
        let Some((&highest, _)) = self.0.last_key_value() else { return 0.0 };
        let lowest = highest - 2;
        let mut leading = 0;
        for place in (lowest..=highest).rev() {
            leading = leading * RADIX + self.0.get(&place).unwrap_or(&0);
        }
        let sign_of_rest = self.0.range(..lowest).next_back().map_or(0, |(_, digit)| digit.signum());
        let mut value = round(2 * leading + sign_of_rest) / 2.0;

        // One power of the radix could overflow, though the result does not.
        let step = if lowest < 0 { 1.0 / RADIX as f64 } else { RADIX as f64 };
        for _ in 0..lowest.abs() {
            value *= step;
        }
        value
    }
}

fn add_at(amounts: &mut BTreeMap<i32, i128>, place: i32, amount: i128) {
    if amount != 0 {
        let sum = amounts.entry(place).or_default();
        *sum = sum.wrapping_add(amount);
    }
}
