//! The function that makes snapshots.

use super::arguments::{self, defining_call, new_relation_name, optional_text, required_lag, required_text};
use crate::error::{Error, Result};
use crate::options::Choice;
use crate::pipeline;
use crate::scd::snapshot::{HardDeletes, NewSnapshot, Strategy};
use pgrx::pg_sys::Oid;
use pgrx::prelude::*;

fn list(option: &'static str, texts: &Array<&[u8]>) -> Result<Vec<String>> {
    let invalid =
        |value: &str| Error::InvalidOption { option, value: value.into(), valid: "one or more columns".into() };
    if texts.is_empty() {
        return Err(invalid("{}"));
    }
    texts.iter().map(|element| optional_text(element).ok_or_else(|| invalid("NULL"))).collect()
}

#[pg_extern(sql = false)]
#[allow(clippy::too_many_arguments)]
fn create_snapshot(
    name: Option<&[u8]>,
    source: Option<&[u8]>,
    unique_key: Option<Array<&[u8]>>,
    strategy: Option<&[u8]>,
    updated_at: Option<&[u8]>,
    check_cols: Option<Array<&[u8]>>,
    hard_deletes: Option<&[u8]>,
    valid_to_current: Option<&[u8]>,
    column_names: Option<pgrx::AnyElement>,
    target_lag: Option<&[u8]>,
    adopt: Option<bool>,
    or_replace: Option<bool>,
    if_not_exists: Option<bool>,
) -> Oid {
    defining_call(|| {
        let table = pipeline::create_snapshot(NewSnapshot {
            name: new_relation_name(name)?,
            source: required_text(source, "source")?,
            unique_key: list("unique_key", unique_key.as_ref().ok_or(Error::NullArgument("unique_key"))?)?,
            strategy: Strategy::parse(&required_text(strategy, "strategy")?)?,
            updated_at: optional_text(updated_at),
            check_cols: match &check_cols {
                Some(names) => list("check_cols", names)?,
                None => Vec::new(),
            },
            hard_deletes: HardDeletes::parse(&required_text(hard_deletes, "hard_deletes")?)?,
            valid_to_current: optional_text(valid_to_current),
            column_names: arguments::column_names(&column_names)?,
            target_lag: required_lag(target_lag)?,
            adopt: adopt.unwrap_or(false),
            or_replace: or_replace.unwrap_or(false),
            if_not_exists: if_not_exists.unwrap_or(false),
        })?;
        Ok(table.id().into())
    })
}
