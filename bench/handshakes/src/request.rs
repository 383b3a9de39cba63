//! The HTTP/1.1 request that may follow a handshake, and the check of its response.

use anyhow::{Result, ensure};

pub struct Request {
    pub head: Vec<u8>,
    body: Vec<u8>,
}

impl Request {
    /// `body` is what the response must hold.
    pub fn get(name: &str, path: &str, body: Vec<u8>) -> Self {
        let head = format!("GET {path} HTTP/1.1\r\nHost: {name}\r\n\r\n").into();
        Self { head, body }
    }

    /// Whether this is all of the response. It fails if it is the wrong one.
    pub fn is_answered(&self, received: &[u8]) -> Result<bool> {
        let mut fields = [httparse::EMPTY_HEADER; 32];
        let mut response = httparse::Response::new(&mut fields);
        let httparse::Status::Complete(head_len) = response.parse(received)? else {
            return Ok(false);
        };
        let (status, body) = (response.code.unwrap_or(0), &received[head_len..]);
        ensure!(status == 200, "the status is {status}");
        ensure!(self.body.starts_with(body), "the body is wrong");
        Ok(body.len() == self.body.len())
    }
}
