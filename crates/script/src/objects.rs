//! The `request` and the `response` that a script is given.
//!
//! An interpreter has one of each, and they hold nothing: each read or write goes to the
//! [`Current`] messages. So no table is built for a request, and none outlives it.

pub mod headers;
pub mod reply;
pub mod request;

use crate::Script;
use crate::error::current_line;
use crate::fetch::{self, Fetch};
use crate::memory::Charge;
use crate::sandbox::{Sandbox, load_built_in};
use manyshake_http::{Method, Request, Response};
use mlua::{BString, Error, FromLuaMulti, Function, IntoLuaMulti, Lua, Result, Table, Value};
use std::cell::RefCell;
use std::net::{IpAddr, Ipv4Addr};
use std::rc::Rc;
use std::sync::Arc;

/// What belongs to one request, besides its head.
pub struct RequestState {
    client: IpAddr,
    /// The backend that the script has picked.
    pub backend: Option<Box<BackendChoice>>,
    /// There if the script has changed the path or the query.
    pub earlier_target: Option<String>,
    pub(crate) context: Option<Table>,
    pub(crate) charge: Charge,
    /// Of the headers that the script has set.
    written_bytes: usize,
    pub(crate) fetches: usize,
}

impl RequestState {
    /// For a request from `client`.
    pub fn new(client: IpAddr) -> Self {
        Self {
            client,
            backend: None,
            earlier_target: None,
            context: None,
            charge: Charge::default(),
            written_bytes: 0,
            fetches: 0,
        }
    }
}

/// What `request.backend` was set to.
pub struct BackendChoice {
    /// It has yet to be looked up.
    pub name: BackendName,
    /// The script's.
    pub line: usize,
}

/// One of a route's backends.
pub enum BackendName {
    /// From 1.
    Position(i64),
    /// As in `to`.
    Url(String),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Load,
    Request,
    Response,
}

/// The messages of the call that is running. Between calls they are empty.
pub struct Current {
    pub script: Arc<Script>,
    pub phase: Phase,
    pub request: Request,
    pub response: Response,
    pub state: RequestState,
    /// What a call that suspends itself waits for.
    pub fetch: Option<Box<Fetch>>,
}

impl Current {
    fn require(&self, phase: Phase, what: &str) -> Result<()> {
        let function = match phase {
            _ if phase == self.phase => return Ok(()),
            Phase::Response => "on_response",
            _ => "on_request",
        };
        Err(Error::runtime(format!("{what} only in `{function}`")))
    }

    pub fn require_request(&self, what: &str) -> Result<()> {
        self.require(Phase::Request, what)
    }

    fn response_field(&mut self, _: &Lua, name: String) -> Result<u16> {
        self.require(Phase::Response, "there is a response")?;
        match &*name {
            "status" => Ok(self.response.status),
            _ => Err(Error::runtime(format!("a response has no `{name}`"))),
        }
    }

    fn set_response_field(&mut self, _: &Lua, (name, value): (String, Value)) -> Result<()> {
        self.require(Phase::Response, "a response can be changed")?;
        if name != "status" {
            return Err(Error::runtime(format!("`response.{name}` cannot be set")));
        } else if self.response.status == 101 {
            return Err(Error::runtime("the status of an upgrade cannot be changed"));
        }
        (self.response.status, self.response.reason) = (reply::status(&value)?, None);
        Ok(())
    }

    fn print(&mut self, lua: &Lua, text: BString) -> Result<()> {
        let (script, line) = (&self.script, current_line(lua).unwrap_or(1));
        (script.host).print(&script.log_line(line, &String::from_utf8_lossy(&text)));
        Ok(())
    }
}

pub struct Objects {
    pub current: Rc<RefCell<Current>>,
    pub request: Table,
    pub response: Table,
    /// Makes a plain table of whatever was given for `headers`.
    pub plain_headers: Function,
}

impl Objects {
    /// Also defines `fetch` and `print`.
    pub fn install(sandbox: &Sandbox, script: Arc<Script>) -> Result<Self> {
        let current = Rc::new(RefCell::new(Current {
            script,
            phase: Phase::Load,
            request: Request::new(Method::GET, String::new(), String::new()),
            response: Response::new(200),
            state: RequestState::new(Ipv4Addr::UNSPECIFIED.into()),
            fetch: None,
        }));
        let (lua, native) = (&sandbox.lua, sandbox.lua.create_table()?);
        let natives = Natives(lua, &native, &current);
        natives.metamethods("request", request::get, request::set)?;
        natives.metamethods(
            "response",
            Current::response_field,
            Current::set_response_field,
        )?;
        natives.metamethods(
            "request_headers",
            headers::of_request,
            headers::set_on_request,
        )?;
        natives.metamethods(
            "response_headers",
            headers::of_response,
            headers::set_on_response,
        )?;
        natives.function("header_lines", headers::lines)?;
        natives.function("prepare_fetch", fetch::prepare)?;
        natives.function("print", Current::print)?;
        let built_in = load_built_in(lua, include_str!("objects/objects.lua"))?;
        let (request, response, plain_headers) = built_in.call((native, &sandbox.suspend))?;
        Ok(Self {
            current,
            request,
            response,
            plain_headers,
        })
    }
}

/// Fills a table with functions that work on the [`Current`] messages. None of them runs any of the
/// script's code, so none is entered twice.
struct Natives<'a>(&'a Lua, &'a Table, &'a Rc<RefCell<Current>>);

impl Natives<'_> {
    fn function<A: FromLuaMulti, R: IntoLuaMulti>(
        &self,
        name: &str,
        run: impl Fn(&mut Current, &Lua, A) -> Result<R> + 'static,
    ) -> Result<()> {
        let current = self.2.clone();
        let run = move |lua: &Lua, arguments| run(&mut current.borrow_mut(), lua, arguments);
        self.1.set(name, self.0.create_function(run)?)
    }

    /// `get_NAME` for `__index`, and `set_NAME` for `__newindex`.
    fn metamethods<R: IntoLuaMulti>(
        &self,
        name: &str,
        get: impl Fn(&mut Current, &Lua, String) -> Result<R> + 'static,
        set: impl Fn(&mut Current, &Lua, (String, Value)) -> Result<()> + 'static,
    ) -> Result<()> {
        let get = move |current: &mut _, lua: &_, (_, key): (Value, _)| get(current, lua, key);
        self.function(&format!("get_{name}"), get)?;
        let set = move |current: &mut _, lua: &_, (_, key, value): (Value, _, _)| {
            set(current, lua, (key, value))
        };
        self.function(&format!("set_{name}"), set)
    }
}
