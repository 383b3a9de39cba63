//! Lets a relay or a request hear of a reload while it is under way.

use super::Context;
use std::task;

/// For a future whose waker never changes.
pub struct ReloadWatch<'a> {
    context: &'a Context,
    generation: u32,
    /// Its waker's place with the worker.
    key: Option<u32>,
}

impl<'a> ReloadWatch<'a> {
    /// `generation` is that of the configuration under which the client was let in.
    pub fn new(context: &'a Context, generation: u32) -> Self {
        Self {
            context,
            generation,
            key: None,
        }
    }

    /// Has each reload wake the task.
    pub fn register(&mut self, cx: &task::Context<'_>) {
        let watches = &self.context.reload_watches;
        (self.key).get_or_insert_with(|| watches.borrow_mut().insert(cx.waker().clone()) as u32);
    }

    /// Whether there has been a reload since the last call.
    pub fn has_reloaded(&mut self) -> bool {
        let current = self.context.settings().generation;
        std::mem::replace(&mut self.generation, current) != current
    }
}

impl Drop for ReloadWatch<'_> {
    fn drop(&mut self) {
        if let Some(key) = self.key {
            self.context
                .reload_watches
                .borrow_mut()
                .remove(key as usize);
        }
    }
}
