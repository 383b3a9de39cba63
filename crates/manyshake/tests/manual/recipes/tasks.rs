//! The recipes for common tasks.

use super::rig::*;
use crate::support::http::*;
use crate::support::*;
use std::io::{Read, Write};

const FOR_A_YEAR: Option<&str> = Some("public, max-age=31536000, immutable");

#[test]
fn a_single_page_app() {
    let site = Recipe::new("A single-page app")
        .files("var/www/app", &["index.html", "assets/a1.js", ".env"])
        .start();
    site.assert_answers(&[
        ("/", "file index.html"),
        ("/users/7?tab=1", "file index.html"),
        ("/.env", "file index.html"),
        ("/assets/a1.js", "file assets/a1.js"),
        ("/assets/gone.js", "404"),
    ]);
    assert_fields(
        &site.get("/users/7"),
        &[("cache-control", Some("no-cache"))],
    );
    assert_fields(&site.get("/assets/a1.js"), &[("cache-control", FOR_A_YEAR)]);
    assert_fields(
        &site.get("/assets/gone.js"),
        &[("cache-control", Some("no-cache"))],
    );
}

#[test]
fn an_api_under_a_prefix() {
    let site = Recipe::new("An API under a prefix")
        .files("var/www/app", &["index.html"])
        .backend("http://127.0.0.1:3000", "api")
        .start();
    site.assert_answers(&[
        ("/", "file index.html"),
        ("POST /api/users?a=1", "api /users?a=1"),
        ("/apis", "404"),
    ]);
    let login = Message::get("/api/login")
        .field("reply-location", "/home")
        .field("reply-set-cookie", "id=1; Path=/home");
    let mapped = [
        ("location", Some("/api/home")),
        ("set-cookie", Some("id=1; Path=/api/home")),
    ];
    assert_fields(&site.fetch(login), &mapped);
}

#[test]
fn gunicorn_or_rails() {
    let recipe = Recipe::new("gunicorn or Rails")
        .files("var/www/shop/public", &["logo.png", "500.html"])
        .files("run/shop", &["pid"]);
    let socket = Backend::unix(&recipe.path("run/shop/app.sock"));
    let site = recipe.start();
    let app = HttpBackend::on(socket, Protocol::Http).serve(|mut exchange| {
        let request = exchange.whole_request();
        // Dropping the exchange unanswered is a crash.
        if request.target != "/crash" {
            exchange.respond(&Message::ok(format!("app {}", request.target)));
        }
    });
    site.assert_answers(&[
        ("/logo.png", "file logo.png"),
        ("/", "app /"),
        ("POST /logo.png", "app /logo.png"),
    ]);
    let crash = site.fetch_by(Version::Http1, &Message::post("/crash"));
    assert_eq!((crash.status, crash.text()), (502, "file 500.html"));
    drop(app);
}

#[test]
fn redirects() {
    let site = Recipe::new("Redirects")
        .backend("http://127.0.0.1:3000", "app")
        .start();
    site.assert_answers(&[
        ("/a", "app /a"),
        ("/old/a?b", "301 /new/a?b"),
        ("POST /old/a", "308 /new/a"),
        ("/2024/05/hello", "301 /posts/hello"),
    ]);
    let www = site.fetch(Message::get("/a?b").host("www.example.com"));
    assert_eq!(summary(&www), "301 https://example.com/a?b");
}

#[test]
fn websockets() {
    let chat = HttpBackend::new(Protocol::Http).serve(|mut exchange| {
        let switch = Message::response(101).field("connection", "upgrade");
        exchange.respond(&switch.field("upgrade", "websocket"));
        while let Ok(Some(piece)) = exchange.piece() {
            exchange.send(piece);
        }
    });
    let site = Recipe::new("WebSockets")
        .backend("http://127.0.0.1:3000", "app")
        .stand_in("http://127.0.0.1:4000", chat)
        .start();
    site.assert_answers(&[("/", "app /")]);
    let upgrade = Message::get("/socket").host("chat.example.com");
    let upgrade = upgrade
        .field("connection", "upgrade")
        .field("upgrade", "websocket");
    let mut connection = site.connect(Version::Http1, "localhost");
    let mut tunnel = connection.send(&upgrade);
    assert_eq!(tunnel.head().status, 101);
    tunnel.send("ping");
    tunnel.assert_receives("ping");
}

#[test]
fn grpc() {
    let site = Recipe::new("gRPC")
        .backend("http://127.0.0.1:3000", "app")
        .service("h2c://127.0.0.1:50051", |call| {
            Message::ok(call.body).trailer("grpc-status", "0")
        })
        .start();
    site.assert_answers(&[("POST /shop.Orders/List", "app /shop.Orders/List")]);
    let call = Message::post("/shop.Orders/List").field("content-type", "application/grpc+proto");
    let answer = site.fetch_by(
        Version::Http2,
        &call.field("te", "trailers").body("message"),
    );
    assert_eq!(answer.text(), "message");
    assert_eq!(answer.trailers.get("grpc-status"), Some("0"));
}

#[test]
fn an_internal_port_without_tls() {
    let site = Recipe::new("An internal port without TLS")
        .replace("127.0.0.1:8081", "127.0.0.1:0")
        .backend("http://127.0.0.1:3000", "public")
        .backend("http://127.0.0.1:9000", "internal")
        .start();
    site.assert_answers(&[("/", "public /")]);
    let plain = RawHttp1::new(dial(site.server.addresses[1]));
    plain.write("GET / HTTP/1.1\r\nHost: www.example.com\r\n\r\n");
    assert_eq!(plain.response().text(), "internal /");
}

#[test]
fn tls_passthrough() {
    let vault = Backend::tcp();
    let site = Recipe::new("TLS passthrough")
        .backend("http://127.0.0.1:3000", "www")
        .replace("10.0.0.5:8200", vault.url())
        .start();
    site.assert_answers(&[("/", "www /")]);
    let tls = Tls::new().name("vault.example.com");
    let mut client = tls.over(dial(site.server.address));
    let hello = client.unsent();
    client.socket.write_all(&hello).unwrap();
    assert_same(&read_exactly(&mut vault.accept(), hello.len()), &hello);
}

#[test]
fn postgresql() {
    const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];
    let database = Backend::saying("ready");
    let site = Recipe::new("PostgreSQL")
        .replace("[::]:5432", "127.0.0.1:0")
        .replace("10.0.0.11:5432", database.url())
        .start();
    let (mut socket, mut answer) = (dial(*site.server.addresses.last().unwrap()), [0]);
    socket.write_all(&SSL_REQUEST).unwrap();
    socket.read_exact(&mut answer).unwrap();
    assert_eq!(&answer, b"S");
    let client = Tls::new().name("db.example.com").over(socket).handshake();
    assert_eq!(read_to_end(client.unwrap()).0, b"ready");
}
