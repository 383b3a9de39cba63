//! Two processes on one store.

use super::*;
use std::process::Command;
use std::sync::{Arc, Mutex};

#[test]
fn a_new_process_takes_over_the_order() {
    let pebble = Pebble::start();
    let world = World::new(&pebble);
    let gate = Arc::new(Mutex::new(()));
    let (_closed, passage, front) = (gate.lock().unwrap(), gate.clone(), world.front.clone());
    world.front.answer(move |request| {
        if request.path.starts_with("/authZ/") && front.seen("/authZ/").len() == 1 {
            drop(passage.lock());
            return String::new();
        }
        request.forward()
    });
    let server = world.setup("", &site("a.test")).start();
    wait_until("the order is under way", || {
        !world.front.seen("/authZ/").is_empty()
    });
    // The old process lives on for this connection, and must let go of the lock all the same.
    let _open = dial(server.address);
    server.signal("USR2");
    let _successor = poll("the new process has taken over", || {
        let log = server.log();
        let (before, _) = log.split_once(" has taken over")?;
        Some(Successor(before.rsplit(' ').next()?.parse().ok()?))
    });
    world.wait_for_first(&server, "a.test");
    let log = server.log();
    assert_contains(&log, "going on with the order");
    assert!(!log.contains("no new certificate"), "{log}");
    assert_eq!(world.front.seen(NEW_ORDER).len(), 1);
}

/// Dropping it kills the process.
struct Successor(u32);

impl Drop for Successor {
    fn drop(&mut self) {
        let kill = format!("kill -s KILL {}", self.0);
        let _ = Command::new("sh").args(["-c", &kill]).status();
    }
}
