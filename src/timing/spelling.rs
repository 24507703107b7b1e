//! The spellings of intervals and time zones that PostgreSQL reads as people mean them.
//!
//! PostgreSQL finds a meaning in almost any text. `*/5 * * * *` is five seconds to it, `1h30` an hour and thirty
//! seconds, and `UTC+2` a zone west of Greenwich.

/// Whether every number has its unit, as in `1h 30min`, `1 day 02:00:00` and `PT5M`. PostgreSQL checks the units.
pub fn is_plain_interval(text: &str) -> bool {
    let text = text.trim();
    // A text that begins with P is in the form of ISO 8601.
    if text.starts_with('P') {
        return text.ends_with(char::is_alphabetic) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '.');
    }
    let mut rest = text.trim_start_matches(['@', '+']).trim_start();
    while !rest.is_empty() {
        let (number, after_number) = split_while(rest, |c| c.is_ascii_digit() || c == '.' || c == ':');
        let (unit, after_unit) = split_while(after_number.trim_start(), |c| c.is_ascii_alphabetic());
        let is_clear = match number.matches(':').count() {
            0 => !number.is_empty() && !unit.is_empty(),
            2 => unit.is_empty(),
            // `1:30` could be hours and minutes, or minutes and seconds.
            _ => false,
        };
        if !is_clear {
            return false;
        }
        rest = after_unit.strip_prefix(',').unwrap_or(after_unit).trim_start();
    }
    true
}

fn split_while(text: &str, belongs: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()))
}

/// How many seconds a zone such as `UTC+2`, `GMT-3`, `+05:30` or `+0530` is ahead of UTC.
pub fn utc_offset(zone: &str) -> Option<i64> {
    let zone = zone.to_ascii_uppercase();
    let signed = zone.strip_prefix("UTC").or(zone.strip_prefix("GMT")).unwrap_or(&zone);
    let (sign, clock) = match signed.split_at_checked(1)? {
        ("+", clock) => (1, clock),
        ("-", clock) => (-1, clock),
        _ => return None,
    };
    let (hours, minutes) = match clock.split_once(':') {
        Some(parts) => parts,
        None if clock.len() == 4 => clock.split_at_checked(2)?,
        None => (clock, "00"),
    };
    let is_digits = hours.chars().chain(minutes.chars()).all(|c| c.is_ascii_digit());
    if !is_digits || hours.len() > 2 || minutes.len() != 2 {
        return None;
    }
    let hours: i64 = hours.parse().ok()?;
    let minutes: i64 = minutes.parse().ok()?;
    (hours <= 15 && minutes < 60).then_some(sign * (hours * 3600 + minutes * 60))
}

/// Whether PostgreSQL looks the zone up by name. Any other text with a digit is a POSIX rule to PostgreSQL, and the
/// offset in such a rule counts westward.
pub fn is_zone_name(zone: &str) -> bool {
    const WITH_DIGITS: [&str; 5] = ["GMT0", "EST5EDT", "CST6CDT", "MST7MDT", "PST8PDT"];
    let zone = zone.to_ascii_uppercase();
    !zone.contains(|c: char| c.is_ascii_digit()) || zone.starts_with("ETC/GMT") || WITH_DIGITS.contains(&zone.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_is_plain_if_each_number_has_its_unit() {
        for text in
            ["5m", " 1.5 Hours ", "1h30m", "1 hour, 30 minutes", "@ 2 days", "1 day, 2:00:00", "0:05:00", "PT5M"]
        {
            assert!(is_plain_interval(text), "{text}");
        }
        for text in ["*/5 * * * *", "5", "1:30", "1h30", "1,5 hours", "5-10 minutes", "1-2", "1 day -1 hour", "1:2:3 h"]
        {
            assert!(!is_plain_interval(text), "{text}");
        }
    }

    #[test]
    fn an_offset_counts_eastward() {
        let offsets = ["UTC+2", "gmt-3", "+02", "+05:30", "-0330"].map(utc_offset);
        assert_eq!(offsets, [7200, -10_800, 7200, 19_800, -12_600].map(Some));
        assert_eq!(["UTC", "UTC2", "CET+1", "UTC+24", "UTC+-2", "+5:3", "2"].map(utc_offset), [None; 7]);
    }
}
