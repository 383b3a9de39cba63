//! Kills the server at each step of each write to the store.

use super::*;
use crate::program::Program;
use std::path::Path;

const NAME: &str = "a.test";

#[test]
fn a_kill_at_any_step_loses_nothing() {
    // Many servers run at once, and Pebble could validate only one of them.
    let pebble = Pebble::with("PEBBLE_VA_ALWAYS_VALID=1", serde_json::json!({}));
    let files = Setup::new().file("crash.c", include_str!("crash.c"));
    let compiler = Program::start(&files.path(""), "cc -shared -fPIC -o crash.so crash.c");
    compiler.finish().succeeds();
    let shim = files.path("crash.so");

    let world = World::new(&pebble);
    let first_steps = trace(&world, &shim).matches("step: ").count();
    world.make_due(NAME);
    // A renewal differs where it replaces the certificate: from that write to the one after it.
    let renewal = trace(&world, &shim);
    let (before, _) = renewal.split_once("/certificate.pem").unwrap();
    let synced = before.matches("step: ").count();
    let renewal_steps = &(synced - 1..=synced + 3);
    assert!(*renewal_steps.end() <= first_steps);

    std::thread::scope(|scope| {
        for step in 1..=first_steps {
            let (world, shim) = (World::new(&pebble), &shim);
            let case = move || {
                crash(&world, shim, step);
                let first = world.wait_for_first(&setup(&world).start(), NAME);
                assert_eq!(world.front.seen(FINALIZE).len(), 1);
                if renewal_steps.contains(&step) {
                    renew_after_a_crash(&world, shim, step, &first);
                }
            };
            let thread = std::thread::Builder::new().name(format!("step {step}"));
            thread.spawn_scoped(scope, case).unwrap();
        }
    });
}

fn renew_after_a_crash(world: &World, shim: &Path, step: usize, first: &[u8]) {
    let accounts = world.front.seen(NEW_ACCOUNT).len();
    world.make_due(NAME);
    crash(world, shim, step);
    let server = setup(world).start();
    world.wait_for_next(&server, NAME, first);
    assert_eq!(world.front.seen(FINALIZE).len(), 2);
    assert_eq!(world.front.seen(NEW_ACCOUNT).len(), accounts);
    assert!(!server.log().contains("damaged"));
}

/// Lets an order run to its end, and sees that every file is synced before and after it is named.
fn trace(world: &World, shim: &Path) -> String {
    let before = world.front.seen("/dir").len();
    let server = with_shim(world, shim, 0).start();
    // The second time is to ask when to renew, after the last write.
    wait_until("the order is over", || {
        world.front.seen("/dir").len() == before + 2
    });
    let log = server.log();
    let steps = Vec::from_iter(log.lines().filter_map(|line| line.strip_prefix("step: ")));
    let others = steps.join(" ").replace("write fsync rename fsync", "");
    assert!(
        others.split_whitespace().all(|step| step == "fsync"),
        "{steps:?}"
    );
    log
}

fn crash(world: &World, shim: &Path, step: usize) {
    let setup = with_shim(world, shim, step);
    let outcome = setup
        .args(["--listen", "127.0.0.1:0", "--workers", "1"])
        .run("serve");
    assert_eq!(outcome.code, None, "{outcome:?}");
    assert_eq!(outcome.stderr.matches("step: ").count(), step);
}

fn with_shim(world: &World, shim: &Path, step: usize) -> Setup {
    setup(world).after(&format!("export LD_PRELOAD={shim:?} CRASH_AT={step}"))
}

fn setup(world: &World) -> Setup {
    // Naming the cipher's code saves timing it at each of these many starts.
    Setup::new().config(world.config("aes_gcm = 'library'", &site(NAME)))
}
