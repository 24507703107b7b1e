//! Finds the parts of its input that a step fails on.
//!
//! The input is numbered, so that parts with different numbers do not affect each other: rows for a filter, and groups
//! for an aggregate. It is divided into slices by those numbers, and each slice that fails is divided again. One bad
//! row among a million takes 128 tries, which read the input about once.

use crate::error::{Error, Result};
use crate::inspect::desk::Desk;
use crate::plan::Col;
use crate::sql::{Sql, sql};
use std::ops::Range;

const SLICES: i64 = 32;

/// This many tries find 100 rows anywhere among a billion.
const MOST_TRIES: usize = 20_000;

pub struct Search<'a> {
    /// The step, as a query over an item of `FROM`.
    pub step: &'a dyn Fn(&Sql) -> Sql,
    /// The column that numbers the parts, from 1.
    pub number: Col,
    pub most_parts: usize,
}

pub struct FailingPart {
    pub number: i64,
    /// The name of its rows.
    pub rows: Sql,
    pub error: Error,
}

#[derive(Default)]
struct Progress {
    found: Vec<FailingPart>,
    tries: usize,
}

impl Search<'_> {
    /// `rows` is the name of the input, which has no more parts than rows.
    pub fn failing_parts(&self, desk: &mut Desk, rows: &Sql) -> Result<Vec<FailingPart>> {
        let highest = desk.read::<i64>(&sql!("SELECT max({number}) FROM {rows}", number = self.number, rows))?.concat();
        let mut progress = Progress::default();
        if let [Some(highest)] = highest[..] {
            self.divide(desk, rows, 1..highest + 1, &mut progress)?;
        }
        Ok(progress.found)
    }

    fn divide(&self, desk: &mut Desk, rows: &Sql, numbers: Range<i64>, progress: &mut Progress) -> Result<()> {
        let width = (numbers.end - numbers.start + SLICES - 1) / SLICES;
        let slice_of = |number: i64| ((number - numbers.start) / width) as usize;
        let slices = desk.get(rows)?.divide(&self.number.to_string(), slice_of(numbers.end - 1) + 1, slice_of)?;
        let mut name = desk.new_name();
        for (first, slice) in numbers.clone().step_by(width as usize).zip(slices) {
            if progress.found.len() >= self.most_parts || progress.tries >= MOST_TRIES {
                break;
            }
            progress.tries += 1;
            desk.put(&name, slice)?;
            let Some(error) = desk.error_of(&(self.step)(&name))? else { continue };
            if width == 1 {
                let rows = std::mem::replace(&mut name, desk.new_name());
                progress.found.push(FailingPart { number: first, rows, error });
            } else {
                self.divide(desk, &name, first..numbers.end.min(first + width), progress)?;
            }
        }
        desk.forget(&name)
    }
}
