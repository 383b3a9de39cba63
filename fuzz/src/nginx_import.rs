//! `manyshake import nginx`: the tokenizer, and the translation of whatever it accepts.
//!
//! Input: a configuration of nginx.

use manyshake_import::{Severity, nginx_text};
use std::path::Path;

/// The result is TOML that our schema takes, each note is one line, and an unknown directive around
/// it all leaves no site open.
pub fn check(input: &[u8]) {
    let import = |bytes: &[u8]| nginx_text(Path::new("/etc/nginx/nginx.conf"), bytes);
    let result = match import(input) {
        Ok(result) => result,
        Err(problem) => return assert!(!problem.to_string().contains(char::is_control)),
    };
    result.toml.parse::<toml::Table>().unwrap();
    assert!((result.notes.iter()).all(|it| !it.to_string().contains(char::is_control)));

    let Ok(guarded) = import(&[b"some_guard on;\n", input].concat()) else {
        return;
    };
    assert!((guarded.notes.iter()).any(|it| it.severity == Severity::Error));
    let table: toml::Table = guarded.toml.parse().unwrap();
    for site in table["site"].as_array().unwrap() {
        assert_eq!(site.get("deny").and_then(toml::Value::as_str), Some("all"));
    }
}

/// Configurations that between them reach each part of the translation.
pub fn seeds() -> Vec<Vec<u8>> {
    let servers = [
        r#"location /a/ { allow 10.0.0.0/8; deny all; proxy_pass http://u/b/; proxy_set_header X-A "${m}x"; }"#,
        r"location ~* ^/(?<n>a|b)/(.+)$ { alias /srv/$2; expires 1d; } location ^~ /c { try_files $uri @n; } location @n { grpc_pass u; }",
        r"location / { index index.php; try_files $uri $uri/ /index.php?$args; } location ~ \.php$ { fastcgi_pass u; } location ~ /\.(?!w) { deny all; }",
        r"if ($host ~ ^w\.(.*)) { return 301 https://$1$request_uri; } rewrite ^/a/(.*)$ /b/$1 last; location /b/ { limit_except GET { deny all; } }",
        r"auth_request /v; error_page 401 = /in; error_page 502 /e.html; location = /v { internal; proxy_pass http://u; }",
        r"listen [::]:443 ssl; server_name .a.test; auth_basic a; auth_basic_user_file f; limit_req zone=z burst=2; gzip on; access_log l f;",
    ];
    let around = "upstream u { ip_hash; server a:1 weight=2; } map $arg_a $m { default 1; ~^(x) $1; } \
        limit_req_zone $remote_addr zone=z:1m rate=1r/s; log_format f '$status'; # comment\n";
    let http = servers.map(|server| format!("{around}server {{ root /srv; {server} }}"));
    let others = [
        "stream { map $ssl_preread_server_name $b { a.test a:1; } server { listen 1; ssl_preread on; proxy_pass $b; } }",
        "# configuration file /n.conf:\nhttp { include s/*; }\n# configuration file /s/a:\nserver { a_by_lua_block { '}' } }",
    ];
    (http.into_iter().chain(others.map(Into::into)))
        .map(String::into_bytes)
        .collect()
}

crate::tools::test_seeds!();
