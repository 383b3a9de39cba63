//! `compress`, decoded by curl and Chromium.

use super::url;
use crate::chromium::Chromium;
use crate::program::run;
use crate::support::http::{HttpBackend, Message, Protocol};
use crate::support::*;

const CODINGS: [&str; 3] = ["gzip", "br", "zstd"];

fn text() -> String {
    (0..20_000)
        .map(|number| format!("line {number}\n"))
        .collect()
}

/// `/CODING` is sent in parts, in just that coding.
fn start(page: &str) -> (Server, HttpBackend) {
    let backend = HttpBackend::new(Protocol::Http).serve(|mut exchange| {
        exchange.whole_request();
        exchange.start_response(&Message::response(200).field("content-type", "text/plain"));
        (text().as_bytes().chunks(30_000)).for_each(|part| exchange.send(part));
        exchange.finish();
    });
    let to = backend.url();
    let route =
        |it| format!("[[site.route]]\npath = '/{it}'\nto = '{to}'\ncompress.encodings = '{it}'\n");
    let site = format!("root = 'www'\n{}", CODINGS.map(route).concat());
    let server = Setup::site("", &site).file("www/index.html", page).start();
    (server, backend)
}

#[test]
fn curl_decodes_every_coding() {
    let (server, _backend) = start("");
    for coding in CODINGS {
        for version in ["1.0", "1.1", "2"] {
            let curl = format!("curl -4sS --cacert ca.pem --compressed --http{version} -D -");
            let output = run(&server, &format!("{curl} {}{coding}", url(&server)));
            let (head, body) = output.split_once("\r\n\r\n").unwrap();
            assert_contains(&head.to_lowercase(), &format!("content-encoding: {coding}"));
            assert_same(body.as_bytes(), text().as_bytes());
        }
    }
}

#[test]
fn chromium_decodes_every_coding() {
    let (server, _backend) = start(
        r#"<script>
        const text = Array.from({ length: 20000 }, (_, number) => `line ${number}\n`).join("");
        for (const path of ["gzip", "br", "zstd"]) {
            const request = new XMLHttpRequest();
            request.open("GET", path, false);
            request.send();
            const coding = request.getResponseHeader("content-encoding");
            document.write(`${coding}=${request.responseText === text} `);
        }
        </script>"#,
    );
    let dom = Chromium::new(&server).dom(&url(&server));
    assert_contains(&dom, "gzip=true br=true zstd=true");
}
