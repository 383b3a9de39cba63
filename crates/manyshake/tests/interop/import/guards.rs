//! Requests that nginx refuses for reasons that are easy to miss.

use super::Pair;
use super::request::Probe;

fn with(method: &'static str, target: &str, headers: &[&'static str]) -> Probe {
    Probe {
        method,
        headers: headers.into(),
        ..Probe::get(target)
    }
}

#[track_caller]
fn assert_refused(pair: &Pair, probes: &[Probe]) {
    let is_open = |probe: &&Probe| {
        let [theirs, ours] = pair.ask(probe);
        assert!(theirs.status >= 400, "nginx takes {probe:?}");
        ours.status < 400
    };
    let open: Vec<_> = probes
        .iter()
        .filter(is_open)
        .map(|it| (it.method, &it.host, &it.target))
        .collect();
    assert!(open.is_empty(), "{open:?}");
}

#[test]
fn a_refusal_holds_for_every_spelling_that_nginx_refuses() {
    let http = r#"
        map $http_x_token $realm { default off; bob Staff; }
        map $http_x_token $has_token { default 0; ~.* 1; }
        server { listen {front}; server_name *.private.test; return 403; }
        server {
            listen {front} default_server; server_name a.b.private.test *.test; root {dir}/www;
            location = /x/index.html { return 403; }
            location ~ ^/y/.*\.html$ { return 404; }
            location ~ ^/admin$ { return 403; }
            location ~ \.(sql|gz)$ { deny all; }
            location /adm { proxy_pass http://a; }
            location /debug { if ($arg_debug) { return 403; } proxy_pass http://a; }
            location /only { if ($arg_a != ok) { return 403; } proxy_pass http://a; }
            location /read { if ($request_method = DELETE) { return 405; } proxy_pass http://a; }
            location /token { if ($has_token = 0) { return 401; } proxy_pass http://a; }
            location /any { satisfy any; allow 127.0.0.2; deny all; auth_basic $realm; auth_basic_user_file users; proxy_pass http://a; }
            location /twice { error_page 418 = @once; return 418; }
            location @once { error_page 410 = @again; return 410; }
            location @again { proxy_pass http://a; }
            location /page { error_page 418 = /adm; return 418; }
            location /role { rewrite ^ /role?role=guest break; proxy_set_header X-One $arg_role; proxy_pass http://a; }
            location /list/ { index index.php; autoindex on; }
        }"#;
    let files = [
        "www/x/index.html",
        "www/backup.tar.gz",
        "www/y/index.html",
        "www/list/index.php",
        "www/list/private",
    ];
    let pair = Pair::new(http, &files);
    let host = |host: &str| Probe {
        host: host.into(),
        ..Probe::get("/adm")
    };
    let targets = [
        "/x/",
        "/y/",
        "/admin%0a",
        "/debug?DEBUG=1",
        "/only?a=no&a=ok",
        "/token",
        "/any",
        "/twice",
    ];
    assert_refused(
        &pair,
        &[
            &targets.map(Probe::get)[..],
            &[
                with("GET", "/backup.tar", &["Accept-Encoding: gzip"]),
                host("x.y.private.test"),
            ],
        ]
        .concat(),
    );
    for target in [
        "/adm",
        "/debug",
        "/only?a=ok",
        "/read",
        "/page",
        "/role?role=admin",
    ] {
        assert_eq!(pair.same(&Probe::get(target)).status, 200, "{target}");
    }
    // The backend would refuse it too, but with 400.
    assert_eq!(pair.ask(&with("delete", "/read", &[]))[1].status, 403);
    assert_eq!(pair.same(&host("a.b.private.test")).status, 200);
    assert_eq!(
        pair.same(&with("GET", "/token", &["X-Token: bob"])).status,
        200
    );
    assert!(
        pair.ask(&with("DELETE", "/page", &[]))
            .iter()
            .all(|it| !it.body.contains("DELETE"))
    );
    assert!(
        pair.ask(&Probe::get("/list/"))
            .iter()
            .all(|it| !it.body.contains("private"))
    );
}

#[test]
fn a_guard_that_has_no_equivalent_closes_its_requests() {
    let http = r#"http { {quiet} upstream a { server unix:{dir}/a.sock; }
        geo $blocked { default 1; }
        server {
            listen {front}; root {dir}/www; real_ip_header X-Forwarded-For;
            location /health { set $blocked 0; return 204; }
            location /geo { if ($blocked) { return 403; } proxy_pass http://a; }
            location /down { try_files /maintenance.html $uri @app; }
            location @app { proxy_pass http://a; }
            set_real_ip_from 0.0.0.0/0;
            location /office { allow 10.0.0.0/8; deny all; proxy_pass http://a; }
        }
        server { listen {front}; server_name ~^admin\d+\.test$; return 403; }
    }"#;
    let pair = Pair::whole(http, &["www/maintenance.html"], 1);
    let forged = with("GET", "/office", &["X-Forwarded-For: 10.0.0.1, 192.0.2.1"]);
    let named = Probe {
        host: "admin1.test".into(),
        ..Probe::get("/health")
    };
    assert_refused(
        &pair,
        &[
            Probe::get("/geo"),
            with("POST", "/down", &[]),
            forged,
            named,
        ],
    );
    assert_eq!(pair.same(&Probe::get("/health")).status, 204);
}
