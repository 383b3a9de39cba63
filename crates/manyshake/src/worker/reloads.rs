//! Lets a relay or a request hear of a reload while it is under way.

use super::Worker;
use std::task::Context;

/// For a future whose waker never changes.
pub struct ReloadWatch<'a> {
    worker: &'a Worker,
    generation: u32,
    /// Its waker's place with the worker.
    key: Option<u32>,
}

impl<'a> ReloadWatch<'a> {
    /// `generation` is that of the configuration under which the client was let in.
    pub fn new(worker: &'a Worker, generation: u32) -> Self {
        Self {
            worker,
            generation,
            key: None,
        }
    }

    /// Has each reload wake the task.
    pub fn register(&mut self, cx: &Context<'_>) {
        let watches = &self.worker.reload_watches;
        (self.key).get_or_insert_with(|| watches.borrow_mut().insert(cx.waker().clone()) as u32);
    }

    /// Whether there has been a reload since the last call.
    pub fn has_reloaded(&mut self) -> bool {
        let current = self.worker.server().generation;
        std::mem::replace(&mut self.generation, current) != current
    }
}

impl Drop for ReloadWatch<'_> {
    fn drop(&mut self) {
        if let Some(key) = self.key {
            self.worker.reload_watches.borrow_mut().remove(key as usize);
        }
    }
}

impl Worker {
    pub(super) fn announce_reload(&self) {
        let watches = self.reload_watches.borrow();
        watches.iter().for_each(|(_, task)| task.wake_by_ref());
    }
}
