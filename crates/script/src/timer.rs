//! A call's time limit. The clock is read only once a call has done some work, so a short one
//! never reads it.

use crate::error::current_line;
use mlua::{Error, Function, HookTriggers, Lua, Result, Table, Value, VmState};
use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// Few, since one instruction may copy a string as large as the memory limit allows.
const INSTRUCTIONS_PER_CHECK: u32 = 100;
const PATTERN_STEPS_PER_CHECK: usize = 10_000;

pub struct Timer {
    pub limit: Cell<Duration>,
    spent: Cell<Duration>,
    /// Between two checks. It does not count, since the thread may have been kept off its CPU.
    longest_gap: Cell<Duration>,
    checked: Cell<Option<Instant>>,
    pattern_steps: Cell<usize>,
    /// Where the call was at its last check, or at its error.
    line: Cell<Option<usize>>,
    /// Every metatable that the script has set, as weak keys.
    pub metatables: Table,
    does_nothing: Function,
}

impl Timer {
    /// For all threads that `lua` makes from here on. It has no limit yet.
    pub fn install(lua: &Lua) -> Result<Rc<Self>> {
        let metatables = lua.create_table()?;
        metatables.set_metatable(Some(lua.create_table_from([("__mode", "k")])?))?;
        let timer = Rc::new(Self {
            limit: Cell::new(Duration::MAX),
            spent: Cell::default(),
            longest_gap: Cell::default(),
            checked: Cell::new(None),
            pattern_steps: Cell::new(0),
            line: Cell::new(None),
            metatables,
            does_nothing: lua.create_function(|_, ()| Ok(()))?,
        });
        let (triggers, own) = (HookTriggers::new(), timer.clone());
        lua.set_global_hook(
            triggers.every_nth_instruction(INSTRUCTIONS_PER_CHECK),
            move |lua, _| own.check(lua).map(|()| VmState::Continue),
        )?;
        Ok(timer)
    }

    /// For a call that has `spent` so much before a wait.
    pub fn start(&self, spent: Duration) {
        self.spent.set(spent);
        self.longest_gap.set(Duration::ZERO);
        self.checked.set(None);
        self.line.set(None);
    }

    pub fn spent(&self) -> Duration {
        self.spent.get()
    }

    pub fn has_expired(&self) -> bool {
        self.spent.get() > self.limit.get()
    }

    pub fn line(&self) -> Option<usize> {
        self.line.get()
    }

    pub fn note_line(&self, lua: &Lua) {
        self.line.set(current_line(lua).or(self.line.get()));
    }

    /// Fails from the limit on.
    pub fn check(&self, lua: &Lua) -> Result<()> {
        if !self.has_expired() {
            let now = Instant::now();
            // The hook also fires in short calls, since its count runs on from one to the next.
            let Some(checked) = self.checked.replace(Some(now)) else {
                return Ok(());
            };
            let (gap, longest) = (now - checked, self.longest_gap.get());
            self.longest_gap.set(longest.max(gap));
            self.spent.set(self.spent.get() + longest.min(gap));
            self.note_line(lua);
            if !self.has_expired() {
                return Ok(());
            }
            self.disarm_close_handlers(lua)?;
        }
        Err(Error::runtime("the time limit is over"))
    }

    /// Counts work that runs no instruction.
    pub fn count_pattern_steps(&self, lua: &Lua, steps: usize) -> Result<()> {
        let steps = self.pattern_steps.take() + steps;
        if steps < PATTERN_STEPS_PER_CHECK {
            self.pattern_steps.set(steps);
            return Ok(());
        }
        self.check(lua)
    }

    /// An error from a hook runs `__close` while hooks are off, where nothing could stop it.
    /// `setmetatable` refuses one, but Lua also finds one that was added later.
    fn disarm_close_handlers(&self, lua: &Lua) -> Result<()> {
        let limit = lua.set_memory_limit(0)?;
        let result = self.metatables.for_each(|metatable: Table, _: Value| {
            match metatable.raw_get("__close")? {
                Value::Nil => Ok(()),
                _ => metatable.raw_set("__close", &self.does_nothing),
            }
        });
        lua.set_memory_limit(limit)?;
        result
    }
}
