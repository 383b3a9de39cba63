//! The script that the manual shows.

use crate::markdown::page;
use crate::support::http::*;
use crate::support::*;

#[test]
fn it_lets_only_known_users_in() {
    let users =
        HttpBackend::new(Protocol::Http).answer(|request| match request.fields.get("cookie") {
            Some("id=1") => Message::ok("ann"),
            _ => Message::response(401),
        });
    let app = HttpBackend::new(Protocol::Http).answer(|request| {
        let refusal = Message::response(403).field("server", "app");
        refusal.body(request.fields.get("x-user").unwrap())
    });
    let sections = page("docs/scripts.md");
    let block = |language| sections[1].blocks_in(language).next().unwrap();
    let config = block("toml").replace("http://127.0.0.1:8080", app.url());
    let config = config.replace("http://127.0.0.1:9000", users.url());
    let setup = Setup::new().cert("example.pem", Key::P256, &["localhost"]);
    let server = setup.file("edge.lua", block("lua")).config(config).start();
    for version in Version::each() {
        let stranger = version.fetch(&server, &Message::get("/"));
        assert_eq!(
            (stranger.status, stranger.fields.get("location")),
            (302, Some("/login"))
        );
        let known = version.fetch(&server, &Message::get("/").field("cookie", "id=1"));
        assert_eq!((known.status, known.text()), (404, "ann"));
        assert_eq!(known.fields.get("server"), None);
    }
}
