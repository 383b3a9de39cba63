//! HTTP/1.1, for responses of a stated length.

use crate::client::{Site, TlsStream};
use anyhow::{Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};

pub async fn request(site: &Site, stream: &mut TlsStream) -> Result<()> {
    let (path, name) = (site.flags.url.path(), &site.name);
    let request = format!("GET {path} HTTP/1.1\r\nHost: {name}\r\nUser-Agent: load\r\n\r\n");
    stream.write_all(request.as_bytes()).await?;
    stream.flush().await?;
    let (status, start) = read_head(stream).await?;
    let mut expected = site.response(status)?;
    expected.take(&start)?;
    while !expected.is_whole() {
        let data = stream.fill_buf().await?;
        let len = data.len();
        ensure!(len > 0, "the response is cut short");
        expected.take(data)?;
        stream.consume(len);
    }
    Ok(())
}

/// The status, and what has come of the body.
async fn read_head(stream: &mut TlsStream) -> Result<(u16, Vec<u8>)> {
    let mut received = Vec::with_capacity(4096);
    loop {
        let count = stream.read_buf(&mut received).await?;
        ensure!(count > 0, "the response is cut short");
        let mut fields = [httparse::EMPTY_HEADER; 32];
        let mut response = httparse::Response::new(&mut fields);
        if let httparse::Status::Complete(len) = response.parse(&received)? {
            return Ok((response.code.unwrap_or(0), received[len..].into()));
        }
    }
}
