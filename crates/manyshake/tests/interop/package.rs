//! The Debian package, built from the binary under test and unpacked outside the checkout.

use crate::program::Program;
use crate::support::*;
use std::fs;
use std::path::Path;
use tempfile::TempDir;

#[test]
fn the_package_serves_and_its_parts_are_sound() {
    let folder = TempDir::new().unwrap();
    let root = folder.path();
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../packaging/deb");
    let (script, binary) = (script.display(), env!("CARGO_BIN_EXE_manyshake"));
    let package = run(
        root,
        &format!("env DPKG_DEB_COMPRESSOR_TYPE=none '{script}' --binary '{binary}' --out ."),
    );
    let package = package.trim();
    run(root, &format!("dpkg-deb --raw-extract '{package}' ."));
    let fields = run(
        root,
        &format!("dpkg-deb --field '{package}' Version Depends"),
    );
    assert_contains(&fields, concat!("Version: ", env!("CARGO_PKG_VERSION")));
    assert_contains(&fields, "libc6 (>= ");
    run(root, "md5sum --check --quiet DEBIAN/md5sums");

    serves_and_reloads_as_its_unit_says(root);
    systemd_accepts_the_units(root);
    the_manual_and_completions_know_the_flags(root);
}

fn serves_and_reloads_as_its_unit_says(root: &Path) {
    let unit = fs::read_to_string(root.join("usr/lib/systemd/system/manyshake.service")).unwrap();
    let command = |name| {
        let line = unit.lines().find_map(|line| line.strip_prefix(name));
        format!(".{}", line.unwrap().replace(" /etc/", " etc/"))
    };
    let mut server = Program::start(
        root,
        &(command("ExecStart=") + " --listen 127.0.0.1:0 --workers 1"),
    );
    let stdout = |server: &Program| String::from_utf8(server.stdout()).unwrap();
    server.wait_until("it listens", |server| stdout(server).contains("try: "));
    let stdout = stdout(&server);
    let address = stdout
        .lines()
        .find_map(|line| line.strip_prefix("listening on "));
    let page = run(root, &format!("curl -sSk https://{}/", address.unwrap()));
    assert_contains(&page, "manyshake is working");
    assert_contains(&run(root, &command("ExecReload=")), "[::]:443");
}

fn systemd_accepts_the_units(root: &Path) {
    let units = root.join("usr/lib/systemd/system");
    let service = fs::read_to_string(units.join("manyshake.service")).unwrap();
    let here = format!("={}/usr/bin/", root.display());
    fs::write(
        units.join("manyshake.service"),
        service.replace("=/usr/bin/", &here),
    )
    .unwrap();
    // An unknown setting is only a warning.
    let verify = "systemd-analyze verify --man=no ./manyshake.service ./manyshake.socket";
    let outcome = Program::start(&units, verify).finish();
    assert!(!outcome.stderr.contains("manyshake"), "{outcome:?}");
    outcome.succeeds();
    run(
        &units,
        "systemd-analyze security --offline=yes --threshold=30 ./manyshake.service",
    );
}

fn the_manual_and_completions_know_the_flags(root: &Path) {
    let page = run(
        root,
        "env MANWIDTH=200 LC_ALL=C man --warnings -l usr/share/man/man1/manyshake.1.gz",
    );
    for part in [
        "manyshake serve",
        "--listen-http",
        "manyshake speed",
        "SIGUSR2",
    ] {
        assert_contains(&page, part);
    }
    let bash = "bash -c '. usr/share/bash-completion/completions/manyshake; COMP_WORDS=(manyshake serve --listen-h); \
        COMP_CWORD=2; _manyshake manyshake --listen-h serve; echo $COMPREPLY'";
    assert_eq!(run(root, bash), "--listen-http\n");
    for script in [
        "zsh/vendor-completions/_manyshake",
        "fish/vendor_completions.d/manyshake.fish",
    ] {
        assert_contains(
            &fs::read_to_string(root.join("usr/share").join(script)).unwrap(),
            "listen-http",
        );
    }
}

#[track_caller]
fn run(folder: &Path, line: &str) -> String {
    Program::start(folder, line).finish().succeeds()
}
