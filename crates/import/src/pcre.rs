//! Respells PCRE's regular expressions for the `regex` crate.

use crate::pattern::escape;

/// A text matches if it matches `source`, and not `except`.
#[derive(Debug, PartialEq)]
pub struct Respelled {
    pub source: String,
    pub except: Option<String>,
}

/// The error names what the expression has that ours cannot.
pub fn respell(pcre: &str, ignores_case: bool) -> Result<Respelled, &'static str> {
    let mut tokens = tokenize(pcre)?;
    let flags = if ignores_case { "(?i)" } else { "" };
    let mut except = None;
    if let Some(start) = tokens.iter().position(|token| token == "(?!") {
        let (before, inside, after) = split_lookahead(&tokens, start).ok_or(LOOKAHEAD)?;
        let (head, tail) = (before.concat(), after.concat());
        let words: Option<Vec<_>> = inside.split(|it| it == "|").map(literal).collect();
        let is_anchored =
            before.first().is_some_and(|it| it == "^") && literal(&before[1..]).is_some();
        let source = match words {
            // It can look ahead at one place only.
            _ if is_anchored => {
                except = Some(format!("{flags}{head}(?:{})", inside.concat()));
                head + &tail
            }
            Some(words) if ["", ".*", ".*$", ".+", ".+$"].contains(&tail.as_str()) => {
                let words: Vec<_> = words.iter().map(String::as_str).collect();
                head + &none_of(&words, !tail.starts_with(".+")).ok_or(LOOKAHEAD)?
            }
            _ => return Err(LOOKAHEAD),
        };
        tokens = vec![source];
    }
    let source = format!("{flags}{}", tokens.concat());
    Ok(Respelled { source, except })
}

/// PCRE's `$` also matches before a line feed at the end.
pub fn with_final_line_feed(source: &str) -> String {
    map_tokens(source, |token| (token == "$").then(|| r"\n?$".into()))
}

/// `$host` has no port and no final dot, and is in lower case.
pub fn for_host_header(source: &str) -> String {
    let end = |token: &str| match token {
        "$" => Some(r"\.?(?::\d*)?$".into()),
        "." => Some("[^:]".into()),
        _ => None,
    };
    format!("(?i){}", map_tokens(source.trim_start_matches("(?i)"), end))
}

/// Gives group N the name `{stem}N`, unless it has one.
pub fn with_named_groups(source: &str, stem: &str) -> String {
    let mut number = 0;
    map_tokens(source, |token| {
        number += usize::from(token == "(" || token.ends_with('<') && token.starts_with('('));
        (token == "(").then(|| format!("(?<{stem}{number}>"))
    })
}

const LOOKAHEAD: &str = "a look-ahead that is not simple";

fn map_tokens(source: &str, mut map: impl FnMut(&str) -> Option<String>) -> String {
    let tokens = tokenize(source).unwrap_or_else(|_| vec![source.into()]);
    (tokens.into_iter())
        .map(|token| map(&token).unwrap_or(token))
        .collect()
}

/// An escape, a class and the opening of a group are one token each.
fn tokenize(pcre: &str) -> Result<Vec<String>, &'static str> {
    let (mut tokens, mut rest) = (Vec::<String>::new(), pcre);
    while let Some(first) = rest.chars().next() {
        let openings = ["(?!", "(?P<", "(?<", "(?"];
        let opening = openings.into_iter().find(|it| rest.starts_with(it));
        rest = &rest[opening.map_or(first.len_utf8(), str::len)..];
        let repeats = || {
            tokens
                .last()
                .is_some_and(|it| ["*", "+", "?", "}"].contains(&it.as_str()))
        };
        let token = match (opening, first) {
            (Some("(?"), _) if rest.starts_with(['R', 'u', 'x']) => {
                return Err("a flag or a recursion");
            }
            (Some(opening), _) => opening.into(),
            (None, '+') if repeats() => return Err("a possessive repetition"),
            (None, '\\') => escaped(&mut rest)?,
            (None, '[') => class(&mut rest)?,
            (None, other) => other.into(),
        };
        tokens.push(token);
    }
    Ok(tokens)
}

/// `rest` comes after the backslash.
fn escaped(rest: &mut &str) -> Result<String, &'static str> {
    let next = take(rest).ok_or("a backslash at its end")?;
    Ok(match next {
        'v' | 'u' | 'U' => return Err("an escape that means something else here"),
        'Z' => "$".into(),
        // `\<` and `\>` would be the edges of a word.
        '/' | '<' | '>' => next.into(),
        _ => format!("\\{next}"),
    })
}

/// `rest` comes after the bracket. Classes do not nest in PCRE, and have no operators.
fn class(rest: &mut &str) -> Result<String, &'static str> {
    let mut class = String::from("[");
    loop {
        let is_first = class == "[" || class == "[^";
        let ends_with_set = ["\\w", "\\d", "\\s", "-"]
            .iter()
            .any(|it| class.ends_with(it));
        match take(rest).ok_or("a class that is never closed")? {
            ']' if !is_first => return Ok(class + "]"),
            '\\' => class += &escaped(rest)?,
            '[' if rest.starts_with(':') && rest.contains(":]") => {
                let (name, after) = rest.split_once(":]").unwrap_or_default();
                class.extend(["[", name, ":]"]);
                *rest = after;
            }
            '-' if ends_with_set => class += "\\-",
            special @ ('[' | ']' | '&' | '~') => class.extend(['\\', special]),
            other => class.push(other),
        }
    }
}

fn take(rest: &mut &str) -> Option<char> {
    let first = rest.chars().next()?;
    *rest = &rest[first.len_utf8()..];
    Some(first)
}

type Tokens<'a> = &'a [String];

/// What is before, in and after the look-ahead at `start`, if every match has to pass it.
fn split_lookahead(
    tokens: Tokens<'_>,
    start: usize,
) -> Option<(Tokens<'_>, Tokens<'_>, Tokens<'_>)> {
    let (mut depth, mut end) = (0_usize, None);
    for (position, token) in tokens.iter().enumerate() {
        if (position == start && depth > 0) || (token == "|" && depth == 0) {
            return None;
        } else if token.starts_with('(') {
            depth += 1;
        } else if token == ")" {
            depth = depth.checked_sub(1)?;
            end = end.or((depth == 0 && position > start).then_some(position));
        }
    }
    let (inside, after) = (&tokens[start + 1..end?], &tokens[end? + 1..]);
    // The groups that follow would get other numbers, and a repeated look-ahead is optional.
    let has_group = |tokens: Tokens<'_>| tokens.iter().any(|it| it == "(");
    let is_repeated = after.first().is_some_and(|it| "*?{+".contains(it.as_str()));
    (!(is_repeated || has_group(inside) && has_group(after))).then_some((
        &tokens[..start],
        inside,
        after,
    ))
}

/// The text that `tokens` stand for, if it is one text of ASCII.
fn literal(tokens: Tokens<'_>) -> Option<String> {
    let character = |token: &String| match token.as_bytes() {
        [b'\\', byte] if byte.is_ascii_punctuation() => Some(char::from(*byte)),
        [byte] if escape(token) == *token => Some(char::from(*byte)),
        _ => None,
    };
    tokens.iter().map(character).collect()
}

/// Matches at the start of a text that starts with none of the `words`.
fn none_of(words: &[&str], may_end: bool) -> Option<String> {
    if words.iter().any(|word| word.is_empty() || word.len() > 40) {
        return None;
    }
    let mut firsts: Vec<_> = words.iter().map(|word| word[..1].to_owned()).collect();
    firsts.sort();
    firsts.dedup();
    let in_class = firsts.iter().map(|first| regex_syntax::escape(first));
    let mut branches = vec![format!("[^{}]", in_class.collect::<String>())];
    branches.extend(may_end.then(|| r"\z".into()));
    for first in &firsts {
        let rests: Vec<_> = words
            .iter()
            .filter_map(|word| word.strip_prefix(first))
            .collect();
        branches.extend(none_of(&rests, true).map(|rest| escape(first) + &rest));
    }
    Some(format!("(?:{})", branches.join("|")))
}
