//! Headers, as a script reads and writes them.

use super::{Current, Phase};
use manyshake_http::Fields;
use mlua::{Error, Lua, Result, Table, Value};

/// Of all that a script sets for one request. They are outside Lua's memory.
const MAX_WRITTEN_BYTES: usize = 256 << 10;

pub fn of_request(current: &mut Current, lua: &Lua, name: String) -> Result<Value> {
    get(lua, &current.request.fields, &name).and_then(|value| match value {
        Value::Nil if name.eq_ignore_ascii_case("host") => lua.pack(&*current.request.host),
        Value::Nil if name.eq_ignore_ascii_case("content-length") => match current.request.length {
            manyshake_http::Length::Known(len) => lua.pack(len.to_string()),
            _ => Ok(Value::Nil),
        },
        Value::Nil if name.eq_ignore_ascii_case("upgrade") => {
            let protocols = current.request.upgrade.as_ref();
            lua.pack(protocols.map(|it| lua.create_string(it)).transpose()?)
        }
        value => Ok(value),
    })
}

pub fn of_response(current: &mut Current, lua: &Lua, name: String) -> Result<Value> {
    current.require(Phase::Response, "there is a response")?;
    match name.eq_ignore_ascii_case("content-length") {
        true => lua.pack(current.response.length.map(|len| len.to_string())),
        false => get(lua, &current.response.fields, &name),
    }
}

pub fn set_on_request(
    current: &mut Current,
    lua: &Lua,
    (name, value): (String, Value),
) -> Result<()> {
    current.require_request("a request can be changed")?;
    let (host, fields) = (&current.script.host, &mut current.request.fields);
    check_name(&name)?;
    if host.is_protected(&name) {
        return Err(Error::runtime(format!(
            "a script cannot change `{name}`, which backends take for the server's own word"
        )));
    }
    // Or the client's `x_user` would stand beside the script's `x-user`.
    fields.remove_where(|other| host.reads_as(other, &name));
    add(lua, fields, &name, value, &mut current.state.written_bytes)
}

pub fn set_on_response(
    current: &mut Current,
    lua: &Lua,
    (name, value): (String, Value),
) -> Result<()> {
    current.require(Phase::Response, "a response can be changed")?;
    check_name(&name)?;
    let fields = &mut current.response.fields;
    fields.remove(&name);
    add(lua, fields, &name, value, &mut current.state.written_bytes)
}

/// Each name and each value in turn, for `pairs`.
pub fn lines(current: &mut Current, lua: &Lua, is_response: bool) -> Result<Table> {
    let fields = match is_response {
        true => &current.response.fields,
        false => &current.request.fields,
    };
    let lines = lua.create_table()?;
    for (name, value) in fields.iter() {
        lines.raw_push(lua.create_string(name.to_ascii_lowercase())?)?;
        lines.raw_push(lua.create_string(value)?)?;
    }
    Ok(lines)
}

/// A plain table of `fields`.
pub fn to_table(lua: &Lua, fields: &Fields) -> Result<Table> {
    let table = lua.create_table()?;
    for (name, _) in fields.iter() {
        let name = String::from_utf8_lossy(name).to_ascii_lowercase();
        if table.raw_get::<Value>(&*name)?.is_nil() {
            table.raw_set(&*name, get(lua, fields, &name)?)?;
        }
    }
    Ok(table)
}

/// The fields of a plain table. A `Host` among them goes to `host`, if there is one.
pub fn from_table(
    lua: &Lua,
    table: Option<Table>,
    mut host: Option<&mut String>,
) -> Result<Fields> {
    let (mut fields, mut written_bytes) = (Fields::default(), 0);
    for pair in table.iter().flat_map(Table::pairs) {
        let (name, value): (String, Value) = pair?;
        if let Some(host) = host.take_if(|_| name.eq_ignore_ascii_case("host")) {
            *host = lua.unpack(value)?;
            continue;
        }
        check_name(&name)?;
        add(lua, &mut fields, &name, value, &mut written_bytes)?;
    }
    Ok(fields)
}

fn get(lua: &Lua, fields: &Fields, name: &str) -> Result<Value> {
    let mut values = fields.values(name);
    let text = match (values.next(), values.next()) {
        (None, _) => return Ok(Value::Nil),
        (Some(only), None) => lua.create_string(only)?,
        // Their values have commas of their own (RFC 9110, section 5.3).
        _ if name.eq_ignore_ascii_case("set-cookie") => {
            let cookies = fields.values(name).map(|it| lua.create_string(it));
            return lua.pack(cookies.collect::<Result<Vec<_>>>()?);
        }
        _ => {
            let separator = if name.eq_ignore_ascii_case("cookie") {
                "; "
            } else {
                ", "
            };
            lua.create_string(fields.joined(name, separator).unwrap_or_default())?
        }
    };
    Ok(Value::String(text))
}

fn check_name(name: &str) -> Result<()> {
    if !Fields::is_name(name) {
        Err(Error::runtime(format!("{name:.100?} is no header's name")))
    } else if !Fields::is_end_to_end(name) {
        Err(Error::runtime(format!(
            "a script cannot change `{name}`, since HTTP itself depends on it"
        )))
    } else {
        Ok(())
    }
}

/// `value` is a string, a number, a list of those, or nil.
fn add(
    lua: &Lua,
    fields: &mut Fields,
    name: &str,
    value: Value,
    written: &mut usize,
) -> Result<()> {
    let mut add_one = |value: Value| {
        let kind = value.type_name();
        let Some(text) = lua.coerce_string(value)? else {
            return Err(Error::runtime(format!(
                "the header `{name}` takes a string, not {kind}"
            )));
        };
        let text = text.as_bytes();
        *written += name.len() + text.len() + ": \r\n".len();
        if *written > MAX_WRITTEN_BYTES {
            return Err(Error::runtime(
                "a script can set at most 256 KiB of headers",
            ));
        } else if text
            .iter()
            .any(|&byte| byte.is_ascii_control() && byte != b'\t')
        {
            return Err(Error::runtime(format!(
                "the header `{name}` cannot have a line break or another control character"
            )));
        }
        fields.push(name, text.trim_ascii());
        Ok(())
    };
    match value {
        Value::Nil => Ok(()),
        Value::Table(list) => list.sequence_values().try_for_each(|value| add_one(value?)),
        one => add_one(one),
    }
}
