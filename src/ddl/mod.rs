//! Event triggers. They let readers follow what DDL does to their sources, or else say that they cannot.
//! `docs/design/ddl.md` explains the method.
//!
//! | Files | Job |
//! |---|---|
//! | `before_command`, `after_command`, `transaction_end` | the entry points, which decide what a command concerns |
//! | `before_drop`, `after_drop`, `types` | drops: what must be saved first, what is refused, and what is forgotten |
//! | `columns`, `new_values` | the columns of a log, and the values that DDL gives to a column |
//! | `bind`, `binding`, `bound_queries`, `name_history`, `renames` | renames in the queries of definitions |
//! | `swap`, `partitions` | DDL that amounts to changes of rows |
//! | `own_tables` | DDL on the tables that freshet fills |
//! | `citus` | what Citus does to tables |
//! | `journal`, `locks`, `subscribers` | what the others share |
//! | `raw` | reads a command's parse tree |

mod after_command;
mod after_drop;
mod before_command;
mod before_drop;
mod bind;
mod binding;
mod bound_conditions;
mod bound_queries;
mod citus;
mod columns;
mod journal;
mod locks;
mod name_history;
mod new_values;
mod own_tables;
mod partitions;
#[allow(unsafe_code)]
mod raw;
mod renames;
mod subscribers;
mod swap;
mod transaction_end;
mod types;

pub use after_command::after_command;
pub use after_drop::after_drop;
pub use before_command::before_command;
pub use locks::lock_for_owner;
pub use raw::Command;
pub use transaction_end::{init, settle_columns};
