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
    the_reader_opens_roots_files_as_its_units_say(root);
    systemd_accepts_the_units(root);
    the_gpus_driver_is_loaded_if_it_is_there(root);
    the_manual_and_completions_know_the_flags(root);
    run(
        root,
        "promtool check rules usr/share/manyshake/prometheus-alerts.yml",
    );
    assert!(
        root.join("usr/share/manyshake/grafana-dashboard.json")
            .is_file()
    );
}

fn serves_and_reloads_as_its_unit_says(root: &Path) {
    let command = |name| format!(".{}", setting(root, "manyshake.service", name));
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
    let reload = command("ExecReload=").replace("$MAINPID", &server.id().to_string());
    assert_contains(&run(root, &reload), "has reloaded");
}

/// `systemd-socket-activate` stands for systemd, and `nobody` for the package's user.
fn the_reader_opens_roots_files_as_its_units_say(root: &Path) {
    if !machine::is_root() {
        return machine::skip("it needs root");
    }
    let socket = setting(root, "manyshake-reader.socket", "ListenStream=");
    let variable = setting(root, "manyshake.service", "Environment=");
    let variable = variable.replace(&socket, "reader.sock");
    let reader = setting(root, "manyshake-reader@.service", "ExecStart=");
    let reader = reader.replace("--user manyshake", "--user nobody");
    let activate = "systemd-socket-activate --accept --inetd -l $PWD/reader.sock";
    let mut reader = Program::start(root, &format!("{activate} .{reader}"));
    reader.wait_until("it listens", |it| it.stderr().contains("Listening"));

    let pem = Key::P256.cert_pem(&["a.test"]) + &Key::P256.key_pem();
    run(root, "mkdir -m 700 etc/manyshake/live");
    fs::write(root.join("etc/manyshake/live/a.pem"), pem).unwrap();
    run(
        root,
        "sed -i '$a [[site]]\\ncert = \"live/a.pem\"' etc/manyshake/manyshake.toml",
    );
    run(root, "chmod 755 .");
    run(root, "chown nobody reader.sock");
    let check = setting(root, "manyshake.service", "ExecStart=").replace(" serve ", " check ");
    let check = format!("setpriv --reuid nobody --regid nogroup --clear-groups .{check}");
    let alone = Program::start(root, &check).finish();
    alone.fails(1, &["a.pem: permission denied"]);
    assert_contains(&run(root, &format!("env {variable} {check}")), "a.test");
}

/// The first value of `name` in a unit, with the configuration's path made relative.
fn setting(root: &Path, unit: &str, name: &str) -> String {
    let unit = fs::read_to_string(root.join("usr/lib/systemd/system").join(unit)).unwrap();
    let line = unit.lines().find_map(|line| line.strip_prefix(name));
    line.unwrap().replace(" /etc/", " etc/")
}

fn systemd_accepts_the_units(root: &Path) {
    let units = root.join("usr/lib/systemd/system");
    let services = ["manyshake.service", "manyshake-reader@.service"];
    for service in services.map(|name| units.join(name)) {
        let text = fs::read_to_string(&service).unwrap();
        let here = format!("{}/usr/", root.display());
        fs::write(service, text.replace("/usr/", &here)).unwrap();
    }
    // An unknown setting is only a warning.
    let verify = "systemd-analyze verify --man=no ./manyshake*";
    let outcome = Program::start(&units, verify).finish();
    assert!(!outcome.stderr.contains("manyshake"), "{outcome:?}");
    outcome.succeeds();
    for service in services {
        let rate = "systemd-analyze security --offline=yes --threshold=30";
        run(&units, &format!("{rate} ./{service}"));
    }
}

/// With a stand-in for the driver's program, and without.
fn the_gpus_driver_is_loaded_if_it_is_there(root: &Path) {
    let script = "/bin/sh usr/libexec/manyshake/load-gpu-driver";
    assert_eq!(run(root, &format!("env PATH=none {script}")), "");
    std::os::unix::fs::symlink("/bin/echo", root.join("nvidia-modprobe")).unwrap();
    let calls = run(root, &format!("env PATH=$PWD:$PATH {script}"));
    assert!(calls.starts_with("-c 0\n-u -c 0\n"), "{calls}");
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
