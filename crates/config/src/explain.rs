//! Puts the errors of serde and toml into the operator's words.

mod foreign;

use crate::forms::unknown_name;
use serde::de::DeserializeOwned;

/// The tables between which a setting is easily misplaced.
const TABLES: [&str; 7] = [
    "",
    "[[site]]",
    "[[site]]\n[[site.route]]",
    "[acme]",
    "[timeouts]",
    "[limits]",
    "[log]",
];

/// What serde says that it expected, and what we call that.
const KINDS: [(&str, &str); 8] = [
    ("a nonzero u16", "a number from 1 to 65535"),
    ("a nonzero u32", "a whole number above zero"),
    ("u16", "a status, such as 404"),
    ("u64", "a number"),
    ("a boolean", "a boolean: true or false"),
    ("a string", "a string in quotes"),
    ("path string", "one path in quotes"),
    (
        "a sequence",
        "a list of tables, each under a heading with two brackets, as in [[site]]",
    ),
];

/// `line` is the one that `message` is about. It is never quoted. `T` is the whole file.
pub fn explain<T: DeserializeOwned>(message: &str, line: &str) -> String {
    let message = message.trim_end();
    let mut quoted = message.split('`').skip(1).step_by(2);
    if message.starts_with("unknown field")
        && let Some(name) = quoted.next()
    {
        return unknown_setting::<T>(name, &quoted.collect::<Vec<_>>());
    } else if message.starts_with("invalid ")
        && let Some((found, wanted)) = message.rsplit_once(", expected ")
    {
        return wrong_kind(found, wanted);
    }
    let code = line.split('#').next().unwrap_or_default();
    let is_syntax =
        message.contains("expected `=`") || message.starts_with("unexpected key or value");
    if let Some(advice) = foreign::advice_for_line(code).filter(|_| is_syntax) {
        return format!("{message}; this line is in another server's syntax, and here {advice}");
    }
    let hint = if code.contains(['\u{a0}', '\u{202f}']) {
        "; this line has a no-break space, so type it again"
    } else if code.contains(['“', '”', '‘', '’']) {
        "; this line has curly quotes, so type it again"
    } else if code.trim_start().starts_with("```") {
        "; this line is a Markdown fence, so delete it"
    } else {
        ""
    };
    format!("{message}{hint}")
}

fn unknown_setting<T: DeserializeOwned>(name: &str, valid: &[&str]) -> String {
    let has = |table: &str, name: &str| has::<T>(table, &format!("{name:?}"));
    // In any other table, such as that of `basic_auth`, a name is wrong rather than misplaced.
    let is_in_one = (TABLES.iter()).any(|table| valid.iter().all(|name| has(table, name)));
    match TABLES.iter().find(|table| is_in_one && has(table, name)) {
        Some(&"") => format!("`{name}` belongs at the top of the file, before the first [table]"),
        Some(table) => {
            let heading = table.lines().last().unwrap_or(table);
            format!("`{name}` belongs under {heading}")
        }
        None => match foreign::advice(name) {
            Some(advice) if is_in_one => format!("unknown setting `{name}`; here {advice}"),
            Some(advice) => format!("{}; here {advice}", unknown_name("setting", name, valid)),
            None => unknown_name("setting", name, valid),
        },
    }
}

/// Whether `key`, as TOML has it, is known under the heading `table`.
fn has<T: DeserializeOwned>(table: &str, key: &str) -> bool {
    let probe = toml::from_str::<T>(&format!("{table}\n{key} = 0"));
    !probe.is_err_and(|error| error.message().starts_with("unknown field"))
}

/// `found` is as in "invalid type: map". A string in the wrong place may be a secret, and the status
/// page shows this error.
fn wrong_kind(found: &str, wanted: &str) -> String {
    const STRING: &str = "invalid type: string";
    let found = if found.starts_with(STRING) {
        STRING
    } else {
        found
    };
    let found = (found.replace("type: map", "type: table")).replace("type: sequence", "type: list");
    let wanted = match KINDS.iter().find(|(theirs, _)| *theirs == wanted) {
        Some((_, ours)) => ours,
        None if wanted.starts_with("struct ") => "a table, as in { name = value }",
        None => wanted,
    };
    format!("{found}, expected {wanted}")
}
