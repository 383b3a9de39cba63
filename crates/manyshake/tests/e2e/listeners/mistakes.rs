//! Listeners that cannot work, and what `check` shows of those that can.

use super::setup;
use crate::support::*;

#[test]
fn each_mistake_is_explained() {
    let own = |port: &str, more: &str| format!("[[site]]\nlisten = '{port}'\n{more}\n");
    let (http, tcp) = ("tls = false", "tls = false\nto = '127.0.0.1:9'");
    let secure = "cert = 'all.pem'";
    let mut cases = vec![
        (
            "[[site]]\ntls = false".into(),
            "`tls = false` needs the site's own `listen`",
        ),
        (
            "[[site]]\ntls = 'postgres'".into(),
            "needs the site's own `listen`",
        ),
        (
            "[[site]]\ntls = 'passthru'".into(),
            "did you mean `passthrough`",
        ),
        (
            "[[site]]\ntls = { cert = 'a' }".into(),
            "expected true, false, \"passthrough\" or",
        ),
        ("[[site]]\nlisten = []".into(), "`listen` is empty"),
        (
            "[[site]]\nlisten = [':81', ':81']".into(),
            "0.0.0.0:81 twice",
        ),
        (
            "[[site]]\ntls = 'passthrough'\nto = 'http://a'".into(),
            "HOST:PORT",
        ),
        (own(":81", "tls = 'postgres'"), "HOST:PORT"),
        (
            own(":81", "tls = 'postgres'\nto = 'a:1'\nalpn = 'x'"),
            "always postgresql",
        ),
        (
            own(":81", http) + &own(":81", secure),
            "the site on line 1 uses for plain HTTP",
        ),
        (
            own(":81", http) + &own(":81", tcp),
            "this site speaks plain TCP",
        ),
        (
            own(":81", tcp) + &own(":81", tcp),
            "plain TCP carries no name",
        ),
        (
            own(":81", http) + &own(":81", http),
            "has no `names` either",
        ),
        (
            own(":81", secure) + &own(":81", secure),
            "no client can reach this site",
        ),
        (
            own(":81", http) + &own("127.0.0.1:81", http),
            "0.0.0.0:81 and 127.0.0.1:81 overlap",
        ),
        (own("[::]:81", http) + &own("127.0.0.1:81", http), "overlap"),
        (format!("admin = ':81'\n{}", own(":81", http)), "overlap"),
        (
            format!("listen_http = ':81'\n{}", own(":81", secure)),
            "which `listen_http` uses",
        ),
        (
            format!("listen = ':81'\n[[site]]\n{}", own(":81", http)),
            "the top-level `listen` uses for TLS",
        ),
    ];
    for setting in [
        "cert = 'all.pem'",
        "client_ca = 'ca.pem'",
        "alpn = 'h2'",
        "tls_min_version = '1.3'",
    ] {
        for mode in [tcp, http, "tls = 'passthrough'\nto = '127.0.0.1:9'"] {
            cases.push((
                own(":81", &format!("{mode}\n{setting}")),
                "is for a site that ends TLS",
            ));
        }
    }
    for (config, complaint) in cases {
        eprintln!("{config}");
        setup(&config)
            .run("check")
            .fails(1, &["config.toml:", complaint]);
    }
}

#[test]
fn check_shows_each_listener_and_where_each_site_is() {
    let config = "listen = ':443'\nlisten_http = ':80'\n\
        [[site]]\nlisten = [':80', '[::]:8080']\ntls = false\nnames = 'a.test'\n\
        [[site]]\nlisten = ':5432'\ntls = 'postgres'\ncert = 'all.pem'\nto = '127.0.0.1:9'\n";
    let outcome = setup(config).run("check");
    assert_contains(&outcome.stderr, "the top-level `listen` is not bound");
    let stdout = outcome.succeeds();
    let listeners = "listen   0.0.0.0:80 (plain HTTP)\nredirect 0.0.0.0:80\n\
        listen   [::]:8080 (plain HTTP)\nlisten   0.0.0.0:5432 (PostgreSQL)\n";
    assert!(stdout.starts_with(listeners), "{stdout}");
    assert_contains(
        &stdout,
        "  listen 0.0.0.0:80, [::]:8080 (default)\n  tls    none\n",
    );
}

#[test]
fn acme_keeps_the_top_level_port_for_its_challenges_and_orders_nothing_for_plain_sites() {
    let acme =
        "[acme]\ndirectory = 'https://127.0.0.1:9/'\nagree_to_terms = true\nstore = 'store'\n";
    let sites = "[[site]]\nnames = 'db.test'\nlisten = ':5432'\ntls = 'postgres'\nto = '127.0.0.1:9'\n\
        [[site]]\nnames = '*.a.test'\nlisten = ':8080'\ntls = false\n";
    let check = |global: &str| setup(&format!("{global}\n{acme}{sites}")).run("check");
    check("").fails(1, &["must reach port 443 or 80"]);
    assert_contains(
        &check("listen = ':443'").succeeds(),
        "listen   0.0.0.0:443 (only for ACME)",
    );
    assert_contains(&check("listen_http = ':80'").succeeds(), ", by http-01, ");
}
