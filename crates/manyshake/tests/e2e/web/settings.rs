//! Mistakes in the settings for HTTP.

use crate::support::*;

#[test]
fn an_error_gives_the_line_and_what_to_write() {
    const TO: &str = "to = 'http://127.0.0.1:1'";
    for (site, line, hint) in [
        ("to = 'http://127.0.0.1:1/app'", 2, "no path"),
        ("to = 'ftp://127.0.0.1:1'", 2, "h2c://"),
        (
            "to = [{ url = 'http://127.0.0.1:1', weight = 1001 }]",
            2,
            "1 to 1000",
        ),
        ("to = ['http://127.0.0.1:1', '127.0.0.1:2']", 2, "mixes"),
        ("to = '127.0.0.1:1'\nvia = false", 3, "`via` is for HTTP"),
        (
            "to = 'https://127.0.0.1:1'\nbackend_ca = 'missing.pem'",
            3,
            "missing.pem",
        ),
        (&format!("{TO}\nbackend_name = 'a.test'"), 3, "https://"),
        ("reply = 'a'\nsend_proxy = 2", 3, "is for backends"),
        (&format!("{TO}\nalpn = 'imap'"), 3, "http/1.1"),
        ("balance = 'least-connection'", 2, "`least-connections`?"),
        ("health_check = { pth = '/' }", 2, "`path`?"),
        ("request_headers.remove = 'a b'", 2, "header's name"),
        ("response_headers.set.a = \"b\\r\\nc: d\"", 2, "one line"),
        (
            "response_headers.set.Content-Length = '1'",
            2,
            "Content-Length",
        ),
        ("[[site.route]]\npath = 'api/*'", 3, "starts with /"),
        ("[[site.route]]\nto = '127.0.0.1:1'", 3, "http://"),
        (
            "[[site.route]]\n[[site.route]]",
            3,
            "same `host` and `path`",
        ),
    ] {
        let outcome = Setup::new()
            .config(format!("[[site]]\n{site}"))
            .run("check");
        outcome.fails(1, &[&format!("config.toml:{line}:"), hint]);
    }
    for (toml, hint) in [
        ("max_header_bytes = 10", "1024"),
        ("trusted_proxies = 'lan'", "10.0.0.0/8"),
    ] {
        Setup::new()
            .config(toml)
            .run("check")
            .fails(1, &["config.toml:1:", hint]);
    }
}
