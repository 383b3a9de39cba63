//! Variables, routes by condition, and rewrites.

mod conditions;
mod explain;
mod mapping;
mod properties;
mod rewrites;
mod settings;
mod variables;

use crate::support::http::{HttpBackend, Message, Protocol, RawHttp1, Version};
use crate::support::*;

/// `ann`, with the password `a`.
const USERS: &str = "ann:{SHA}hvfkN/qlp/zhXR3cuerq6jd2Z7g=\n";
const ANN: &str = "Basic YW5uOmE=";

/// Answers with the target as the body, and with each header of the request after a `seen-`. It also
/// sends each `X-Send-NAME` as `NAME`.
fn echo() -> HttpBackend {
    HttpBackend::new(Protocol::Http).answer(|request| {
        let response = Message::ok(&request.target).field("seen-host", &request.host);
        (request.fields.0.iter()).fold(response, |response, (name, value)| {
            match name.to_lowercase().strip_prefix("x-send-") {
                Some(name) => response.field(name, value),
                None => response.field(&format!("seen-{name}"), value),
            }
        })
    })
}

/// `ECHO` in `site` stands for the backend.
fn echoing(global: &str, site: &str) -> (Setup, HttpBackend) {
    let backend = echo();
    let setup = Setup::site(global, &site.replace("ECHO", backend.url()));
    (setup.file("users", USERS), backend)
}

/// The body of a 200, the `Location` of a redirect, or else the status.
fn outcome(response: &Message) -> String {
    match response.status {
        200 => response.text().into(),
        301 => format!("to {}", response.fields.get("location").unwrap()),
        status => status.to_string(),
    }
}

#[track_caller]
fn assert_outcomes(server: &Server, rows: &[(Message, &str)]) {
    for version in Version::each() {
        let mut client = version.connect(server);
        for (request, wanted) in rows {
            assert_eq!(outcome(&client.fetch(request)), *wanted, "{request:?}");
        }
    }
}

#[track_caller]
fn assert_gets(server: &Server, rows: &[(&str, &str)]) {
    let rows = rows
        .iter()
        .map(|&(target, wanted)| (Message::get(target), wanted));
    assert_outcomes(server, &Vec::from_iter(rows));
}

/// For what the clients of HTTP/2 and 3 will not send.
fn get_raw(server: &Server, target: &str) -> Message {
    RawHttp1::send(
        server,
        format!("GET {target} HTTP/1.1\r\nHost: localhost\r\n\r\n"),
    )
    .response()
}
