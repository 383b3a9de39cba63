//! HTTP/3 (RFC 9114), on the streams of a QUIC connection.

mod client;
mod control;
pub mod frame;
pub mod head;
mod input;
mod lifecycle;
pub mod qpack;
mod responses;
mod server;
mod table;
mod unwanted;

pub use control::send_settings;
pub use server::serve;

use crate::Limits;
use manyshake_quic_proto::{Connection, StreamLimits};
use std::task::Context;

/// The protocol's name in a TLS handshake.
pub const ALPN: &[u8] = b"h3";

/// The limits on streams that the server counts on.
pub fn stream_limits(limits: &Limits) -> StreamLimits {
    StreamLimits {
        // New streams are granted only once more than an eighth of these have ended, so this leaves a
        // client its full number at all times.
        bidi_streams: (limits.streams * 8).div_ceil(7),
        // A client needs three, and may try a few of kinds that we do not know (section 6.2).
        uni_streams: 8,
        stream_window: 256 << 10,
        // Heads count too, so a few stalled uploads must not use it up.
        connection_window: 2 << 20,
    }
}

/// A QUIC connection, with its socket and its timers.
pub trait QuicTransport {
    /// The server takes its events, and closes it.
    fn connection(&mut self) -> &mut Connection;

    /// Gives the connection the datagrams and timeouts that are due. Wakes the task when there
    /// are more.
    fn receive(&mut self, cx: &mut Context<'_>);

    /// Sends what the connection has to send, and sets its timer. If it stops because a stream has
    /// an event, it must be called again. Otherwise it wakes the task when it can go on.
    fn transmit(&mut self, cx: &mut Context<'_>);
}

/// Why a stream or a connection ends (section 8.1, and RFC 9204, section 6).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Code {
    NoError = 0x100,
    InternalError = 0x102,
    StreamCreationError = 0x103,
    ClosedCriticalStream = 0x104,
    FrameUnexpected = 0x105,
    FrameError = 0x106,
    ExcessiveLoad = 0x107,
    IdError = 0x108,
    SettingsError = 0x109,
    MissingSettings = 0x10a,
    RequestRejected = 0x10b,
    RequestCancelled = 0x10c,
    RequestIncomplete = 0x10d,
    MessageError = 0x10e,
    DecompressionFailed = 0x200,
    EncoderStreamError = 0x201,
    DecoderStreamError = 0x202,
}

impl From<Code> for u32 {
    fn from(code: Code) -> Self {
        code as Self
    }
}
