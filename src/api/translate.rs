//! The function that shows Snowflake's SQL as plain PostgreSQL.

use super::arguments::call;
use crate::dialect::{self, Meaning};
use crate::error::{Error, Result};
use crate::pg::ffi::text;
use pgrx::prelude::*;

#[pg_extern(sql = false)]
fn translate(sql: &[u8]) -> Vec<u8> {
    text::encode(&call(|| dialect::translate(&text::decode(sql), Meaning::Postgresql)))
}

#[pg_extern(sql = false)]
fn translate_with_meaning(sql: &[u8], meaning: &[u8]) -> Vec<u8> {
    text::encode(&call(|| dialect::translate(&text::decode(sql), parse_meaning(&text::decode(meaning))?)))
}

fn parse_meaning(typed: &str) -> Result<Meaning> {
    match typed.trim().to_lowercase().as_str() {
        "postgresql" | "postgres" => Ok(Meaning::Postgresql),
        "snowflake" => Ok(Meaning::Snowflake),
        _ => {
            Err(Error::InvalidOption { option: "meaning", value: typed.into(), valid: "postgresql, snowflake".into() })
        }
    }
}
