//! The configuration file, and its errors.

mod explanations;
mod include;

use crate::support::*;

fn check(toml: impl AsRef<[u8]>) -> Outcome {
    Setup::new().config(toml).run("check")
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn an_error_gives_the_line_and_what_to_write() {
    for (toml, line, hint) in [
        ("# a comment\nwrokers = 2", 2, "`workers`?"),
        ("[[site]]\n\ncertt = 'a'", 3, "`cert`?"),
        ("[timeouts]\nidel = '1s'", 2, "`idle`?"),
        ("[[sites]]", 1, "`site`?"),
        ("\nprovider = 'SIMD'", 2, "`simd`?"),
        ("[[site]]\nworkers = 2", 2, "top of the file"),
        ("\nto = '127.0.0.1:1'", 2, "[[site]]"),
        ("\nworkers = 0", 2, "from 1"),
        ("\nlisten = 'nonsense:port'", 2, "127.0.0.1:8443"),
        ("[timeouts]\nidle = 'soon'", 2, "10s"),
        ("[[site]]\nnames = ['a.*.test']", 2, "*.example.com"),
        ("[[site]]\nsend_proxy = 3", 2, "1 or 2"),
        ("[[site]]\nto = 'backend'", 2, "HOST:PORT"),
        (
            "[limits]\nconnections = 0",
            2,
            "above zero, or leave it out",
        ),
        ("[limits]\nrequests = -1", 2, "above zero, or leave it out"),
        ("\nhttp3_port = 0", 2, "from 1 to 65535"),
        (
            "[[site]]\nrate_limit = { rate = '1/s', burst = 0 }",
            2,
            "above zero",
        ),
        ("\nhttp3 = 'no'", 2, "true or false"),
        ("\nlog = 'access.log'", 2, "a table"),
        ("\n[site]", 2, "[[site]]"),
        ("\n[[site]]\ncert = ''", 3, "is empty"),
        ("\nworkers =\u{a0}2", 2, "no-break space"),
        ("\nadmin = “:9090”", 2, "curly quotes"),
        ("```toml\nworkers = 2\n```", 1, "Markdown fence"),
        ("\n\nadmin = 'unclosed", 3, "'"),
        ("\nuser = 'no-such-user'", 2, "no-such-user"),
        ("\n[[site]]\ncert = 'missing.pem'", 3, "missing.pem"),
        (
            "[[site]]\nnames = 'a.test'\n[[site]]\nnames = 'A.test'",
            4,
            "line 1",
        ),
    ] {
        check(toml).fails(1, &[&format!("config.toml:{line}:"), hint]);
    }
}

#[test]
fn an_empty_file_and_addresses_that_overlap_are_errors() {
    check("\n").fails(1, &["config.toml: is empty"]);
    check("listen = [443, ':443']").fails(1, &["overlap"]);
    check("listen = 443\nadmin = '127.0.0.1:443'").fails(1, &["0.0.0.0:443 and 127.0.0.1:443"]);
    check("listen = [443, '[::]:443', '127.0.0.1:0', '127.0.0.1:0']").succeeds();
}

#[test]
fn a_lone_number_or_table_stands_for_a_list_and_a_size_may_have_a_unit() {
    let toml = "listen = 443\nmax_header_bytes = '32KiB'\nlimits.connections = '77'\n\
                timeouts = { idle = 0.5, drain_delay = '0m' }\n\
                [[site]]\nto = { url = 'http://127.0.0.1:1', weight = 2 }";
    let report = check(toml).succeeds();
    for part in ["0.0.0.0:443", "77 connections", "http://127.0.0.1:1"] {
        assert_contains(&report, part);
    }
}

#[test]
fn a_byte_order_mark_and_any_line_end_are_read() {
    let text = "\u{feff}# caf\u{e9}\r\n[[site]]\r\nnames = 'saved.test'\r\n";
    for bytes in [
        text.into(),
        utf16(text, u16::to_le_bytes),
        utf16(text, u16::to_be_bytes),
    ] {
        assert_contains(&check(bytes).succeeds(), "saved.test");
    }
    let misspelt = utf16(&format!("{text}nmes = 1\r\n"), u16::to_le_bytes);
    check(misspelt).fails(1, &["config.toml:4:"]);
}

#[test]
fn relative_paths_start_at_the_files_folder() {
    let site = "[[site]]\ncert = 'tls/site.crt'\nkey = 'tls/site.key'\nto = 'unix:backend.sock'";
    let setup = Setup::new()
        .file("etc/manyshake.toml", site)
        .file("etc/tls/site.crt", Key::P256.cert_pem(&["localhost"]))
        .file("etc/tls/site.key", Key::P256.key_pem())
        .args(["--config", "etc/manyshake.toml"]);
    let backend = Backend::unix(&setup.path("etc/backend.sock"));
    let server = setup.start();
    let _client = server.connect();
    backend.accept();
}

#[test]
fn a_flag_overrides_the_file() {
    let setup = Setup::new().config("listen = '127.0.0.1:1111'\nadmin = '127.0.0.1:2222'");
    let report = setup
        .args(["--listen", "127.0.0.1:3333"])
        .run("check")
        .succeeds();
    let listed = [":1111", ":2222", ":3333"].map(|port| report.contains(port));
    assert_eq!(listed, [false, true, true]);
}

#[test]
fn a_backend_flag_beside_the_files_sites_is_bad_usage() {
    let setup = Setup::new()
        .config("[[site]]")
        .args(["--to", "127.0.0.1:1"]);
    setup.run("check").fails(2, &["--to"]);
}

#[test]
fn a_key_in_the_wrong_place_is_never_printed() {
    let pem = Key::P256.key_pem();
    let lines: Vec<_> = pem.lines().filter(|line| !line.starts_with('-')).collect();
    let (body, bare) = (lines.join("\n"), lines.concat());
    let with_cert = || Setup::new().file("site.crt", Key::P256.cert_pem(&["localhost"]));
    let in_site = |setting: String| with_cert().config(format!("[[site]]\n{setting}"));
    for (case, setup) in [
        ("as the file", Setup::new().config(&pem)),
        (
            "as the file, after text",
            Setup::new().config(format!("Bag Attributes\n{pem}")),
        ),
        ("as the file, bare", Setup::new().config(&body)),
        ("under a site", in_site(pem.clone())),
        (
            "as key",
            in_site(format!("cert = 'site.crt'\nkey = '''{pem}'''")),
        ),
        (
            "as key, bare",
            in_site(format!("cert = 'site.crt'\nkey = '{bare}'")),
        ),
        ("as --cert", Setup::new().args(["--cert", &pem])),
        ("as cert", in_site(format!("cert = '''\n{pem}'''"))),
        (
            "as --key",
            with_cert().args(["--cert", "site.crt", "--key", &pem]),
        ),
    ] {
        let Outcome {
            code,
            stdout,
            stderr,
        } = setup.run("check");
        assert!(matches!(code, Some(1 | 2)), "{case}");
        let output = stdout + &stderr;
        assert!(
            !lines.iter().any(|line| output.contains(&line[..20])),
            "{case}: {output}"
        );
    }
}

#[test]
fn a_password_written_into_the_file_is_never_printed() {
    let setup = Setup::new().key(Key::P256);
    let outcome = setup
        .config("[[site]]\ncert = 'localhost.pem'\nkey_password = 'hunter2'")
        .run("check");
    outcome.fails(1, &["key_password_file"]);
    assert!(!outcome.stderr.contains("hunter2"));
}
