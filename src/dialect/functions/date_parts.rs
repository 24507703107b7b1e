//! The spellings of Snowflake's date and time parts.

/// Each part's full name, and its other spellings.
const PARTS: &[&str] = &[
    "year y yy yyy yyyy yr years yrs",
    "quarter q qtr qtrs quarters",
    "month mm mon mons months",
    "week w wk weeks weekofyear woy wy",
    "day d dd days dayofmonth",
    "hour h hh hr hours hrs",
    "minute m mi min minutes mins",
    "second s sec seconds secs",
    "millisecond ms msec milliseconds",
    "microsecond us usec microseconds",
];

pub fn full_name(spelling: &str) -> Option<&'static str> {
    let has_spelling = |part: &&&str| part.split(' ').any(|known| known.eq_ignore_ascii_case(spelling));
    PARTS.iter().find(has_spelling)?.split(' ').next()
}
