//! Histories, dimensions, and the functions for any table of versions.

use super::arguments::{
    call, column_names, defining_call, new_relation_name, optional_text, required_lag, required_relation, required_text,
};
use super::raw::call::Call;
use crate::catalog::{key_claims, version};
use crate::error::{Error, Result};
use crate::pg::ffi::error::or_raise;
use crate::pg::ffi::text;
use crate::pg::relation::Relation;
use crate::pipeline;
use crate::scd::{self, NewDimension, NewHistory};
use pgrx::pg_sys::Oid;
use pgrx::prelude::*;
use pgrx::{AnyElement, Array};

/// An array of names, none of which may be NULL. `name` says in an error what an element is.
fn names(argument: &Option<Array<&[u8]>>, name: &'static str) -> Result<Option<Vec<String>>> {
    let Some(elements) = argument else { return Ok(None) };
    let names: Result<Vec<String>> = elements.iter().map(|element| required_text(element, name)).collect();
    Ok(Some(names?))
}

#[pg_extern(sql = false)]
#[allow(clippy::too_many_arguments)]
fn create_history(
    name: Option<&[u8]>,
    source: Option<Oid>,
    key: Option<Array<&[u8]>>,
    track_columns: Option<Array<&[u8]>>,
    valid_to_current: Option<&[u8]>,
    renames: Option<AnyElement>,
    target_lag: Option<&[u8]>,
    or_replace: Option<bool>,
    if_not_exists: Option<bool>,
) -> Oid {
    defining_call(|| {
        let table = pipeline::create_history(NewHistory {
            name: new_relation_name(name)?,
            source: required_relation(source, "source")?,
            key: names(&key, "a name in key")?,
            track_columns: names(&track_columns, "a name in track_columns")?,
            valid_to_current: optional_text(valid_to_current),
            column_names: column_names(&renames)?,
            target_lag: required_lag(target_lag)?,
            or_replace: or_replace.unwrap_or(false),
            if_not_exists: if_not_exists.unwrap_or(false),
        })?;
        Ok(table.id().into())
    })
}

#[pg_extern(sql = false)]
#[allow(clippy::too_many_arguments)]
fn create_dimension(
    name: Option<&[u8]>,
    changelog: Option<&[u8]>,
    key: Option<Array<&[u8]>>,
    sequence_by: Option<Array<&[u8]>>,
    scd_type: Option<i32>,
    delete_when: Option<&[u8]>,
    track_columns: Option<Array<&[u8]>>,
    except_columns: Option<Array<&[u8]>>,
    ignore_nulls: Option<bool>,
    valid_to_current: Option<&[u8]>,
    renames: Option<AnyElement>,
    target_lag: Option<&[u8]>,
    or_replace: Option<bool>,
    if_not_exists: Option<bool>,
) -> Oid {
    defining_call(|| {
        let table = pipeline::create_dimension(NewDimension {
            name: new_relation_name(name)?,
            changelog: required_text(changelog, "changelog")?,
            key: names(&key, "a name in key")?.ok_or(Error::NullArgument("key"))?,
            sequence_by: names(&sequence_by, "a name in sequence_by")?.ok_or(Error::NullArgument("sequence_by"))?,
            scd_type: scd_type.ok_or(Error::NullArgument("scd_type"))?,
            delete_when: optional_text(delete_when),
            track_columns: names(&track_columns, "a name in track_columns")?,
            except_columns: names(&except_columns, "a name in except_columns")?.unwrap_or_default(),
            ignore_nulls: ignore_nulls.unwrap_or(false),
            valid_to_current: optional_text(valid_to_current),
            column_names: column_names(&renames)?,
            target_lag: required_lag(target_lag)?,
            or_replace: or_replace.unwrap_or(false),
            if_not_exists: if_not_exists.unwrap_or(false),
        })?;
        Ok(table.id().into())
    })
}

#[pg_extern(sql = false)]
fn surrogate_key(fcinfo: Call<'_>) -> String {
    scd::surrogate_key(&or_raise(fcinfo.arguments_as_text()))
}

#[pg_extern(sql = false)]
fn claim_key(id: i32, usual: &[u8], spare: &[u8], folded: &[u8]) -> Vec<u8> {
    or_raise(version::check());
    let key = key_claims::claim(id, &text::decode(usual), &text::decode(spare), &text::decode(folded));
    text::encode(&or_raise(key))
}

#[pg_extern(sql = false)]
fn first_label(id: i32, position: i32, label: &[u8]) -> Vec<u8> {
    or_raise(version::check());
    text::encode(&or_raise(key_claims::first_label(id, position, &text::decode(label))))
}

#[pg_extern(sql = false)]
fn as_of_query(table: Oid, type_name: &[u8]) -> Vec<u8> {
    text::encode(call(|| scd::as_of_query(Relation::new(table.to_u32()), &text::decode(type_name))).as_str())
}

#[pg_extern(sql = false)]
fn check_history(
    name: Option<Oid>,
    key: Option<Array<&[u8]>>,
    valid_from: Option<&[u8]>,
    valid_to: Option<&[u8]>,
    fcinfo: Call<'_>,
) {
    call(|| {
        let table = required_relation(name, "name")?;
        let key = names(&key, "a name in key")?;
        scd::check_history(table, key, optional_text(valid_from), optional_text(valid_to), &fcinfo.result_set()?)
    })
}

#[pg_extern(sql = false)]
fn refuse_null_key(shown: &[u8]) -> bool {
    or_raise(Err(Error::NullInKey(text::decode(shown))))
}

#[pg_extern(sql = false)]
fn refuse_repeated_key(shown: &[u8]) -> bool {
    or_raise(Err(Error::RepeatedKey(text::decode(shown))))
}

#[pg_extern(sql = false)]
fn refuse_late_start(start: &[u8]) -> bool {
    or_raise(Err(Error::LateStart(text::decode(start))))
}
