//! The process that takes over from a server.

use super::{Server, wait_until};
use std::process::Command;

const NOTICE: &str = " has taken over";

/// Dropping it kills it.
pub struct Successor(pub u32);

impl Successor {
    /// Asks for an upgrade by calling `signal`, and waits until it is done.
    #[track_caller]
    pub fn of(server: &Server, signal: impl FnOnce(&str)) -> Self {
        let before = server.log().matches(NOTICE).count();
        signal("USR2");
        wait_until("a new process serves", || {
            server.log().matches(NOTICE).count() > before
        });
        let log = server.log();
        let (start, _) = log.rsplit_once(NOTICE).unwrap();
        Self(start.rsplit(' ').next().unwrap().parse().unwrap())
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {} 2>/dev/null", self.0);
        Command::new("sh").args(["-c", &kill]).status().unwrap();
    }
}

impl Drop for Successor {
    fn drop(&mut self) {
        self.signal("KILL");
    }
}
