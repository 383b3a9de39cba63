//! Why a request is not let in, and what it is told.

use bytes::Bytes;
use manyshake_http::{Cause, Response};
use manyshake_metrics::Event;
use std::time::Duration;

pub enum Denial<'a> {
    Address,
    /// With the time until a request would pass.
    Rate(Duration),
    /// With the challenge.
    Password(&'a str),
    /// The password could not be checked now.
    Busy,
    Body,
}

impl Denial<'_> {
    pub fn event(&self) -> Event {
        match self {
            Self::Address => Event::RefusedAddress,
            Self::Rate(_) => Event::RefusedRate,
            Self::Password(_) => Event::RefusedPassword,
            Self::Busy => Event::RefusedHashing,
            Self::Body => Event::RefusedBody,
        }
    }

    pub fn cause(&self) -> Cause {
        match self {
            Self::Address => Cause::AddressDenied,
            Self::Rate(_) => Cause::RateLimit,
            Self::Password(_) => Cause::BasicAuth,
            Self::Busy => Cause::BasicAuthBusy,
            Self::Body => Cause::BodyTooLarge,
        }
    }

    pub fn response(&self) -> (Response, Bytes) {
        let retry_after = |seconds: u128| Some(("Retry-After", seconds.to_string()));
        let (status, field) = match *self {
            Self::Address => (403, None),
            Self::Rate(wait) => (429, retry_after(wait.as_nanos().div_ceil(1_000_000_000))),
            Self::Password(challenge) => (401, Some(("WWW-Authenticate", challenge.into()))),
            Self::Busy => (503, retry_after(1)),
            Self::Body => (413, None),
        };
        let (mut response, body) = Response::error(status, self.cause());
        if let Some((name, value)) = field {
            response.fields.push(name, value);
        }
        (response, body)
    }
}
