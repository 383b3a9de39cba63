//! `manyshake import nginx`: its files, its notes and its exit status. `interop` compares the
//! results with nginx.

use crate::support::*;

const SITE: &str =
    "# caf\u{e9}\nserver {\n  listen 8080;\n  sendfile on;\n  return 200 'h\u{e9}';\n}\n";

fn import(setup: Setup, file: &str) -> Outcome {
    setup.args(["nginx", file]).run("import")
}

#[test]
fn a_file_gives_the_same_result_however_it_was_saved() {
    let of = |bytes: &[u8]| import(Setup::new().file("site.conf", bytes), "site.conf");
    let clean = of(SITE.as_bytes());
    assert_contains(&clean.stdout, "body = \"h\u{e9}\"");
    assert_contains(&clean.stderr, "not needed: site.conf: sendfile (4)");
    let marked = format!("\u{feff}{}", SITE.replace('\n', "\r\n"));
    let latin1 = |text: &str| text.chars().map(|c| c as u8).collect::<Vec<_>>();
    let (comment, rest) = SITE.split_once('\n').unwrap();
    for bytes in [
        marked.clone().into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        SITE.trim_end().into(),
        [latin1(comment), b"\n".into(), rest.into()].concat(),
    ] {
        let other = of(&bytes);
        assert_eq!(
            (&other.stdout, &other.stderr, other.code),
            (&clean.stdout, &clean.stderr, Some(0))
        );
    }
    of(&latin1(SITE)).fails(1, &["site.conf:5: this is not UTF-8 text"]);
}

#[test]
fn includes_come_in_order_from_files_and_from_a_dump() {
    let files = [
        (
            "nginx.conf",
            "http { include mime.types; include sites-enabled/*; }",
        ),
        (
            "sites-enabled/b",
            "server { server_name b.test; include snippets/pass.conf; }",
        ),
        (
            "sites-enabled/a",
            "server { server_name a.test; return 204; }",
        ),
        ("sites-enabled/.a.swp", "junk"),
        (
            "snippets/pass.conf",
            "location / { include proxy_params; proxy_pass http://127.0.0.1:1; }",
        ),
    ];
    let on_disk =
        || (files.iter()).fold(Setup::new(), |setup, (name, text)| setup.file(name, text));
    let sections =
        files.map(|(name, text)| format!("# configuration file /etc/nginx/{name}:\n{text}\n\n"));
    let dump = format!(
        "nginx: the configuration file /etc/nginx/nginx.conf syntax is ok\n{}",
        sections.concat()
    );
    let settings = |outcome: Outcome| {
        let toml = outcome.succeeds();
        toml.lines()
            .filter(|it| !it.starts_with('#'))
            .flat_map(|it| [it, "\n"])
            .collect::<String>()
    };
    let whole = settings(import(on_disk(), "nginx.conf"));
    assert!(whole.find("a.test").unwrap() < whole.find("b.test").unwrap());
    assert_contains(&whole, "X-Real-IP = \"${client.address}\"");
    assert_eq!(
        settings(import(Setup::new().file("dump", dump), "dump")),
        whole
    );
    assert_contains(
        &settings(import(on_disk(), "sites-enabled/b")),
        "127.0.0.1:1",
    );
    assert_contains(
        &Setup::new().config(whole).run("check").succeeds(),
        "b.test",
    );
}

#[test]
fn a_file_that_cannot_be_read_whole_gives_no_result() {
    let circle = Setup::new()
        .file("a.conf", "include b.conf;")
        .file("b.conf", "\ninclude *.conf;");
    for (setup, error) in [
        (circle, "b.conf:2: "),
        (Setup::new(), "a.conf: cannot be read"),
    ] {
        let outcome = import(setup, "a.conf");
        outcome.fails(1, &[error]);
        assert_eq!(outcome.stdout, "");
    }
}

#[test]
fn an_unknown_directive_fails_the_command_but_leaves_a_result_that_loads() {
    let nginx = "server {\n location / { return 204; }\n location /admin/ {\n  auth_ldap x;\n  return 204;\n }\n}";
    let outcome = import(Setup::new().file("a.conf", nginx), "a.conf");
    assert_eq!(outcome.code, Some(1));
    assert_contains(
        &outcome.stderr,
        "closed: a.conf:4: `auth_ldap` is not understood",
    );
    assert_contains(&outcome.stdout, "path = \"/admin/\"\ndeny = \"all\"");
    Setup::new().config(outcome.stdout).run("check").succeeds();
}
