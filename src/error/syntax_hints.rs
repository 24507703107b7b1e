//! Hints for the slips that pasted SQL and Snowflake's habits bring, about which PostgreSQL knows nothing.

use super::kinds::Report;

const FUNCTIONS: [(&[&str], &str); 5] = [
    (&["system$stream_has_data", "stream_has_data"], "Write freshet.stream_has_data('name')."),
    (&["iff"], "Write CASE WHEN condition THEN a ELSE b END."),
    (&["nvl", "ifnull", "zeroifnull"], "Write coalesce(a, b)."),
    (&["listagg"], "Write string_agg(value, separator ORDER BY ...)."),
    (&["dateadd", "datediff"], "Use + and -, as in now() - interval '3 days'."),
];

pub fn hint(report: &Report) -> Option<&'static str> {
    match report.sqlstate.as_str() {
        "42883" => {
            let is_named = |name: &&str| report.message.contains(&format!(" {name}("));
            FUNCTIONS.iter().find(|(names, _)| names.iter().any(is_named)).map(|(_, hint)| *hint)
        }
        "42601" | "42703" | "42P01" => {
            let (text, position) = report.position.as_ref()?;
            let offset = text.char_indices().nth(position.checked_sub(1)?).map_or(text.len(), |(offset, _)| offset);
            let (before, rest) = text.split_at(offset);
            let grammar = || (report.sqlstate == "42601").then(|| grammar(before, rest))?;
            characters(rest).or_else(grammar)
        }
        _ => None,
    }
}

/// PostgreSQL takes any character outside ASCII for part of a name.
fn characters(rest: &str) -> Option<&'static str> {
    rest.split_ascii_whitespace().next()?.chars().find_map(|c| match c {
        '‘' | '’' | '“' | '”' => Some("Replace the curly quotes with straight ones."),
        _ if c.is_whitespace() || c == '\u{200b}' => {
            Some("Replace the non-breaking or invisible spaces with plain ones.")
        }
        _ => None,
    })
}

/// For a syntax error between the two texts.
fn grammar(before: &str, rest: &str) -> Option<&'static str> {
    let (before, rest) = (before.trim_start_matches('\u{feff}').to_lowercase(), rest.to_lowercase());
    let words: Vec<&str> = before.split_whitespace().collect();
    let word = rest.split(|c: char| !c.is_alphanumeric() && c != '_').next()?;
    Some(match (&words[..], word) {
        _ if rest.starts_with("{{") || rest.starts_with("{%") => "Give the SQL that dbt compiles, without Jinja.",
        ([.., star], "exclude") if star.ends_with('*') => "Write * EXCEPT (a, b).",
        ([.., star, "except"], _) if star.ends_with('*') => "Write * EXCEPT (a, b), with the parentheses.",
        ([.., "group", "by", "all"], _) => "List the columns to group by, as in GROUP BY 1, 2.",
        ([.., last], "from") if last.ends_with(',') => "Remove the comma before FROM.",
        ([.., last], "") if last.contains("current_") && last.ends_with('(') => "Leave out the empty parentheses.",
        ([.., "where"], "when" | "where" | "select") => "Give the condition alone, without that word.",
        (["begin"], _) => "Leave out BEGIN and END, or put the block in a DO statement.",
        (["create" | "alter", ..], "dynamic" | "stream" | "task") => {
            "These are functions here, such as freshet.create_dynamic_table(). \\df freshet.* lists them."
        }
        ([], _) => "Give a whole statement, such as SELECT * FROM orders.",
        _ => return None,
    })
}
