//! The page of a site that has nothing to serve.

use crate::support::http::{Message, Version};
use crate::support::*;

#[test]
fn a_browser_gets_html_and_a_tool_gets_text() {
    let server = Setup::site("", "").start();
    for version in Version::each() {
        for (accept, media_type, part) in [
            (
                "text/html,application/xhtml+xml,*/*;q=0.8",
                "text/html",
                "<h1>manyshake is working",
            ),
            ("*/*", "text/plain", "manyshake is working: "),
        ] {
            let page = version.fetch(&server, &Message::get("/").field("accept", accept));
            assert_contains(page.fields.get("content-type").unwrap(), media_type);
            assert_contains(page.text(), part);
        }
    }
}

#[test]
fn the_configuration_that_it_suggests_loads() {
    let server = Setup::site("", "").start();
    let page = Version::Http1.fetch(&server, &Message::get("/").field("accept", "text/html"));
    let config = page
        .text()
        .split("pre>")
        .nth(1)
        .unwrap()
        .trim_end_matches("</");
    let setup = Setup::new().file("site.pem", Key::P256.cert_pem(&["a.test"]));
    let setup = setup.file("site.key", Key::P256.key_pem()).config(config);
    assert_contains(&setup.run("check").succeeds(), "http://127.0.0.1:8080");
}
