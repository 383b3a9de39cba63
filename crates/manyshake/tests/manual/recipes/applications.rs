//! The recipes for applications that have servers of their own.

use super::rig::*;
use crate::support::http::*;
use crate::support::*;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

#[test]
fn mastodon() {
    let files = ["500.html", "robots.txt", "packs/a.js", "system/a.html"];
    let site = Recipe::new("Mastodon")
        .files("home/mastodon/live/public", &files)
        .backend("http://127.0.0.1:3000", "rails")
        .backend("http://127.0.0.1:4000", "streaming")
        .start();
    site.assert_answers(&[
        ("/", "rails /"),
        ("/.well-known/webfinger?a", "rails /.well-known/webfinger?a"),
        ("POST /inbox", "rails /inbox"),
        ("/api/v1/streaming/user", "streaming /api/v1/streaming/user"),
        ("/robots.txt", "file robots.txt"),
        ("/packs/a.js", "file packs/a.js"),
        ("/packs/gone.js", "404"),
        ("/system/gone.png", "404"),
    ]);
    let upload = [
        (
            "content-security-policy",
            Some("default-src 'none'; form-action 'none'"),
        ),
        ("cache-control", Some("public, max-age=2419200, immutable")),
        (
            "strict-transport-security",
            Some("max-age=63072000; includeSubDomains"),
        ),
    ];
    assert_fields(&site.get("/system/a.html"), &upload);
    let page = site.fetch(Message::get("/").field("proxy", "http://a.test"));
    assert_fields(
        &page,
        &[
            ("got-proxy", None),
            ("got-host", Some("social.example.com")),
        ],
    );
    let large = Message::post("/api/v2/media").field("content-length", "200000000");
    let mut connection = site.connect(Version::Http2, "localhost");
    let refusal = connection
        .start(&large.host("social.example.com"))
        .response();
    assert_eq!(refusal.status, 413);
}

#[test]
fn discourse() {
    let files = [
        "assets/a.js",
        "backups/a.tar",
        "uploads/a.png",
        "uploads/a.pdf",
    ];
    let site = Recipe::new("Discourse")
        .files("var/www/discourse/public", &files)
        .backend("http://127.0.0.1:3000", "rails")
        .start();
    site.assert_answers(&[
        ("/t/hello/1", "rails /t/hello/1"),
        ("/assets/a.js", "file assets/a.js"),
        ("/uploads/a.png", "file uploads/a.png"),
        ("/uploads/short-url/b.png", "rails /uploads/short-url/b.png"),
        ("/uploads/a.pdf", "rails /uploads/a.pdf"),
        ("/uploads/a.pdf/", "rails /uploads/a.pdf/"),
        ("/downloads/uploads/a.pdf", "404"),
        ("/backups/a.tar", "404"),
        ("//backups/a.tar", "404"),
        ("/downloads/backups/a.tar", "404"),
    ]);
    let download = Message::get("/admin/backups/a.tar")
        .field("reply-x-accel-redirect", "/downloads/backups/a.tar");
    assert_eq!(site.fetch(download).text(), "file backups/a.tar");
    let forged = site.fetch(Message::get("/").field("x-accel-mapping", "/=/downloads/"));
    let mapping = Some("var/www/discourse/public/=/downloads/");
    assert_fields(&forged, &[("got-x-accel-mapping", mapping)]);
}

#[test]
fn harbor() {
    let site = Recipe::new("Harbor")
        .backend("http://portal:8080", "portal")
        .backend("http://core:8080", "core")
        .start();
    site.assert_answers(&[
        ("/harbor/projects", "portal /harbor/projects"),
        ("/v2/", "core /v2/"),
        (
            "PATCH /v2/a%2Fb/blobs/uploads/1",
            "core /v2/a%2Fb/blobs/uploads/1",
        ),
        ("/api/v2.0/users", "core /api/v2.0/users"),
        ("POST /c/login", "core /c/login"),
        ("/service/token", "core /service/token"),
        ("/v1/_ping", "404"),
        ("POST /service/notifications/jobs/1", "403"),
        ("POST /service//notifications", "403"),
    ]);
    let cookie = |target| site.fetch(Message::get(target).field("reply-set-cookie", "sid=1"));
    let portal = [
        ("set-cookie", Some("sid=1; Secure; HttpOnly")),
        ("x-frame-options", Some("DENY")),
    ];
    assert_fields(&cookie("/"), &portal);
    assert_fields(
        &cookie("/c/login"),
        &[("set-cookie", Some("sid=1; Secure"))],
    );
}

#[test]
fn odoo() {
    let site = Recipe::new("Odoo")
        .backend("http://127.0.0.1:8069", "odoo")
        .backend("http://127.0.0.1:8072", "chat")
        .start();
    site.assert_answers(&[
        ("/odoo", "odoo /odoo"),
        ("/websocket?version=1", "chat /websocket?version=1"),
        ("POST /web/database/drop", "403"),
    ]);
    let login = Message::get("/web/login").field("reply-set-cookie", "session_id=1");
    let login = site.fetch(login.field("reply-set-cookie", "lang=en"));
    let cookies = ["session_id=1; Secure; SameSite=Lax", "lang=en"];
    assert_eq!(login.fields.all("set-cookie"), cookies);
    let proxy_mode = [
        ("got-x-forwarded-host", Some("erp.example.com")),
        ("got-x-real-ip", Some("127.0.0.1")),
    ];
    assert_fields(&login, &proxy_mode);
}

#[test]
fn patroni() {
    // Each node has an address of its own, and all have the REST API on the same port.
    let at = |node: u8, port| SocketAddr::from(([127, 0, 0, node], port));
    let free = |node| std::net::TcpListener::bind(at(node, 0))?.local_addr();
    let (primary, api_port) = (Arc::new(AtomicU8::new(11)), free(11).unwrap().port());
    let mut recipe = Recipe::new("Patroni")
        .replace("[::]:5000", "127.0.0.1:0")
        .replace("[::]:5001", "127.0.0.1:0")
        .replace(
            "port = 8008",
            &format!("interval = '50ms', port = {api_port}"),
        );
    let mut nodes = Vec::new();
    for node in [11, 12] {
        let database = Backend::tcp_at(free(node).unwrap())
            .serve(move |socket| socket.send(&[node]).map(drop));
        recipe = recipe.replace(&format!("10.0.0.{node}:5432"), database.url());
        let (api, primary) = (Backend::tcp_at(at(node, api_port)), primary.clone());
        let api = HttpBackend::on(api, Protocol::Http).answer(move |check| {
            let is_primary = primary.load(SeqCst) == node;
            let role = if is_primary { "/primary" } else { "/replica" };
            Message::response(if check.target == role { 200 } else { 503 })
        });
        nodes.push((database, api));
    }
    let site = recipe.start();
    let &[.., writes, reads] = &site.server.addresses[..] else {
        panic!("a port is missing");
    };
    let reached = || [writes, reads].map(|port| read_to_end(dial(port)).0);
    for _ in 0..4 {
        assert_eq!(reached(), [[11], [12]]);
    }
    primary.store(12, SeqCst);
    wait_until("the ports follow the failover", || {
        reached() == [[12], [11]]
    });
}
