//! The main thread's tasks that belong to a configuration.

use crate::acme;
use crate::server::Loaded;
use crate::upstream;
use std::sync::Arc;
use tokio::task::JoinSet;

/// It lasts as long as the process, so it can keep what must outlive a reload.
#[derive(Default)]
pub struct Background {
    backends: JoinSet<()>,
}

impl Background {
    /// Called at the start and after each load, once the process is `user`.
    pub fn start(&mut self, loaded: &Arc<Loaded>) {
        self.backends = upstream::watch(&loaded.server);
        acme::follow(Some(loaded));
    }

    /// A new process has taken over, and this one only finishes its connections.
    pub fn hand_over(&mut self) {
        self.backends = JoinSet::new();
        acme::follow(None);
    }
}
