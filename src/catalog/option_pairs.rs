//! The stored form of a struct of options: an array of `name=value` strings.
//!
//! | Field | Pairs |
//! |---|---|
//! | `valid_to: "until"` | `valid_to=until` |
//! | `tracked: ["id", "city"]` | `tracked=id`, `tracked=city` |
//! | `fixed_columns: true` | `fixed_columns=true` |
//! | `None`, `false` or an empty list | none |
//!
//! serde converts between the struct and a JSON object, and this file between that object and the pairs.

use crate::error::{Error, Result};
use crate::sql::Sql;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

/// The pairs do not show which names are lists and which are flags, so each such field must be listed here.
const LISTS: [&str; 5] = ["added", "check_cols", "key", "key_column", "tracked"];
const FLAGS: [&str; 2] = ["claims_keys", "fixed_columns"];

pub fn write(options: &impl Serialize) -> Result<Vec<String>> {
    let Value::Object(fields) = serde_json::to_value(options).map_err(invalid)? else { return Ok(Vec::new()) };
    let mut pairs = Vec::new();
    for (name, field) in fields {
        let values = match field {
            Value::Array(values) => values,
            value => vec![value],
        };
        for value in values {
            match value {
                Value::Null | Value::Bool(false) => {}
                Value::String(text) => pairs.push(format!("{name}={text}")),
                value => pairs.push(format!("{name}={value}")),
            }
        }
    }
    Ok(pairs)
}

pub fn read<T: DeserializeOwned>(pairs: &[String]) -> Result<T> {
    let mut fields = Map::new();
    fields.extend(LISTS.map(|name| (name.into(), Value::Array(Vec::new()))));
    fields.extend(FLAGS.map(|name| (name.into(), Value::Bool(false))));
    for (name, text) in pairs.iter().filter_map(|pair| pair.split_once('=')) {
        match fields.entry(name).or_insert(Value::Null) {
            Value::Array(list) => list.push(text.into()),
            Value::Bool(flag) => *flag = text == "true",
            field => *field = text.into(),
        }
    }
    serde_json::from_value(Value::Object(fields)).map_err(invalid)
}

fn invalid(cause: serde_json::Error) -> Error {
    Error::internal(format!("the options of a table are not valid: {cause}"))
}

impl Serialize for Sql {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// The text is trusted, because only freshet writes its catalog.
impl<'de> Deserialize<'de> for Sql {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::trusted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::builder_options::{HardDeletes, Options, SnapshotOptions};

    #[test]
    fn options_are_read_in_any_order_and_written_as_they_were() {
        let pairs = [
            "valid_from=since",
            "valid_to=until",
            "key=(b = 1)",
            "key=\"a\"",
            "strategy=check",
            "hard_deletes=new_record",
            "updated_at=now()",
            "id_column=true",
            "updated_column=",
            "fixed_columns=true",
        ];
        let mut pairs = pairs.map(String::from);
        let options: SnapshotOptions = read(&pairs).unwrap();
        assert_eq!(options.versions.key, [Sql::trusted("(b = 1)".into()), Sql::name("a")]);
        assert_eq!(options.hard_deletes, HardDeletes::NewRecord);
        assert!(options.fixed_columns && options.check_cols.is_empty() && options.full_reason.is_none());

        pairs.sort_by_key(|pair| pair.split('=').next().map(String::from));
        assert_eq!(write(&Options::Snapshot(options)).unwrap(), pairs);
        assert!(write(&Options::None).unwrap().is_empty());
    }
}
