//! `manyshake reload` with no flag, in a network namespace that has only this test's servers.

use crate::support::*;

/// `$0` is the binary. No server has an admin port.
const SCRIPT: &str = r#"
start() {
    "$0" serve --workers 1 --listen "0.0.0.0:$1" >"$1.out" 2>&1 &
    until grep -qs 'try: ' "$1.out"; do kill -0 $! || exit; sleep 0.02; done
}
"$0" reload 2>&1
start 1001
"$0" reload 2>&1
start 1002
"$0" reload 2>&1
echo "status $?"
"#;

#[test]
fn it_finds_the_only_server_and_asks_which_of_several() {
    let alone = "unshare --user --map-root-user --net --pid --fork --kill-child";
    let setup = Setup::new().file("script", SCRIPT);
    let setup = setup.after(&format!(r#"exec {alone} sh -c "$(cat script)" "$0""#));
    let output = setup.run("reload").succeeds();
    let lines = Vec::from_iter(output.lines());
    let expected = [
        "no server is running",
        "has reloaded",
        "give --config or --pid",
        "status 1",
    ];
    assert_eq!(lines.len(), expected.len(), "{output}");
    for (line, part) in lines.into_iter().zip(expected) {
        assert_contains(line, part);
    }
}
