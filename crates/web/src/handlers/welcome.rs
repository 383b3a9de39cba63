//! The page of a site that has nothing to serve.

use bytes::Bytes;
use manyshake_http::{Request, Response};

const HTML: &str = include_str!("welcome.html");
const TEXT: &str = "manyshake is working: this site has nothing to serve yet.\n\n\
    To put it in front of your own server:\n\n    \
    manyshake serve --listen '[::]:443' --cert site.pem --key site.key --to http://127.0.0.1:8080\n";

/// HTML for a browser, which names that type, and text for a tool, which takes any.
pub fn response(request: &Request) -> (Response, Bytes) {
    let lists = request.fields.values("accept");
    let mut types = lists.flat_map(|list| list.split(|&byte| byte == b','));
    let (media_type, body) = match types.any(|it| it.trim_ascii().starts_with(b"text/html")) {
        true => ("text/html; charset=utf-8", HTML),
        false => ("text/plain; charset=utf-8", TEXT),
    };
    let mut head = Response::new(200);
    head.length = Some(body.len() as u64);
    head.fields.push("Content-Type", media_type);
    head.fields.push("Vary", "Accept");
    // The real site is to show as soon as it is there.
    head.fields.push("Cache-Control", "no-store");
    (head, body.into())
}
