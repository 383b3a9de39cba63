//! The one request, and the check of its response.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use h2::client::SendRequest;
use rustls::pki_types::CertificateDer;
use std::net::SocketAddr;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;

pub struct Site {
    pub address: SocketAddr,
    pub url: http::Uri,
    pub ca: CertificateDer<'static>,
    pub body: Vec<u8>,
}

impl Site {
    pub fn name(&self) -> Result<&str> {
        self.url.host().context("the URL has no host")
    }

    pub async fn get_h1(&self, stream: &mut TlsStream<TcpStream>) -> Result<()> {
        let (path, name) = (self.url.path(), self.name()?);
        let request = format!("GET {path} HTTP/1.1\r\nHost: {name}\r\nUser-Agent: visits\r\n\r\n");
        stream.write_all(request.as_bytes()).await?;
        stream.flush().await?;
        let mut received = Vec::with_capacity(4096);
        loop {
            let count = stream.read_buf(&mut received).await?;
            ensure!(count > 0, "the response is cut short");
            let mut fields = [httparse::EMPTY_HEADER; 32];
            let mut response = httparse::Response::new(&mut fields);
            if let httparse::Status::Complete(head_len) = response.parse(&received)? {
                let (status, body) = (response.code.unwrap_or(0), &received[head_len..]);
                if status != 200 || body.len() >= self.body.len() {
                    return self.check(status, body);
                }
            }
        }
    }

    pub async fn get_h2(&self, sender: &mut SendRequest<Bytes>) -> Result<()> {
        let request = http::Request::get(self.url.clone()).header("user-agent", "visits");
        std::future::poll_fn(|cx| sender.poll_ready(cx)).await?;
        let (response, _) = sender.send_request(request.body(())?, true)?;
        let (head, mut stream) = response.await?.into_parts();
        let mut body = Vec::new();
        while let Some(data) = stream.data().await.transpose()? {
            stream.flow_control().release_capacity(data.len())?;
            body.extend(data);
        }
        self.check(head.status.as_u16(), &body)
    }

    fn check(&self, status: u16, body: &[u8]) -> Result<()> {
        ensure!(status == 200, "the status is {status}");
        ensure!(body == self.body, "a response has the wrong bytes");
        Ok(())
    }
}
