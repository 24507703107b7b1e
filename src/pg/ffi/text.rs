//! Text between the server's encoding and Rust's.
//!
//! Not all text has a form in UTF-8: a `SQL_ASCII` database takes any bytes, and other encodings have unassigned
//! codes. Each such byte becomes a *stand-in*, a character for private use, and is that byte again on its way back.
//! For example, `caf` and the byte 0xE9 in a `SQL_ASCII` database are `caf` and U+10FFE9 in Rust.

use crate::sql::Sql;
use pgrx::pg_sys;
use std::ffi::{CStr, c_char};

const UTF8: i32 = pg_sys::pg_enc::PG_UTF8 as i32;

/// The stand-in for a byte is this code plus the byte.
const FIRST_STAND_IN: u32 = 0x10_FF00;

/// No conversion turns one byte into more bytes than this.
const MOST_GROWTH: usize = 4;

fn server_encoding() -> i32 {
    // SAFETY: reads the backend's state only.
    unsafe { pg_sys::GetDatabaseEncoding() }
}

fn stand_in(byte: u8) -> char {
    char::from_u32(FIRST_STAND_IN + u32::from(byte)).unwrap_or(char::REPLACEMENT_CHARACTER)
}

fn byte_behind(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(FIRST_STAND_IN)?).ok()
}

/// Reads text that is in the server's encoding.
pub fn decode(bytes: &[u8]) -> String {
    if bytes.is_ascii() || server_encoding() == UTF8 {
        return String::from_utf8_lossy(bytes).into_owned();
    }
    if server_encoding() == pg_sys::pg_enc::PG_SQL_ASCII as i32 {
        return decode_sql_ascii(bytes);
    }
    let mut text = String::new();
    let mut rest = bytes;
    while !rest.is_empty() {
        let mut length = convert_start(rest, &mut text);
        if length == 0 {
            length = replace_first_character(rest, &mut text);
        }
        rest = &rest[length..];
    }
    text
}

/// Appends stand-ins for the first character, and gives the number of bytes that it took. There must be a character.
fn replace_first_character(bytes: &[u8], text: &mut String) -> usize {
    // SAFETY: the length of a character is told by its first byte.
    let width = unsafe { pg_sys::pg_encoding_mblen(server_encoding(), bytes.as_ptr().cast()) };
    let character = &bytes[..bytes.len().min(width as usize)];
    for &byte in character {
        text.push(if byte.is_ascii() { byte.into() } else { stand_in(byte) });
    }
    character.len()
}

/// Reads bytes of no known encoding as UTF-8 where they can be. A character that looks like a stand-in is replaced by
/// the stand-ins for its own bytes, so that it comes back unchanged.
fn decode_sql_ascii(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if byte_behind(character).is_some() {
                text.extend(character.to_string().bytes().map(stand_in));
            } else {
                text.push(character);
            }
        }
        text.extend(chunk.invalid().iter().copied().map(stand_in));
    }
    text
}

/// Appends the characters before the first that UTF-8 lacks, and gives the number of bytes that they took.
fn convert_start(bytes: &[u8], text: &mut String) -> usize {
    const MOST_BYTES: usize = 8192;
    let source = &bytes[..bytes.len().min(MOST_BYTES)];
    let mut converted = vec![0u8; source.len() * MOST_GROWTH + 1];
    // SAFETY: each length is that of its slice, and the source is only read.
    let length = unsafe {
        let conversion = pg_sys::FindDefaultConversionProc(server_encoding(), UTF8);
        if conversion == pg_sys::InvalidOid {
            return 0;
        }
        pg_sys::pg_do_encoding_conversion_buf(
            conversion,
            server_encoding(),
            UTF8,
            source.as_ptr().cast_mut(),
            source.len() as i32,
            converted.as_mut_ptr(),
            converted.len() as i32,
            true,
        )
    };
    text.push_str(&CStr::from_bytes_until_nul(&converted).unwrap_or_default().to_string_lossy());
    length as usize
}

/// Reads a C string that is in the server's encoding.
///
/// # Safety
/// `text` is null or a C string.
pub unsafe fn owned(text: *const c_char) -> Option<String> {
    if text.is_null() {
        return None;
    }
    // SAFETY: promised by the caller.
    Some(decode(unsafe { CStr::from_ptr(text) }.to_bytes()))
}

/// A C string in the server's encoding, which lives as long as the current memory context. Zero bytes are left out.
pub fn palloc(text: &str) -> *mut c_char {
    if text.contains('\0') {
        return palloc(&text.replace('\0', ""));
    }
    if text.is_ascii() || server_encoding() == UTF8 {
        return c_string(text.as_bytes());
    }
    let mut bytes = Vec::new();
    // Each piece is ordinary text, and then at most one stand-in.
    for piece in text.split_inclusive(|character| byte_behind(character).is_some()) {
        let plain = piece.trim_end_matches(|character| byte_behind(character).is_some());
        if plain.is_ascii() {
            bytes.extend(plain.bytes());
        } else {
            // SAFETY: the length is that of the C string, and the result is one too.
            let converted = unsafe {
                CStr::from_ptr(pg_sys::pg_any_to_server(c_string(plain.as_bytes()), plain.len() as i32, UTF8))
            };
            bytes.extend(converted.to_bytes());
        }
        bytes.extend(piece.chars().next_back().and_then(byte_behind));
    }
    c_string(&bytes)
}

fn c_string(bytes: &[u8]) -> *mut c_char {
    // SAFETY: the copy has room for the bytes and their terminator.
    unsafe {
        let copy = pg_sys::palloc(bytes.len() + 1).cast::<c_char>();
        copy.copy_from_nonoverlapping(bytes.as_ptr().cast(), bytes.len());
        copy.add(bytes.len()).write(0);
        copy
    }
}

/// A name that is quoted only if it has to be.
pub fn readable_name(name: &str) -> Sql {
    // SAFETY: the argument and the result are C strings.
    Sql::trusted(unsafe { owned(pg_sys::quote_identifier(palloc(name))) }.unwrap_or_default())
}

/// The text's bytes in the server's encoding.
pub fn encode(text: &str) -> Vec<u8> {
    // SAFETY: the argument is a C string.
    unsafe { CStr::from_ptr(palloc(text)) }.to_bytes().to_vec()
}

/// The offset in the text of an error's position, which counts characters of the server's encoding from 1.
pub fn offset_of_position(text: &str, position: usize) -> usize {
    let encoded = encode(text);
    // SAFETY: the length is that of the bytes.
    let length =
        unsafe { pg_sys::pg_mbcharcliplen(encoded.as_ptr().cast(), encoded.len() as i32, position as i32 - 1) };
    decode(&encoded[..length as usize]).len()
}
