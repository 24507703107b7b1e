//! Surrogate keys, as `dbt_utils.generate_surrogate_key` makes them.

use md5::{Digest, Md5};

const NULL: &[u8] = b"_dbt_utils_surrogate_key_null_";

/// Each part is a value cast to text.
pub fn surrogate_key(parts: &[Option<Vec<u8>>]) -> String {
    let parts: Vec<&[u8]> = parts.iter().map(|part| part.as_deref().unwrap_or(NULL)).collect();
    format!("{:x}", Md5::digest(parts.join(&b'-')))
}
