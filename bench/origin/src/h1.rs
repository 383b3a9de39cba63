//! HTTP/1.1 without pipelining, for bodies of a stated length.

use crate::{BUFFER_LEN, Files, check, echo};
use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64ct::{Base64, Encoding};
use bytes::Buf;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

pub async fn serve(mut stream: TcpStream, files: &Files) -> Result<()> {
    let mut buffer = Vec::with_capacity(BUFFER_LEN);
    while stream.read_buf(&mut buffer).await? > 0 {
        let mut fields = [httparse::EMPTY_HEADER; 32];
        let mut request = httparse::Request::new(&mut fields);
        let httparse::Status::Complete(head_len) = request.parse(&buffer)? else {
            continue;
        };
        let field = |name| {
            let found =
                (request.headers.iter()).find(|field| field.name.eq_ignore_ascii_case(name));
            str::from_utf8(found?.value).ok()
        };
        if let Some(key) = field("sec-websocket-key") {
            stream.write_all(upgrade(key).as_bytes()).await?;
            return echo(stream).await;
        }
        ensure!(field("transfer-encoding").is_none(), "no length is stated");
        let mut expected = &files.get(field("content-length").unwrap_or("0"))?[..];
        let body = files.response(request.path.context("no target")?).await?;
        check(&mut expected, &buffer[head_len..])?;
        while !expected.is_empty() {
            buffer.clear();
            ensure!(
                stream.read_buf(&mut buffer).await? > 0,
                "a body is cut short"
            );
            check(&mut expected, &buffer)?;
        }
        buffer.clear();
        let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", body.len());
        (stream.write_all_buf(&mut Buf::chain(head.as_bytes(), &body[..]))).await?;
    }
    Ok(())
}

/// RFC 6455, section 4.2.2.
fn upgrade(key: &str) -> String {
    let text = format!("{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11");
    let hash = Base64::encode_string(digest(&SHA1_FOR_LEGACY_USE_ONLY, text.as_bytes()).as_ref());
    format!(
        "HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: websocket\r\n\
         sec-websocket-accept: {hash}\r\n\r\n"
    )
}
