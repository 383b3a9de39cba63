//! `string.find`, `match`, `gmatch` and `gsub`, under the time limit. With Lua's own, a pattern
//! such as `(.-)a(.-)b(.-)c` on a long header holds a worker for hours, and no hook fires.

mod matcher;
mod oracle;

pub use oracle::PatternOracle;

use crate::sandbox::load_built_in;
use crate::timer::Timer;
use matcher::{Capture, Matcher};
use mlua::{Lua, LuaString, MultiValue, Result, Table, Value};
use std::ops::Range;
use std::rc::Rc;

/// A pattern with none of these stands for itself.
const SPECIAL: &[u8] = b"^$*+?.([%-";

/// Replaces those of the `string` library.
pub fn install(lua: &Lua, timer: &Rc<Timer>) -> Result<()> {
    let function = |kind: fn(Value) -> Kind| {
        let timer = timer.clone();
        lua.create_function(move |lua, (text, pattern, start, extra): Arguments| {
            let (text, pattern) = (text.as_bytes(), pattern.as_bytes());
            let start = offset(start.unwrap_or(1), text.len());
            let found = search(lua, &timer, (&text, &pattern), start, kind(extra))?;
            Ok(found.unwrap_or_else(|| [Value::Nil].into_iter().collect()))
        })
    };
    let string: Table = lua.globals().get("string")?;
    let find = function(|plain| Kind::Find {
        is_plain: !matches!(plain, Value::Nil | Value::Boolean(false)),
    })?;
    string.set("find", find)?;
    string.set("match", function(|_| Kind::Match)?)?;
    let next = function(|end| Kind::Next {
        last_end: end.as_usize(),
    })?;
    load_built_in(lua, include_str!("pattern/repeat.lua"))?.call(next)
}

type Arguments = (LuaString, LuaString, Option<i64>, Value);

#[derive(Clone, Copy)]
enum Kind {
    /// Gives the match's two positions, and its captures.
    Find { is_plain: bool },
    /// Gives the captures, or else the match.
    Match,
    /// Gives the positions, and then as [`Self::Match`]. The match does not end where the last did.
    Next { last_end: Option<usize> },
}

fn search(
    lua: &Lua,
    timer: &Timer,
    (text, pattern): (&[u8], &[u8]),
    start: usize,
    kind: Kind,
) -> Result<Option<MultiValue>> {
    let Some(rest) = text.get(start..) else {
        return Ok(None);
    };
    let positions = |found: &Range<usize>| [found.start + 1, found.end].map(integer);
    if let Kind::Find { is_plain } = kind
        && (is_plain || !pattern.iter().any(|byte| SPECIAL.contains(byte)))
    {
        let found = memchr::memmem::find(rest, pattern).map(|at| start + at);
        return Ok(found.map(|at| positions(&(at..at + pattern.len())).into_iter().collect()));
    }
    let spend = |steps| timer.count_pattern_steps(lua, steps);
    let mut matcher = Matcher::new(text, pattern, &spend);
    let last_end = match kind {
        Kind::Next { last_end } => last_end,
        _ => None,
    };
    let Some(found) = matcher.search(start, last_end)? else {
        return Ok(None);
    };
    let mut values = MultiValue::new();
    if !matches!(kind, Kind::Match) {
        values.extend(positions(&found));
    }
    let is_whole = matcher.captures.is_empty() && !matches!(kind, Kind::Find { .. });
    let whole = is_whole.then_some(Capture::Closed(found));
    for capture in matcher.captures.into_iter().chain(whole) {
        values.push_back(match capture {
            Capture::Closed(range) => Value::String(lua.create_string(&text[range])?),
            Capture::Position(at) => integer(at + 1),
            Capture::Open(_) => return Err(mlua::Error::runtime("unfinished capture")),
        });
    }
    Ok(Some(values))
}

/// Lua counts from 1, or from the end.
fn offset(position: i64, len: usize) -> usize {
    let distance = position.unsigned_abs() as usize;
    match position {
        0.. => distance.saturating_sub(1),
        _ => len.saturating_sub(distance),
    }
}

fn integer(number: usize) -> Value {
    Value::Integer(number as i64)
}
