//! What `check` says of rules that are wrong.

use super::*;

#[test]
fn a_bad_rule_gets_its_line_and_what_to_write() {
    for (rule, line, hint) in [
        ("allow = 'office'", 2, "10.0.0.0/8"),
        ("deny = '::ffff:10.0.0.1'", 2, "without ::ffff:"),
        ("allow = '10.0.0.1'\ndeny = 'all'", 3, "nobody"),
        ("rate_limit = 10", 2, "\"10/s\""),
        ("rate_limit = '0/s'", 2, "\"10/s\""),
        ("rate_limit = '1/'", 2, "\"10/s\""),
        ("rate_limit = { rate = '1/s', burst = 0 }", 2, "above zero"),
        ("rate_limit = { rate = '1/s', brust = 1 }", 2, "`burst`?"),
        ("max_body_bytes = '1.5MB'", 2, "10MB"),
        ("max_body_bytes = -1", 2, "10MB"),
        ("max_body_bytes = '99999999999G'", 2, "10MB"),
        ("basic_auth = { path = 'a' }", 2, "file, realm"),
        ("basic_auth = true", 2, "a string"),
        ("basic_auth = 'missing'", 2, "missing"),
        ("basic_auth = ''", 2, "basic_auth"),
        ("basic_auth = 'plain'", 2, "plain:2: this is not NAME:HASH"),
        (
            "basic_auth = { file = 'plain', realm = '\"' }",
            2,
            "no quote",
        ),
        ("redirect = 'example.com'", 2, "https://"),
        ("redirect = '//example.com'", 2, "https://"),
        ("redirect = 'https://'", 2, "https://"),
        ("redirect = \"https://a/\\r\\nb: c\"", 2, "https://"),
        ("redirect = { to = 'https://a', status = 200 }", 2, "308"),
        ("redirect = '/app/'", 2, "its own target"),
        ("reply = 101", 2, "200 to 599"),
        ("reply = false", 2, "`to` or `root`"),
        ("reply = { status = 204, body = 'a' }", 2, "no body"),
        ("reply = 'a'\nroot = '.'", 2, "only one of"),
        ("to = '127.0.0.1:1'\nbasic_auth = 'plain'", 3, "for HTTP"),
        ("to = '127.0.0.1:1'\nmax_body_bytes = 1", 3, "for HTTP"),
        ("to = '127.0.0.1:1'\nredirect = '/'", 3, "for HTTP"),
    ] {
        let setup = Setup::new().file("plain", "# users\nann:hunter2");
        let outcome = setup.config(format!("[[site]]\n{rule}")).run("check");
        outcome.fails(1, &[&format!("config.toml:{line}:"), hint]);
        assert!(!outcome.stderr.contains("hunter2"));
    }
}

#[test]
fn a_password_file_that_is_served_is_warned_of() {
    let setup = Setup::site(
        "",
        "root = 'www'\n[[site.route]]\npath = '/a'\nbasic_auth = 'www/users'",
    );
    let outcome = setup.file("www/users", user("ann", "a")).run("check");
    assert_contains(&outcome.stderr, "users lies in a folder that is served");
}
