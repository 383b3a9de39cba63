//! The memory limit. Requests share a Lua state, so each may grow it by the limit from wherever the
//! others have left it, and what outlives them has a limit of the same size.

use mlua::{Lua, Result};
use std::cell::Cell;
use std::rc::Rc;

pub struct Memory {
    limit: usize,
    /// What the state used once it was loaded.
    loaded: usize,
    /// The sum of the [`Charge`]s of the requests under way.
    charged: Rc<Cell<usize>>,
    /// Of [`Self::kept`]. Up to here it takes no collection to know that the globals fit.
    next_collection: Cell<usize>,
    is_full: Cell<bool>,
}

/// By how much a request's calls have grown the state, until it is dropped. Only a collection could
/// tell garbage from the rest, so that counts too.
#[derive(Default)]
pub struct Charge {
    bytes: usize,
    total: Option<Rc<Cell<usize>>>,
}

impl Drop for Charge {
    fn drop(&mut self) {
        if let Some(total) = &self.total {
            total.set(total.get() - self.bytes);
        }
    }
}

impl Memory {
    /// For a state that uses `loaded` bytes before its first request.
    pub fn new(limit: usize, loaded: usize) -> Self {
        Self {
            limit,
            loaded,
            charged: Rc::default(),
            next_collection: Cell::new(limit),
            is_full: Cell::new(false),
        }
    }

    /// Gives `call` what its request has left, and adds what it takes to `charge`.
    pub fn within_limit<T>(
        &self,
        lua: &Lua,
        charge: &mut Charge,
        call: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let before = lua.used_memory();
        lua.set_memory_limit(before.saturating_add(self.limit.saturating_sub(charge.bytes)))?;
        let result = call();
        lua.set_memory_limit(0)?;
        let bytes = (charge.bytes + lua.used_memory()).saturating_sub(before);
        let total = charge.total.get_or_insert_with(|| self.charged.clone());
        total.set(total.get() - charge.bytes + bytes);
        charge.bytes = bytes;
        result
    }

    /// Whether the script's globals have passed the limit.
    pub fn is_full(&self, lua: &Lua) -> bool {
        self.judge(lua, self.next_collection.get(), self.limit);
        self.is_full.get()
    }

    /// Frees what a call that has passed a limit has left. A table grows by doubling, so with
    /// globals of half the limit each further call could fail in the same way.
    pub fn recover(&self, lua: &Lua) {
        self.judge(lua, self.limit / 2, self.limit / 2);
    }

    /// Collects if more than `threshold` is kept. The state is full if more than `most` still is.
    fn judge(&self, lua: &Lua, threshold: usize, most: usize) {
        if self.is_full.get() || self.kept(lua) <= threshold {
            return;
        }
        let has_failed = lua.gc_collect().is_err();
        let kept = self.kept(lua);
        self.is_full.set(has_failed || kept > most);
        // Or globals just below the limit would cost each request a collection.
        (self.next_collection).set(self.limit.max(kept + self.limit / 4));
    }

    /// What requests that have ended have left: globals, and garbage.
    fn kept(&self, lua: &Lua) -> usize {
        (lua.used_memory()).saturating_sub(self.loaded + self.charged.get())
    }
}
