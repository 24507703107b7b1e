//! Follows `ALTER DATABASE ... SET`, which PostgreSQL applies only to processes that start afterwards.

use crate::catalog::role_settings;
use crate::error::Result;
use crate::pg::backend::identity::Role;
use crate::pg::worker;
use crate::timing::tables::TimePoint;
use std::collections::BTreeMap;
use std::time::Duration;

const LOOK_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct DatabaseSettings {
    /// freshet's own settings, by their names.
    applied: BTreeMap<String, String>,
    looked_at: TimePoint,
    /// Whether one of them has been reset. Only a new process finds the value that it had before.
    pub needs_new_process: bool,
}

impl DatabaseSettings {
    pub fn follow(&mut self, now: TimePoint) -> Result<()> {
        if now.abs_diff(self.looked_at) < LOOK_EVERY {
            return Ok(());
        }
        self.looked_at = now;
        let current = worker::transaction(read)?;
        for (name, value) in &current {
            if self.applied.get(name) != Some(value) {
                worker::set_as_database_default(name, value);
            }
        }
        self.needs_new_process |= self.applied.keys().any(|name| !current.contains_key(name));
        self.applied = current;
        Ok(())
    }
}

fn read() -> Result<BTreeMap<String, String>> {
    let mut settings = BTreeMap::new();
    for assignment in role_settings::of(Role::current())? {
        if let Some((name, value)) = assignment.split_once('=')
            && name.to_lowercase().starts_with("freshet.")
        {
            settings.insert(name.to_lowercase(), value.to_string());
        }
    }
    Ok(settings)
}
