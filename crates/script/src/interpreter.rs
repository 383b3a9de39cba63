//! One worker's Lua state for a script, and the calls into it.

use crate::fetch::{Fetch, FetchResult, Fetched};
use crate::memory::Memory;
use crate::objects::{Objects, Phase, RequestState, reply};
use crate::sandbox::Sandbox;
use crate::{Script, ScriptError};
use bytes::Bytes;
use manyshake_http::{Request, Response};
use mlua::chunk::ChunkMode;
use mlua::{Error, Function, IntoLuaMulti, Thread, Value};
use std::cell::RefCell;
use std::mem::{swap, take};
use std::sync::Arc;
use std::time::Duration;

const MAX_IDLE_THREADS: usize = 64;

/// A script whose top level has run.
pub struct Interpreter {
    script: Arc<Script>,
    on_request: Option<Function>,
    /// What runs that on a coroutine.
    coroutine_body: Option<Function>,
    on_response: Option<Function>,
    objects: Objects,
    /// Coroutines whose calls have ended well. Another is needed only while all wait for a fetch.
    idle: RefCell<Vec<Thread>>,
    memory: Memory,
    sandbox: Sandbox,
}

/// How far `on_request` has got.
pub enum Step {
    /// The request goes on.
    Pass,
    /// The script has answered.
    Reply(Box<(Response, Bytes)>),
    /// It waits for [`Interpreter::resume`].
    Fetch(Box<Fetch>, Suspended),
}

/// A call that waits. To drop it ends the call.
pub struct Suspended {
    thread: Thread,
    spent: Duration,
}

impl Interpreter {
    /// Compiles `script`, and runs its top level.
    pub fn new(script: &Arc<Script>) -> Result<Self, ScriptError> {
        let explain = |error| script.explain(&error, 1);
        let sandbox = Sandbox::new(script.memory_limit).map_err(explain)?;
        let mut this = Self {
            script: script.clone(),
            on_request: None,
            coroutine_body: None,
            on_response: None,
            objects: Objects::install(&sandbox, script.clone()).map_err(explain)?,
            idle: RefCell::default(),
            memory: Memory::new(script.memory_limit, 0),
            sandbox,
        };
        this.load().map_err(|error| this.failure(&error, None))?;
        Ok(this)
    }

    fn load(&mut self) -> mlua::Result<()> {
        let (lua, script) = (&self.sandbox.lua, &self.script);
        lua.set_memory_limit(script.memory_limit)?;
        self.sandbox.timer.limit.set(script.time_limit);
        self.sandbox.timer.start(Duration::ZERO);
        let chunk = lua.load(&**script.source).set_mode(ChunkMode::Text);
        chunk.set_name(format!("={}", script.chunk_name())).exec()?;
        let function = |name| match lua.globals().raw_get(name)? {
            Value::Function(function) => Ok(Some(function)),
            Value::Nil => Ok(None),
            _ => Err(Error::runtime(format!("`{name}` is not a function"))),
        };
        (self.on_request, self.on_response) = (function("on_request")?, function("on_response")?);
        if self.on_request.is_none() && self.on_response.is_none() {
            let hint = "define `function on_request(request)` or `function on_response(response, request)`, without `local`";
            return Err(Error::runtime(hint));
        }
        lua.set_memory_limit(0)?;
        if let Some(function) = &self.on_request {
            self.coroutine_body = Some(self.sandbox.for_coroutine.call(function)?);
        }
        self.memory = Memory::new(script.memory_limit, lua.used_memory());
        Ok(())
    }

    /// Whether the script has an `on_response`.
    pub fn sees_responses(&self) -> bool {
        self.on_response.is_some()
    }

    /// Whether its globals have passed the memory limit, so that further requests need another.
    pub fn is_full(&self) -> bool {
        self.memory.is_full(&self.sandbox.lua)
    }

    /// Calls `on_request`, if there is one.
    pub fn on_request(
        &self,
        request: &mut Request,
        state: &mut RequestState,
    ) -> Result<Step, ScriptError> {
        let Some(body) = &self.coroutine_body else {
            return Ok(Step::Pass);
        };
        let thread = match self.idle.borrow_mut().pop() {
            Some(thread) => thread.reset(body.clone()).map(|()| thread),
            None => self.sandbox.lua.create_thread(body.clone()),
        };
        let call = Suspended {
            thread: thread.map_err(|error| self.failure(&error, self.on_request.as_ref()))?,
            spent: Duration::ZERO,
        };
        self.step(call, &self.objects.request, request, state)
    }

    /// Goes on with a call, whose `fetch` returns `result`.
    pub fn resume(
        &self,
        call: Suspended,
        result: FetchResult,
        request: &mut Request,
        state: &mut RequestState,
    ) -> Result<Step, ScriptError> {
        self.step(call, Fetched(result), request, state)
    }

    fn step(
        &self,
        Suspended { thread, spent }: Suspended,
        arguments: impl IntoLuaMulti,
        request: &mut Request,
        state: &mut RequestState,
    ) -> Result<Step, ScriptError> {
        self.sandbox.timer.start(spent);
        let step = self.lend(Phase::Request, request, state, || {
            let returned = thread.resume(arguments);
            let fetch = self.objects.current.borrow_mut().fetch.take();
            let returned = returned?;
            if let Some(fetch) = fetch.filter(|_| thread.is_resumable()) {
                let spent = self.sandbox.timer.spent();
                return Ok(Step::Fetch(fetch, Suspended { thread, spent }));
            }
            let mut idle = self.idle.borrow_mut();
            if idle.len() < MAX_IDLE_THREADS {
                idle.push(thread);
            }
            self.verdict(returned)
        });
        step.map_err(|error| self.end_call(&error, self.on_request.as_ref(), state))
    }

    fn verdict(&self, returned: (Value, Value)) -> mlua::Result<Step> {
        match returned {
            (Value::Nil, Value::Nil) => Ok(Step::Pass),
            (Value::Table(table), _) => {
                let reply = reply::read(&self.sandbox.lua, &table, &self.objects.plain_headers)?;
                Ok(Step::Reply(Box::new(reply)))
            }
            // As from `return fetch(…)`, whose failure must not let the request in.
            (Value::Nil, Value::String(why)) => Err(Error::runtime(why.display())),
            _ => Err(Error::runtime(
                "`on_request` returns nothing, or a table such as { status = 403 }",
            )),
        }
    }

    /// Calls `on_response`, if there is one.
    pub fn on_response(
        &self,
        response: &mut Response,
        request: &mut Request,
        state: &mut RequestState,
    ) -> Result<(), ScriptError> {
        let Some(function) = &self.on_response else {
            return Ok(());
        };
        let (objects, had_body) = (&self.objects, response.has_body(false));
        self.sandbox.timer.start(Duration::ZERO);
        swap(&mut objects.current.borrow_mut().response, response);
        let result = self.lend(Phase::Response, request, state, || {
            match function.call((&objects.response, &objects.request))? {
                Value::Nil => Ok(()),
                _ => Err(Error::runtime(
                    "`on_response` returns nothing; set `response.status`",
                )),
            }
        });
        swap(&mut objects.current.borrow_mut().response, response);
        // The length of a 304 is that of a body which does not follow.
        if !had_body && response.has_body(false) {
            response.length = Some(0);
        }
        result.map_err(|error| self.end_call(&error, Some(function), state))
    }

    /// Has the script's `request` stand for this one during `call`.
    fn lend<T>(
        &self,
        phase: Phase,
        request: &mut Request,
        state: &mut RequestState,
        call: impl FnOnce() -> mlua::Result<T>,
    ) -> mlua::Result<T> {
        let mut charge = take(&mut state.charge);
        let mut exchange = || {
            let current = &mut *self.objects.current.borrow_mut();
            current.phase = phase;
            swap(&mut current.request, request);
            swap(&mut current.state, state);
        };
        exchange();
        let result = (self.memory).within_limit(&self.sandbox.lua, &mut charge, call);
        exchange();
        state.charge = charge;
        result
    }

    /// Lets go of all that a failed call has held.
    fn end_call(
        &self,
        error: &Error,
        function: Option<&Function>,
        state: &mut RequestState,
    ) -> ScriptError {
        (state.context, state.charge) = Default::default();
        let error = self.failure(error, function);
        if error.is_limit {
            self.memory.recover(&self.sandbox.lua);
        }
        error
    }

    /// Lua gives no line for a lack of memory. The timer's last is near, or else that of `function`.
    fn failure(&self, error: &Error, function: Option<&Function>) -> ScriptError {
        let timer = &self.sandbox.timer;
        let defined = || function?.info().line_defined;
        let line = timer.line().or_else(defined).unwrap_or(1);
        match timer.has_expired() {
            true => self.script.limit_error(line, "time_limit"),
            false => self.script.explain(error, line),
        }
    }
}
