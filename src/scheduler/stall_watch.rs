//! PostgreSQL does not keep the time at which a logical subscription stopped or fell behind. So the scheduler notes it,
//! for the lag of the tables that read what the subscription brings.

use crate::catalog::stalls;
use crate::pg::ffi::error;
use crate::pg::worker;
use crate::timing::tables::TimePoint;
use std::time::Duration;

const LOOK_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct StallWatch {
    looked_at: TimePoint,
}

impl StallWatch {
    /// A failure is only logged, so that it holds up no refresh.
    pub fn run(&mut self, now: TimePoint) {
        if now.abs_diff(self.looked_at) < LOOK_EVERY {
            return;
        }
        self.looked_at = now;
        if let Err(cause) = worker::transaction(stalls::note)
            && !cause.is_about_locks()
        {
            error::log(format!("freshet could not look at the subscriptions: {cause}"));
        }
    }
}
