//! A Lua state with no way out, in which nothing can run without the timer looking on.

use crate::error::{BUILT_IN, cause_of};
use crate::pattern;
use crate::timer::Timer;
use mlua::{Function, Lua, LuaOptions, Result, StdLib, Table, Value};
use std::rc::Rc;

pub struct Sandbox {
    pub lua: Lua,
    pub timer: Rc<Timer>,
    /// `coroutine.yield`, which scripts do not get.
    pub suspend: Function,
    /// Makes the body of a coroutine of a script's function.
    pub for_coroutine: Function,
}

impl Sandbox {
    pub fn new(memory_limit: usize) -> Result<Self> {
        let libraries = StdLib::STRING | StdLib::TABLE | StdLib::MATH | StdLib::UTF8;
        let libraries = libraries | StdLib::OS | StdLib::COROUTINE;
        let lua = Lua::new_with(libraries, LuaOptions::new())?;
        let timer = Timer::install(&lua)?;
        let suspend = lua.globals().get::<Table>("coroutine")?.get("yield")?;
        let own = timer.clone();
        // A script expects a string, and mlua makes its errors userdata.
        let caught = lua.create_function(move |lua, error: Value| {
            own.check(lua)?;
            match error {
                Value::Error(error) => lua.pack(cause_of(&error)),
                other => Ok(other),
            }
        })?;
        let own = timer.clone();
        let note_line = lua.create_function(move |lua, ()| {
            own.note_line(lua);
            Ok(())
        })?;
        let arguments = (caught, note_line, &timer.metatables, memory_limit);
        let for_coroutine = load_built_in(&lua, include_str!("sandbox.lua"))?.call(arguments)?;
        pattern::install(&lua, &timer)?;
        Ok(Self {
            lua,
            timer,
            suspend,
            for_coroutine,
        })
    }
}

pub fn load_built_in(lua: &Lua, source: &str) -> Result<Function> {
    (lua.load(source).set_name(format!("={BUILT_IN}"))).into_function()
}
