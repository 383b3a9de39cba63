//! Answers with a fixed text.

use anyhow::{Result, bail};
use bytes::Bytes;
use manyshake_http::{Cause, Response};
use std::fmt;

/// A route's `reply`.
pub struct FixedReply(Response, Bytes);

impl FixedReply {
    /// With no `body`, it names the status.
    pub fn new(status: u16, body: Option<String>) -> Result<Self> {
        let body = body.map(Bytes::from);
        let (mut response, body) = match status {
            ..200 | 600.. => bail!("give `reply` a status from 200 to 599"),
            204 | 205 | 304 if body.is_some() => bail!("a reply with status {status} has no body"),
            204 | 205 | 304 => (
                Response {
                    length: (status == 205).then_some(0),
                    ..Response::new(status)
                },
                Bytes::new(),
            ),
            _ => Response::plain(status, body),
        };
        response.cause = response.cause.and(Some(Cause::FixedReply));
        Ok(Self(response, body))
    }

    pub(super) fn response(&self) -> (Response, Bytes) {
        (self.0.clone(), self.1.clone())
    }
}

impl fmt::Display for FixedReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a fixed reply with status {}", self.0.status)
    }
}
