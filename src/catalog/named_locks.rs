//! freshet's own locks. The view `freshet.locks` knows each kind by its number.

use crate::pg::relation::Relation;
use crate::pg::transaction::lock::Lock;

/// Held by whatever refreshes or redefines the table, or consumes the stream.
pub fn refresh(reader: Relation) -> Lock {
    Lock::Advisory { kind: 1, key: reader.id() }
}

/// New readers of the source's log share this lock. Removing the log, or anything from it, needs it exclusively.
pub fn log(source: Relation) -> Lock {
    Lock::Advisory { kind: 2, key: source.id() }
}

/// Held by the database's scheduler for as long as it lives.
pub const SCHEDULER: Lock = Lock::Advisory { kind: 3, key: 0 };

/// Shared by transactions that may give the scheduler work. The scheduler needs it exclusively to leave.
pub const ANNOUNCEMENT: Lock = Lock::Advisory { kind: 4, key: 0 };

/// Held by the scheduler while it finds no free worker.
pub const STARVED: Lock = Lock::Advisory { kind: 5, key: 0 };

/// Shared by a process while it is at work on the table, or on the task with this anchor. It keeps nobody out, and only
/// tells `freshet.activity` of the work.
pub fn activity(object: Relation) -> Lock {
    Lock::Advisory { kind: 6, key: object.id() }
}

/// Held for a moment by a refresh that takes the id of its record.
pub const NUMBERING: Lock = Lock::Advisory { kind: 7, key: 0 };

/// Held by the scheduler while `freshet.enabled` is off for it.
pub const DISABLED: Lock = Lock::Advisory { kind: 8, key: 0 };

/// Held by the scheduler while long jobs have all the workers that a long refresh may take.
pub const WORKERS_BUSY: Lock = Lock::Advisory { kind: 9, key: 0 };

/// Held by whatever runs or drops the task with this anchor.
pub fn task(anchor: Relation) -> Lock {
    Lock::Advisory { kind: 20, key: anchor.id() }
}

/// Held by whatever changes the task whose name has this hash. Shared by the tasks that name it as a parent.
pub fn task_name(hash: u32) -> Lock {
    Lock::Advisory { kind: 21, key: hash }
}

/// Held by the scheduler while the task with this anchor is overdue for lack of a worker.
pub fn waiting(anchor: Relation) -> Lock {
    Lock::Advisory { kind: 22, key: anchor.id() }
}

/// Shared by the sessions of a restore.
pub const RESTORE: Lock = Lock::Advisory { kind: 23, key: 0 };

/// Held by whatever loads files for the pipe with this anchor, or drops it.
pub fn pipe(anchor: Relation) -> Lock {
    Lock::Advisory { kind: 26, key: anchor.id() }
}

/// Held by whatever changes the pipe whose name has this hash.
pub fn pipe_name(hash: u32) -> Lock {
    Lock::Advisory { kind: 27, key: hash }
}

/// Held by the database's cleaner.
pub const CLEANER: Lock = Lock::Advisory { kind: 30, key: 0 };

/// Shared by a process while it waits for the shard of the link with this id. It only tells `freshet.health` of that.
pub fn awaited_shard(link: i32) -> Lock {
    Lock::Advisory { kind: 40, key: link as u32 }
}

/// Shared by the transaction that makes the claim with this id. The releaser needs it exclusively.
pub fn claim(id: i32) -> Lock {
    Lock::Advisory { kind: 41, key: id as u32 }
}

/// Held by the database's releaser.
pub const RELEASER: Lock = Lock::Advisory { kind: 42, key: 0 };

/// Held on a shard by whatever serves the hub's key that has this hash.
pub fn fragments(hash: u32) -> Lock {
    Lock::Advisory { kind: 43, key: hash }
}
