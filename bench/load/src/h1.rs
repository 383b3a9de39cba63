//! HTTP/1.1, for bodies of a stated length.

use crate::client::TlsStream;
use anyhow::{Context, Result, ensure};
use tokio::io::AsyncBufReadExt;

pub fn head(request: &http::Request<()>) -> Result<Vec<u8>> {
    let (method, url) = (request.method(), request.uri());
    let (target, host) = url.path_and_query().zip(url.host()).context("a bad URL")?;
    let mut head = format!("{method} {target} HTTP/1.1\r\nhost: {host}\r\n");
    for (name, value) in request.headers() {
        head.extend([name.as_str(), ": ", value.to_str()?, "\r\n"]);
    }
    Ok((head + "\r\n").into())
}

/// Reads a response's head, and no more.
pub async fn read_status(stream: &mut TlsStream) -> Result<u16> {
    let mut head = Vec::with_capacity(512);
    while !head.ends_with(b"\r\n\r\n") {
        ensure!(
            stream.read_until(b'\n', &mut head).await? > 0,
            "the response is cut short"
        );
    }
    let mut fields = [httparse::EMPTY_HEADER; 32];
    let mut response = httparse::Response::new(&mut fields);
    response.parse(&head)?;
    response.code.context("the response has no status")
}
