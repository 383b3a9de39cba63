//! One model of requests and responses, with HTTP/1.1, 2 and 3 behind it.
//!
//! A server ([`h1::serve`], [`h2::serve`], [`h3::serve`]) gives each [`Request`] to a [`Handler`],
//! with the [`Client`] that sent it. A backend is an [`Origin`]. Both are [`Channel`]s, and a
//! [`Pump`] moves a body from one to the other a piece at a time.

#![forbid(unsafe_code)]

mod cause;
mod channel;
mod coding;
mod current;
pub mod fastcgi;
mod field_section;
mod fields;
mod flood;
mod goaway;
pub mod h1;
pub mod h2;
pub mod h3;
mod length;
mod message;
pub mod path;
mod priority;
mod pump;
mod read_ahead;
mod read_buffer;
mod read_size;
mod record;
mod request_id;
mod stream_tasks;
mod target;
mod task;
mod websocket;

pub use cause::Cause;
pub use channel::{
    Channel, Client, ClientStatus, Ending, Error, Handler, Limits, Origin, Piece, Transport,
};
pub use current::CurrentRequest;
pub use fields::Fields;
pub use http::Method;
pub use manyshake_os::stream::SpliceEnd;
pub use message::{
    InvalidRequest, Length, PendingHandshake, Request, Response, Version, is_authority,
};
pub use priority::Priority;
pub use pump::{Pump, PumpError};
pub use read_ahead::ReadAhead;
pub use record::{BackendRecord, RequestRecord};
pub use request_id::RequestId;
pub use task::poll_deadline;
