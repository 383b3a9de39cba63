//! The fields of `request`.

use super::{BackendChoice, BackendName, Current};
use crate::error::current_line;
use manyshake_http::path;
use mlua::{Error, Lua, Result, Value};
use std::fmt::Write;

pub fn get(current: &mut Current, lua: &Lua, name: String) -> Result<Value> {
    let (request, state) = (&current.request, &mut current.state);
    match &*name {
        "method" => lua.pack(request.method.as_str()),
        "host" => lua.pack(
            request
                .host_name()
                .trim_end_matches('.')
                .to_ascii_lowercase(),
        ),
        "path" => lua.pack(lua.create_string(path::normalize(request.path().as_bytes()))?),
        "query" => lua.pack(request.target.split_once('?').map_or("", |it| it.1)),
        "url" => lua.pack(&*request.target),
        "client" => lua.pack(state.client.to_string()),
        "backend" => match state.backend.as_ref().map(|choice| &choice.name) {
            Some(BackendName::Position(position)) => lua.pack(*position),
            Some(BackendName::Url(url)) => lua.pack(&**url),
            None => Ok(Value::Nil),
        },
        "context" => match &state.context {
            Some(context) => lua.pack(context),
            None => lua.pack(&*state.context.insert(lua.create_table()?)),
        },
        _ => Err(Error::runtime(format!(
            "a request has no `{name}`, but method, host, path, query, url, client, headers, backend and context"
        ))),
    }
}

pub fn set(current: &mut Current, lua: &Lua, (name, value): (String, Value)) -> Result<()> {
    current.require_request("a request can be changed")?;
    let (request, state) = (&mut current.request, &mut current.state);
    let (old_path, old_query) = request.target.split_at(request.path().len());
    let target = match (&*name, value) {
        ("backend", value) => {
            state.backend = backend(lua, value)?;
            return Ok(());
        }
        // Its escapes stay as they came.
        ("path", Value::String(new)) if new == path::normalize(old_path.as_bytes()) => {
            return Ok(());
        }
        ("path", Value::String(new)) => escape(&new.as_bytes(), b"%?;\\\"<>^`{|}")? + old_query,
        ("query", Value::Nil) => old_path.into(),
        ("query", Value::String(new)) if new == "" => old_path.into(),
        ("query", Value::String(new)) => format!("{old_path}?{}", escape(&new.as_bytes(), b"")?),
        ("url", Value::String(new)) => escape(&new.as_bytes(), b"")?,
        ("path" | "query" | "url", other) => {
            let kind = other.type_name();
            return Err(Error::runtime(format!(
                "`request.{name}` takes a string, not {kind}"
            )));
        }
        _ => {
            return Err(Error::runtime(format!(
                "`request.{name}` cannot be set; keep values of your own in `request.context`"
            )));
        }
    };
    if !target.starts_with('/') {
        return Err(Error::runtime("a path starts with a slash"));
    }
    if target != request.target {
        let earlier = std::mem::replace(&mut request.target, target);
        state.earlier_target.get_or_insert(earlier);
        request.raw_target = None;
    }
    Ok(())
}

fn backend(lua: &Lua, value: Value) -> Result<Option<Box<BackendChoice>>> {
    let name = match value {
        Value::Nil => return Ok(None),
        Value::String(url) => BackendName::Url(url.to_string_lossy()),
        position => BackendName::Position(lua.unpack(position)?),
    };
    let line = current_line(lua).unwrap_or(1);
    Ok(Some(Box::new(BackendChoice { name, line })))
}

/// Percent-encodes what no target may hold, and `also`.
pub fn escape(text: &[u8], also: &[u8]) -> Result<String> {
    const MAX_BYTES: usize = 64 << 10;
    if text.len() > MAX_BYTES {
        return Err(Error::runtime("a URL has at most 64 KiB"));
    }
    let mut escaped = String::with_capacity(text.len());
    for &byte in text {
        if byte.is_ascii_graphic() && byte != b'#' && !also.contains(&byte) {
            escaped.push(byte.into());
        } else {
            let _ = write!(escaped, "%{byte:02X}");
        }
    }
    Ok(escaped)
}
