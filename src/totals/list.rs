//! Totals: a whole number in each of some slots. Every other slot has 0.
//!
//! A row adds fixed amounts to some slots. So the totals of a group do not depend on the order of its rows, and a row
//! is taken out again by subtracting.
//!
//! State tables hold totals as `bytea`, with one entry for each slot, in the order of the slots.

use std::collections::BTreeMap;

/// The part, the place and the amount, in little-endian bytes.
type Entry = [u8; 1 + 2 + 16];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Slot {
    /// What is being added up, such as the squares of the values.
    pub part: u8,
    /// The position within that part, such as that of a digit.
    pub place: i16,
}

fn slot_of(entry: &Entry) -> Slot {
    Slot { part: entry[0], place: i16::from_le_bytes([entry[1], entry[2]]) }
}

fn amount_of(entry: &Entry) -> i128 {
    let [_, _, _, amount @ ..] = *entry;
    i128::from_le_bytes(amount)
}

pub struct Totals(BTreeMap<Slot, i128>);

impl Totals {
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let entries: &[Entry] = bytes.as_chunks().0;
        Self(entries.iter().map(|entry| (slot_of(entry), amount_of(entry))).collect())
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.0.len() * size_of::<Entry>());
        for (slot, &amount) in &self.0 {
            if amount != 0 {
                bytes.push(slot.part);
                bytes.extend(slot.place.to_le_bytes());
                bytes.extend(amount.to_le_bytes());
            }
        }
        bytes
    }

    /// These totals with `other` added so many times.
    pub fn plus(mut self, other: &Self, times: i128) -> Self {
        for (&slot, amount) in &other.0 {
            self.add(slot, amount.wrapping_mul(times));
        }
        self
    }

    fn add(&mut self, slot: Slot, amount: i128) {
        let total = self.0.entry(slot).or_default();
        *total = total.wrapping_add(amount);
    }

    pub(super) fn get(&self, slot: Slot) -> i128 {
        self.0.get(&slot).copied().unwrap_or(0)
    }

    /// Each place of the part with its amount, from the lowest place up.
    pub(super) fn part(&self, part: u8) -> impl Iterator<Item = (i16, i128)> {
        let slots = Slot { part, place: i16::MIN }..=Slot { part, place: i16::MAX };
        self.0.range(slots).map(|(slot, &amount)| (slot.place, amount))
    }
}

/// Adds one row to the bytes of some totals. Nearly every row finds its slots there, and so nothing is copied.
pub struct Adder<'a> {
    entries: &'a mut [Entry],
    /// The amounts for the slots that have no entry yet.
    missing: Vec<(Slot, i128)>,
}

impl<'a> Adder<'a> {
    pub fn new(bytes: &'a mut [u8]) -> Self {
        Self { entries: bytes.as_chunks_mut().0, missing: Vec::new() }
    }

    pub(super) fn add(&mut self, slot: Slot, amount: i128) {
        if amount == 0 {
            return;
        }
        match self.entries.binary_search_by_key(&slot, slot_of) {
            Ok(index) => {
                let entry = &mut self.entries[index];
                let total = amount_of(entry).wrapping_add(amount);
                entry[3..].copy_from_slice(&total.to_le_bytes());
            }
            Err(_) => self.missing.push((slot, amount)),
        }
    }

    /// The new bytes of the totals, if the old ones had no room for the row.
    pub fn grown(self) -> Option<Vec<u8>> {
        if self.missing.is_empty() {
            return None;
        }
        let mut totals = Totals::from_bytes(self.entries.as_flattened());
        for (slot, amount) in self.missing {
            totals.add(slot, amount);
        }
        Some(totals.to_bytes())
    }
}
