//! What the tests of every crate share.

use std::io::Write;

/// Reports that the running test cannot be made on this host. The test then returns.
pub fn skip(why: &str) {
    let thread = std::thread::current();
    let line = format!("SKIPPED {}: {why}\n", thread.name().unwrap_or("a test"));
    // The harness would swallow `eprintln!` from a test that passes.
    drop(std::io::stderr().write_all(line.as_bytes()));
}
