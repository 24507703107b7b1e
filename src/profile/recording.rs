//! A refresh that is being measured. One step is running at any time, so the steps' times add up to the whole.

use super::figures::{Figures, FiguresByStep};
use super::operators;
use super::reads::ReadMeter;
use super::step::{Profile, Step, Work};
use crate::pg::relation::{Relation, reads};
use crate::physical::Program;
use std::time::{Duration, Instant};

pub struct Recording {
    steps: FiguresByStep,
    pub(super) running: Work,
    pub(super) meter: ReadMeter,
    /// The partitioned sources that no query has read yet. Each look at a partition takes time.
    pub(super) unread: Vec<Relation>,
    /// Up to when the running step has been charged.
    charged_at: Instant,
    /// The time that charging has taken.
    own_cost: Duration,
}

impl Recording {
    pub(super) fn start() -> Self {
        Self {
            steps: FiguresByStep::new(),
            running: Work::Rest,
            meter: ReadMeter::default(),
            unread: Vec::new(),
            charged_at: Instant::now(),
            own_cost: Duration::ZERO,
        }
    }

    pub(super) fn figures(&mut self, step: Work) -> &mut Figures {
        self.steps.entry(step).or_default()
    }

    /// Gives the running step the time and the reads since the last charge.
    pub(super) fn charge(&mut self) {
        let now = Instant::now();
        let figures = self.steps.entry(self.running.clone()).or_default();
        figures.add_time(now - self.charged_at);
        self.meter.look(|holder, rows| figures.add_reads([(holder, rows)]));
        self.charged_at = Instant::now();
        self.own_cost += self.charged_at - now;
    }

    /// Makes one step of all that has been done to the rows so far.
    pub(super) fn abandon(&mut self) {
        self.charge();
        self.running = Work::Rest;
        let undone: Vec<_> = self.steps.extract_if(..Work::Measuring, |_, _| true).collect();
        let abandoned = self.figures(Work::Abandoned);
        for (_, figures) in undone {
            abandoned.add_time(figures.duration.unwrap_or_default());
            abandoned.add_reads(figures.reads);
            abandoned.has_run_in_parallel |= figures.has_run_in_parallel;
        }
    }

    /// `program` is that of the table, if it has one.
    pub fn finish(mut self, program: Option<&Program>) -> Profile {
        self.charge();
        let own_cost = self.own_cost;
        self.figures(Work::Measuring).add_time(own_cost);
        if let Some(program) = program
            && self.steps.keys().any(|work| matches!(work, Work::Operator(_)))
        {
            operators::relate(program, &mut self.steps);
        }
        self.follow_rows();

        let order: Vec<&Work> = self.steps.keys().collect();
        let position = |work: &Work| order.binary_search(&work).ok();
        let step = |(work, figures): (&Work, &Figures)| Step {
            work: work.clone(),
            parent: position(figures.parent.as_ref().unwrap_or(&Work::Rest)).filter(|_| *work != Work::Rest),
            rows_in: figures.rows_in,
            rows_out: figures.rows_out,
            rows_read: figures.rows_read().filter(|_| reads::are_counted()),
            microseconds: figures.duration.map(|time| time.as_micros() as u64),
            has_run_in_parallel: figures.has_run_in_parallel,
        };
        let mut profile = Profile { steps: self.steps.iter().map(step).collect() };
        profile.add_own_cost(self.charged_at.elapsed());
        profile
    }

    /// Above the operators, each step passes its rows to the next.
    fn follow_rows(&mut self) {
        let mut last: Option<&mut Figures> = None;
        for (work, figures) in self.steps.iter_mut().filter(|(work, _)| work.passes_rows_on()) {
            if let Some(last) = last
                && !matches!(work, Work::Operator(_))
            {
                last.parent = Some(work.clone());
                figures.rows_in = figures.rows_in.or(last.rows_out);
            }
            last = Some(figures);
        }
    }
}
