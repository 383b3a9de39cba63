//! Files that only root may read, under `user`. Without root these have nothing to show.

use crate::support::http::{Message, Version};
use crate::support::*;
use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

/// The program lies where the user can run it again. Each key is in `archive`, as certbot has them.
const CERTBOT: &str = r#"chmod 755 . && chmod 700 archive && mkdir -m 700 live && mkdir live/a &&
    ln -s ../../archive/a/1.pem live/a/all.pem && { ln "$0" program || cp "$0" program; } 2>/dev/null"#;

fn pair(key: Key, name: &str) -> String {
    key.cert_pem(&[name]) + &key.key_pem()
}

fn certbot(setup: Setup, more: &str) -> Server {
    let setup = setup.file("archive/a/1.pem", pair(Key::P256, "localhost"));
    let setup = setup.file("archive/a/2.pem", pair(Key::P384, "localhost"));
    let setup = setup.file("archive/b/1.pem", pair(Key::P256, "b.test"));
    let run = format!(r#"umask 022 && {CERTBOT} && {more} && exec ./program "$@""#);
    setup.after(&run).start()
}

fn configured(cert: &str) -> Setup {
    Setup::new().config(format!(
        "user = 'nobody'\n[[site]]\ncert = '{cert}'\n# more"
    ))
}

fn shell(server: &Server, line: &str) {
    let mut shell = Command::new("sh");
    shell.args(["-c", line]).current_dir(server.path(""));
    assert!(shell.status().unwrap().success());
}

fn renew(server: &Server, number: u8, key: Key) {
    let link = format!("ln -sf ../../archive/a/{number}.pem live/a/all.pem");
    shell(server, &link);
    wait_until("the renewal is served", || {
        std::thread::sleep(std::time::Duration::from_millis(100));
        server.connect().was_shown(key)
    });
}

/// The folder under `/proc` of the one child of the server.
fn reader_of(server: &Server) -> String {
    let id = &server.proc_line("status", "Pid:")[0];
    let is_child = |folder: &String| {
        let status = fs::read_to_string(format!("{folder}/status"));
        status.is_ok_and(|status| status.contains(&format!("PPid:\t{id}\n")))
    };
    let all = fs::read_dir("/proc").unwrap();
    let mut all = all.map(|entry| entry.unwrap().path().display().to_string());
    all.find(is_child).expect("a reader")
}

#[test]
fn certbots_folders_serve_through_renewals_reloads_and_upgrades() {
    if !machine::is_root() {
        return machine::skip("it needs root");
    }
    let server = certbot(configured("live/a/all.pem"), "true");
    renew(&server, 2, Key::P384);

    server.edit("# more", "[[site]]\ncert = 'archive/b'");
    server.reload();
    Tls::new().name("b.test").connect(&server);

    let second = Successor::of(&server, |name| server.signal(name));
    let _third = Successor::of(&server, |name| second.signal(name));
    Tls::new().name("b.test").connect(&server);
    renew(&server, 1, Key::P256);
    assert_eq!(server.metric("configuration_stale"), 0);
    assert!(!server.log().contains("WARN"), "{}", server.log());
}

#[test]
fn flags_name_files_as_well() {
    if !machine::is_root() {
        return machine::skip("it needs root");
    }
    let flags = ["--user", "nobody", "--cert", "live/a/all.pem"];
    let server = certbot(Setup::new().args(flags), "true");
    assert!(!server.proc_line("status", "Uid:").contains(&"0".into()));
    renew(&server, 2, Key::P384);
}

#[test]
fn an_upgrade_reads_every_kind_of_file_and_the_configuration_itself() {
    if !machine::is_root() {
        return machine::skip("it needs root");
    }
    let config = "user = 'nobody'\nticket_key = 'archive/tickets'\nech_key = 'archive/ech'\n\
        [[site]]\ncert = 'archive/cert'\nkey = '${KEYS}/key'\nkey_password_file = 'archive/pw'\n\
        client_ca = 'archive/ca'\nclient_cert = 'optional'\n\
        [[site.route]]\npath = '/a'\nbasic_auth = { file = 'archive/users' }\n\
        [[site.route]]\npath = '/b'\nto = 'https://127.0.0.1:1'\nbackend_ca = 'archive/backend'";
    let setup = Setup::new().config(config).file("archive/pw", "unused");
    let setup = setup.file("archive/tickets", random_bytes(1, 48));
    let setup = setup.file("archive/cert", Key::P256.cert_pem(&["localhost"]));
    let setup = setup.file("archive/key", Key::P256.key_pem());
    let setup = setup.file("archive/users", "a:{SHA}W6ph5Mm5Pz8GgiULbPgzG37mj9g=");
    let more = "cp ca.pem archive/ca && cp ca.pem archive/backend && chmod 600 config.toml && \
        ./program ech-key --public-name localhost --out archive/ech >/dev/null && export KEYS=archive";
    let server = certbot(setup, more);
    let _successor = Successor::of(&server, |name| server.signal(name));
    let response = Version::Http1.fetch(&server, &Message::get("/a"));
    assert_eq!(response.status, 401);
}

#[test]
fn the_reader_can_only_read_and_ends_with_the_last_server_process() {
    if !machine::is_root() {
        return machine::skip("it needs root");
    }
    let server = certbot(configured("live/a/all.pem"), "exec 9<ca.pem");
    let reader = reader_of(&server);
    assert!(fs::read_link(format!("{reader}/fd/9")).is_err());
    let status = || fs::read_to_string(format!("{reader}/status")).unwrap_or_default();
    assert_contains(&status(), "NoNewPrivs:\t1");
    assert_contains(&status(), "CapPrm:\t0000000000000004");
    let tables = ["tcp", "udp"].map(|kind| fs::read_to_string(format!("/proc/net/{kind}")));
    let network = tables.map(Result::unwrap).concat();
    for descriptor in fs::read_dir(format!("{reader}/fd")).unwrap() {
        let target = fs::read_link(descriptor.unwrap().path()).unwrap_or_default();
        if let Some(inode) = target.to_str().unwrap().strip_prefix("socket:[") {
            assert!(!network.contains(&format!(" {} ", inode.trim_end_matches(']'))));
        }
    }
    // As `killall` would.
    let id = reader.trim_start_matches("/proc/");
    shell(&server, &format!("kill -HUP {id} && kill -USR2 {id}"));

    let successor = Successor::of(&server, |name| server.signal(name));
    wait_until("the first process has ended", || {
        server.proc_line("status", "State:")[0] == "Z"
    });
    renew(&server, 2, Key::P384);
    successor.signal("KILL");
    wait_until("the reader has ended", || {
        status().is_empty() || status().contains("zombie")
    });
}

#[test]
fn what_the_user_could_have_written_opens_nothing_and_fails_a_reload() {
    if !machine::is_root() {
        return machine::skip("it needs root");
    }
    let planted = "mkdir own && ln -s ../archive/b/1.pem own/b.pem && chown nobody own";
    for (change, cert, complaint) in [
        ("chown nobody config.toml", "archive/b", "config.toml; make"),
        ("chmod g+w config.toml", "archive/b", "config.toml; make"),
        ("chown nobody .", "archive/b", "others than root can write"),
        (planted, "own/b.pem", "own; make it root's"),
        (planted, "own", "own; make it root's"),
        (planted, "own/../archive/b", "own; make it root's"),
    ] {
        let server = certbot(configured("live/a/all.pem"), "true");
        shell(&server, change);
        let config = fs::read_to_string(server.path("config.toml")).unwrap();
        let config = format!("{config}\n[[site]]\ncert = '{cert}'");
        server.write("config.toml", config);
        assert!(!server.try_reload(), "{change}");
        assert_contains(&server.logged("the reload failed"), complaint);
    }
}

#[test]
fn a_certificate_that_cannot_be_renewed_is_reported_and_stays_in_force() {
    if !machine::is_root() {
        return machine::skip("it needs root");
    }
    let server = certbot(configured("live/a/all.pem"), "chown nobody config.toml");
    assert!(!server.try_reload());
    assert_contains(&server.logged("the reload failed"), "live/a/all.pem");
    assert_contains(&server.logged("cannot be renewed"), "config.toml");
    assert_eq!(server.metric("configuration_stale"), 1);
    assert!(server.connect().was_shown(Key::P256));
}

#[test]
fn a_key_that_is_out_of_the_users_sight_is_not_served_under_another_name() {
    if !machine::is_root() {
        return machine::skip("it needs root");
    }
    let config = "user = 'nobody'\n[[site]]\ncert = 'live/a/all.pem'\nroot = 'public'";
    let setup = Setup::new().config(config).file("public/open", "");
    let server = certbot(setup, "ln archive/a/2.pem public/linked");
    renew(&server, 2, Key::P384);
    let status = |path| Version::Http1.fetch(&server, &Message::get(path)).status;
    assert_eq!(["/open", "/linked"].map(status), [200, 404]);
}

/// The authority never answers.
fn with_store(store: &str) -> (TcpListener, String) {
    let authority = TcpListener::bind("127.0.0.1:0").unwrap();
    let config = format!(
        "[acme]\ndirectory = 'https://{}/'\ndirectory_ca = 'ca.pem'\nagree_to_terms = true\n\
         store = '{store}'",
        authority.local_addr().unwrap()
    );
    (authority, config)
}

/// Runs as `nobody`, who owns the folder `own`. `roots/file` and `roots/empty` are root's.
fn with_own_folder(config: &str, layout: &str) -> Setup {
    let setup = Setup::new().config(format!("user = 'nobody'\n{config}"));
    setup.file("roots/file", "").after(&format!(
        "umask 022 && chmod 755 . roots && mkdir own roots/empty && chown nobody own && {layout}"
    ))
}

#[test]
fn root_opens_no_log_through_a_link_that_the_user_could_have_laid() {
    if !machine::is_root() {
        return machine::skip("it needs root");
    }
    for (log, layout) in [
        ("own/log", "ln -s ../roots/file own/log"),
        ("own/log", "ln -s ../roots/new own/log"),
        ("own/log", "ln roots/file own/log"),
        ("own/logs/new", "ln -s ../roots own/logs"),
        ("log", "ln -s own/log log && ln -s ../roots/file own/log"),
        ("all/log", "mkdir -m 777 all && ln -s ../roots/file all/log"),
    ] {
        let setup = with_own_folder(&format!("log.access = '{log}'"), layout);
        let outcome = setup.args(["--listen", "127.0.0.1:0"]).run("serve");
        outcome.fails(1, &["cannot open the access log", "is a link in a folder"]);
    }
}

#[test]
fn a_log_may_be_roots_or_lie_behind_a_link_that_is_safe_to_follow() {
    if !machine::is_root() {
        return machine::skip("it needs root");
    }
    for (log, layout, file) in [
        ("own/log", "touch own/log", "own/log"),
        ("own/log", "ln -s real own/log", "own/real"),
        ("log", "ln -s roots/file log", "roots/file"),
        ("/dev/fd/9", "exec 9>own/real", "own/real"),
        ("all/log", "mkdir -m 775 all", "all/log"),
    ] {
        let config = format!("log.access = '{log}'\n[[site]]\ncert = 'localhost.pem'");
        let server = with_own_folder(&config, layout).key(Key::P256).start();
        Version::Http1.fetch(&server, &Message::get("/noted"));
        wait_until("the request is logged", || {
            let text = fs::read_to_string(server.path(file)).unwrap();
            text.contains("/noted")
        });
    }
}

#[test]
fn root_gives_away_no_store_through_a_link_that_the_user_could_have_laid() {
    if !machine::is_root() {
        return machine::skip("it needs root");
    }
    for store in ["own/link/empty", "own/link/new", "own/link/new/deeper"] {
        let (_authority, config) = with_store(store);
        let setup = with_own_folder(&config, "ln -s ../roots own/link");
        let outcome = setup.args(["--listen", "127.0.0.1:0"]).run("serve");
        outcome.fails(1, &["a folder that the user nobody can reach and own"]);
    }
    let (_authority, config) = with_store("own/store");
    let layout = "mkdir -m 777 own/store && ln roots/file own/store/format.new && \
        ln -s ../../roots/empty own/store/lost+found";
    let server = with_own_folder(&config, layout).start();
    let is_roots = |path| fs::metadata(server.path(path)).unwrap().uid() == 0;
    let paths = ["own/store", "roots/file", "roots/empty"];
    assert_eq!(paths.map(is_roots), [false, true, true]);
}

#[test]
fn the_acme_store_may_be_a_volume_that_root_owns() {
    if !machine::is_root() {
        return machine::skip("it needs root");
    }
    let (_authority, config) = with_store("volume");
    // As Kubernetes makes it for an `fsGroup`.
    let run = r#"mkdir volume && chgrp 65532 volume && chmod 2775 volume &&
        exec setpriv --reuid 65532 --regid 65532 --clear-groups ./program "$@""#;
    let server = certbot(Setup::new().config(config), run);
    let format = fs::metadata(server.path("volume/format")).unwrap();
    assert_eq!((format.uid(), format.mode() & 0o777), (65532, 0o600));
}

#[test]
fn a_reload_reads_the_certificate_for_backends() {
    if !machine::is_root() {
        return machine::skip("it needs root");
    }
    let server = certbot(configured("live/a/all.pem"), "true");
    let backend = "to = 'https://127.0.0.1:1'\nbackend_ca = 'ca.pem'
        backend_cert = 'archive/b/own.crt'\nbackend_key = 'archive/b/own.key'";
    server.write("archive/b/own.crt", Key::P384.cert_pem(&["proxy.test"]));
    server.write("archive/b/own.key", Key::P384.key_pem());
    server.edit("# more", backend);
    server.reload();
    assert_eq!(server.metric("backend_failures_total"), 0);
}
