//! The table with which a script answers by itself.

use super::headers;
use bytes::Bytes;
use manyshake_http::Response;
use mlua::{BString, Error, Function, Lua, Result, Table, Value};

/// `plain_headers` makes a plain table of its `headers`.
pub fn read(lua: &Lua, table: &Table, plain_headers: &Function) -> Result<(Response, Bytes)> {
    check_keys(table, &["status", "headers", "body"])?;
    let mut response = Response::new(match table.raw_get("status")? {
        Value::Nil => 200,
        value => status(&value)?,
    });
    let headers = plain_headers.call(table.raw_get::<Value>("headers")?)?;
    response.fields = headers::from_table(lua, headers, None)?;
    let body = body(table)?;
    if !response.has_body(false) {
        return Ok((response, Bytes::new()));
    }
    if !body.is_empty() && response.fields.get("content-type").is_none() {
        (response.fields).push("Content-Type", "text/plain; charset=utf-8");
    }
    response.length = Some(body.len() as u64);
    Ok((response, body))
}

pub fn status(value: &Value) -> Result<u16> {
    match value.as_integer() {
        Some(status @ 200..=599) => Ok(status as u16),
        _ => Err(Error::runtime("a status is a whole number from 200 to 599")),
    }
}

pub fn body(table: &Table) -> Result<Bytes> {
    let body: Option<BString> = table.raw_get("body")?;
    Ok(Vec::from(body.unwrap_or_default()).into())
}

/// A misspelt `status` must not become a 200.
pub fn check_keys(table: &Table, known: &[&str]) -> Result<()> {
    table.for_each(|key: String, _: Value| match known.contains(&&*key) {
        true => Ok(()),
        false => Err(Error::runtime(format!(
            "unknown key `{key}` (valid: {})",
            known.join(", ")
        ))),
    })
}
