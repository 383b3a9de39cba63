//! One model of requests and responses, with HTTP/1.1, 2 and 3 behind it.
//!
//! A server ([`h1::serve`], [`h2::serve`], [`h3::serve`]) gives each [`Request`] to a [`Handler`],
//! with the [`Client`] that sent it. A backend is an [`Origin`]. Both are [`Channel`]s, and a
//! [`Pump`] moves a body from one to the other a piece at a time.

#![forbid(unsafe_code)]

mod allowance;
mod appetite;
mod channel;
mod coding;
mod draft;
mod fields;
pub mod h1;
pub mod h2;
pub mod h3;
mod message;
pub mod path;
mod priority;
mod read_buffer;
mod section;
mod target;

pub use channel::{
    Channel, Client, Ending, Error, Handler, Limits, Origin, Piece, Presence, Pump, PumpError,
    Transport,
};
pub use fields::Fields;
pub use http::Method;
pub use message::{Handshake, Length, Refused, Request, Response, Version};
