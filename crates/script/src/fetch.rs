//! `fetch`: a script's own request to one of its backends.

use crate::objects::{Current, headers, reply, request};
use bytes::Bytes;
use manyshake_http::{Length, Method, Request, Response, path};
use mlua::{BString, Error, IntoLuaMulti, Lua, MultiValue, Result, Table, Value};
use std::time::Duration;

/// For one request. Waits do not count against the time limit, so a loop needs another end.
const MAX_FETCHES: usize = 32;
const MAX_BODY_BYTES: usize = 1 << 20;
const DEFAULT_SECONDS: f64 = 10.0;
const MAX_SECONDS: f64 = 3600.0;

/// What a script waits for.
pub struct Fetch {
    /// A position in [`crate::Script::backends`].
    pub backend: usize,
    /// With an empty `host`, unless the script has given one.
    pub request: Request,
    /// That of the request.
    pub body: Bytes,
    /// For the whole answer.
    pub timeout: Duration,
}

/// A whole response, or why there is none.
pub type FetchResult = std::result::Result<(Response, Bytes), String>;

/// The backend, the URL, the options and a plain table of their headers.
type Arguments = (String, BString, Option<Table>, Option<Table>);

pub fn prepare(current: &mut Current, lua: &Lua, arguments: Arguments) -> Result<()> {
    let (name, url, options, headers) = arguments;
    current.require_request("`fetch` works")?;
    current.state.fetches += 1;
    let backend = current.script.backends.iter().position(|it| *it == name);
    let backend =
        backend.ok_or_else(|| invalid(&format!("`{name}` is not in `script.backends`")))?;
    if current.state.fetches > MAX_FETCHES {
        return Err(invalid("a request can make at most 32 calls"));
    } else if !url.starts_with(b"/") {
        return Err(invalid("give a path that starts with a slash"));
    }
    let options = options.map_or_else(|| lua.create_table(), Ok)?;
    reply::check_keys(&options, &["method", "headers", "body", "timeout"])?;
    let method = match options.raw_get::<Option<String>>("method")? {
        Some(name) => name.parse().ok().filter(|it| it != Method::CONNECT),
        None => Some(Method::GET),
    };
    let method = method.ok_or_else(|| invalid("give a method such as \"POST\""))?;
    let mut request = Request::new(method, request::escape(&url, b"")?, String::new());
    // It may have come from a client, and would climb out of the path that the script has written.
    if path::has_dot_segment(request.path().as_bytes()) {
        return Err(invalid("a path cannot have a segment such as `..`"));
    }
    request.fields = headers::from_table(lua, headers, Some(&mut request.host))?;
    request.id = current.request.id;
    if request.host.len() > 300 || !request.host.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(invalid("give a `host` such as \"example.com\""));
    }
    let body = reply::body(&options)?;
    request.length = match body.len() {
        0 => Length::Absent,
        len @ ..=MAX_BODY_BYTES => Length::Known(len as u64),
        _ => return Err(invalid("a body has at most 1 MiB")),
    };
    let seconds = options.raw_get::<Option<f64>>("timeout")?;
    let seconds = seconds.unwrap_or(DEFAULT_SECONDS);
    if !(0.001..=MAX_SECONDS).contains(&seconds) {
        return Err(invalid("give a `timeout` in seconds, from 0.001 to 3600"));
    }
    current.fetch = Some(Box::new(Fetch {
        backend,
        request,
        body,
        timeout: Duration::from_secs_f64(seconds),
    }));
    Ok(())
}

/// What `fetch` returns.
pub struct Fetched(pub FetchResult);

impl IntoLuaMulti for Fetched {
    fn into_lua_multi(self, lua: &Lua) -> Result<MultiValue> {
        let (response, body) = match self.0 {
            Ok(whole) => whole,
            Err(why) => return (Value::Nil, why).into_lua_multi(lua),
        };
        let table = lua.create_table()?;
        table.raw_set("status", response.status)?;
        table.raw_set("headers", headers::to_table(lua, &response.fields)?)?;
        table.raw_set("body", lua.create_string(body)?)?;
        table.into_lua_multi(lua)
    }
}

fn invalid(why: &str) -> Error {
    Error::runtime(format!("fetch: {why}"))
}
