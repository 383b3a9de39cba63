use crate::{Import, Severity, pcre};
use std::path::Path;

fn import(text: &str) -> Import {
    crate::nginx_text(Path::new("/etc/nginx/nginx.conf"), text.as_bytes()).unwrap()
}

fn failure(text: &str) -> String {
    let result = crate::nginx_text(Path::new("n.conf"), text.as_bytes());
    result.err().expect("it is accepted").to_string()
}

/// Without comments and empty lines.
fn settings(text: &str) -> String {
    let toml = import(text).toml;
    let lines = toml
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.flat_map(|line| [line, "\n"]).collect()
}

fn errors(text: &str) -> Vec<String> {
    let notes = import(text).notes.into_iter();
    notes
        .filter(|it| it.severity == Severity::Error)
        .map(|it| it.to_string())
        .collect()
}

#[test]
fn a_plain_proxy_gets_plain_routes() {
    let nginx = "server {
        listen 443 ssl; server_name a.test; ssl_certificate a.pem; client_max_body_size 20m;
        proxy_set_header Host $http_host;
        location / { proxy_pass http://127.0.0.1:1; }
        location /static/ { alias /srv/static/; }
        location /admin/ { allow 10.0.0.0/8; deny all; root /srv; }
    }";
    let expected = r#"http3 = false
[[site]]
names = "a.test"
listen = "0.0.0.0:443"
cert = "/etc/nginx/a.pem"
to = "http://127.0.0.1:1"
max_body_bytes = "20MiB"
buffer = true
[[site.route]]
path = "/static/"
root = "/srv/static"
[[site.route]]
path = "/admin/"
root = "/srv"
strip_prefix = false
allow = ["10.0.0.0/8"]
"#;
    assert_eq!(settings(nginx), expected);
}

#[test]
fn words_end_where_nginx_ends_them() {
    for (written, meant) in [
        ("a#b", "a#b"),
        ("a}b", "a}b"),
        ("a\"b", "a\"b"),
        (r"a\;b", r"a\;b"),
        (r#""a \"b\" \\ \.;{""#, r#"a "b" \ \.;{"#),
        ("'a # b'", "a # b"),
        ("${scheme}x", "httpx"),
    ] {
        let toml = settings(&format!("server {{ return 200 {written};#return 403;\n}}"));
        let table: toml::Table = toml.parse().unwrap();
        assert_eq!(table["site"][0]["reply"]["body"].as_str(), Some(meant));
    }
    assert!(settings("server { deny 10.0.0.1;#allow all;\ndeny all; }").contains("deny = \"all\""));
    assert!(settings(r#"server { location ~ "^/a{2}$" { return 410; } }"#).contains("^/a{2}"));
}

#[test]
fn bad_syntax_gets_its_line() {
    for (text, error) in [
        (
            "server {\n listen 80\n}",
            "n.conf:2: this directive has no `;`",
        ),
        ("\nserver {\n", "n.conf:2: this block has no `}`"),
        ("server { }\n}", "n.conf:2: unexpected `}`"),
        ("a\n'b;\n", "n.conf:2: this quote is never closed"),
        ("a 'b'c;", "n.conf:1: a closing quote needs a space"),
        ("events { }", "n.conf: has no `server` block"),
        (
            "\nlocation / { }",
            "n.conf:2: `location` does not belong here",
        ),
        (
            &"a {".repeat(1_000_000),
            "n.conf:1: blocks and includes are nested more than 40 deep",
        ),
    ] {
        assert!(failure(text).starts_with(error), "{}", failure(text));
    }
}

#[test]
fn no_text_becomes_a_setting_or_a_variable() {
    let nginx = "server { root /srv; auth_basic_user_file u;
        location '/a\\n[[site]]\\nx=\"' { auth_basic 'a\"\\'b'; }
        location ~ '^/b[$][{]|[${HOME}]' { return 200 '\\'\\'\\'\\n[[site]]'; } }";
    let table: toml::Table = import(nginx).toml.parse().unwrap();
    assert_eq!(table["site"].as_array().unwrap().len(), 1);
    assert!(
        !import(nginx)
            .toml
            .lines()
            .any(|line| !line.starts_with('#') && line.contains("${HOME}"))
    );
    assert_eq!(errors(nginx), [""; 0]);
}

#[test]
fn what_could_guard_closes_its_block_and_has_its_line() {
    for (line, why) in [
        (
            "access_by_lua_block { if a['}'] then -- }\n end }",
            "`access_by_lua_block` is not understood",
        ),
        ("return 302 $http_referer;", "a redirect must start with"),
        ("root $http_x;", "a folder cannot start with"),
        ("auth_jwt x;", "`auth_jwt` is not understood"),
        ("include guard.conf;", "cannot read guard.conf"),
        ("limit_conn z 1;", "`limit_conn` has no equivalent"),
        ("allow nobody;", "the value of `allow` is not understood"),
        (
            "limit_req zone=z;",
            "this `limit_req` has no `limit_req_zone`",
        ),
        (
            "if ($args ~ x) { return 403; }",
            "a route cannot test $args",
        ),
        (
            "if (-f /down) { return 503; }",
            "a route cannot test for a file",
        ),
        (
            "proxy_pass http://$host;",
            "a backend's address cannot depend",
        ),
        (
            "proxy_set_header X-Ok $geoip_ok; proxy_pass http://b;",
            "`proxy_set_header` uses $geoip_ok",
        ),
        (
            "add_header Content-Security-Policy $nonce;",
            "`add_header` uses $nonce",
        ),
        (
            "auth_request /other;",
            "`auth_request` must lead to a `proxy_pass`",
        ),
        (
            "set_real_ip_from 10.0.0.1; allow 10.1.0.0/16; deny all;",
            "`allow` would go by X-Forwarded-For",
        ),
    ] {
        let nginx = format!("server {{ root /srv; location /x {{\n{line} }} }}");
        let errors = errors(&nginx);
        assert!(
            errors
                .iter()
                .any(|it| it.contains(&format!("nginx.conf:2: {why}"))),
            "{errors:?}"
        );
        assert!(
            settings(&nginx).ends_with("when.path = \"^/x\"\ndeny = \"all\"\n"),
            "{}",
            settings(&nginx)
        );
    }
    let outer = settings("modsecurity on; server { location /a { return 200; } }");
    assert!(outer.ends_with("tls = false\ndeny = \"all\"\n"), "{outer}");
}

#[test]
fn an_address_is_served_only_where_nginx_served_it() {
    let ipv6 = settings("server { listen [::]:80; return 200; }");
    assert!(
        ipv6.ends_with("listen = \"0.0.0.0:80\"\ntls = false\ndeny = \"all\"\n"),
        "{ipv6}"
    );
    let nginx =
        "server { listen 80; return 200; } server { listen 127.0.0.1:80; return 200 private; }";
    assert!(!settings(nginx).contains("private"));
    assert_eq!(errors(nginx).len(), 1);
}

#[test]
fn an_import_ends_however_its_input_multiplies() {
    let doubling = format!(
        "server {{ set $a x; {} return 200 $a; }}",
        "set $a $a$a;".repeat(99)
    );
    let forks: String = (0..30)
        .map(|it| format!("if ($arg_{it}) {{ set $a ${{a}}{it}; }}"))
        .collect();
    let circle = "server { location / { rewrite ^ /a last; } }";
    for nginx in [
        &doubling,
        &format!("server {{ {forks} return 200 $a; }}"),
        circle,
    ] {
        assert!(settings(nginx).ends_with("deny = \"all\"\n"));
    }
}

#[test]
fn a_look_ahead_matches_what_it_does_in_pcre() {
    let patterns = crate::pattern::Patterns::default();
    let dotted = patterns
        .get(
            &pcre::respell(r"/\.(?!well-known|wx).*", false)
                .unwrap()
                .source,
        )
        .unwrap();
    for (path, matches) in [
        ("/.git", true),
        ("/.", true),
        ("/.well", true),
        ("/.wx", false),
        ("/.well-known/a", false),
        ("/.well-known/.git", true),
        ("/a", false),
    ] {
        assert_eq!(dotted.captures(path).is_some(), matches, "{path}");
    }
    let anchored = pcre::respell(r"^/(?!a|b\/.+)c", true).unwrap();
    assert_eq!(
        (&*anchored.source, anchored.except.as_deref()),
        ("(?i)^/c", Some("(?i)^/(?:a|b/.+)"))
    );
    for unusable in ["^((?!a).)*$", "a|b(?!c)", "/(?!a)b", "a++", "(?R)"] {
        assert!(pcre::respell(unusable, false).is_err(), "{unusable}");
    }
    assert_eq!(
        pcre::respell(r"[a&&[\w-.]\<", false).unwrap().source,
        r"[a\&\&\[\w\-.]<"
    );
}

#[test]
fn a_log_keeps_its_format() {
    let nginx = r#"log_format f '$remote_addr 5% "$http_user_agent" ' '$upstream_response_time $request_id $pipe';
        server { access_log /dev/stdout f; return 204; }"#;
    let expected = r#"log.access = "-"
log.format = '%h 5%% "%{user-agent}i" %{backend-time}x %{request-id}x -'
"#;
    assert!(settings(nginx).starts_with(expected), "{}", settings(nginx));
}

#[test]
fn a_guard_is_closed_where_it_would_see_something_else() {
    let rule = "allow 10.0.0.0/8; deny all;";
    for (nginx, why) in [
        (format!("server {{ set_real_ip_from balancer; {rule} }}"), "needs addresses, not names"),
        (format!("server {{ listen 80; listen 81 proxy_protocol; set_real_ip_from 0.0.0.0/0; real_ip_header proxy_protocol; {rule} }}"), "on every port"),
        ("server { set_real_ip_from 10.0.0.1; location / { proxy_set_header X-Ip $remote_addr; proxy_pass http://b; } }".into(), "would go by X-Forwarded-For"),
        ("server { location / { proxy_ignore_headers X-Accel-Redirect; proxy_pass http://b; } location /i/ { internal; } }".into(), "X-Accel-Redirect is followed"),
        ("server { listen 80; listen 192.0.2.1:80; return 204; } server { listen 80; server_name b; return 200 private; }".into(), "would answer on 192.0.2.1:80 too"),
        ("stream { map $ssl_preread_server_name $b { default private:1; ~^x ''; } server { listen 1; ssl_preread on; proxy_pass $b; } }".into(), "default is closed"),
    ] {
        assert!(errors(&nginx).concat().contains(why), "{:?}", errors(&nginx));
        let toml = settings(&nginx);
        assert!(toml.contains("deny = \"all\"") || toml.contains("allow = []"), "{toml}");
        assert!(!toml.contains("private"), "{toml}");
    }
}

#[test]
fn what_nginx_held_back_stays_back() {
    for (nginx, line) in [
        (
            "server { root /srv; location /up/ { types { text/plain html; } } }",
            "Content-Type = \"text/plain\"",
        ),
        (
            "server { server_name a; return 204; } server { server_name ''; return 444; }",
            "when.header.host = false\ndeny",
        ),
        (
            "server { root /srv; location ~ \\.php$ { fastcgi_param HTTP_X_USER '' if_not_empty; fastcgi_pass b:1; } }",
            "HTTP_X_USER = \"\"",
        ),
    ] {
        assert!(settings(nginx).contains(line), "{}", settings(nginx));
    }
}
