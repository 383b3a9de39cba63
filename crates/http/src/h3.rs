//! HTTP/3 (RFC 9114), on the streams of a `quinn-proto` connection.

mod control;
mod exchange;
pub mod frame;
pub mod head;
mod input;
mod life;
mod output;
pub mod qpack;
mod server;
mod slot;
mod table;

pub use server::serve;

use quinn_proto::{Connection, TransportConfig, VarInt};
use std::task::Context;

/// The protocol's name in a TLS handshake.
pub const ALPN: &[u8] = b"h3";

/// The requests that a connection may have open. quinn-proto grants new streams only once more than
/// an eighth of these have ended, so this leaves a client the 100 of section 6.1 at all times.
const MOST_STREAMS: u32 = 115;
/// A client needs three, and may try a few of kinds that we do not know (section 6.2).
const MOST_ONE_WAY_STREAMS: u32 = 8;
/// How much a client may send ahead on one stream.
const STREAM_WINDOW: u32 = 256 << 10;
/// On all streams together. Heads count too, so a few stalled uploads must not use it up.
const CONNECTION_WINDOW: u32 = 8 * STREAM_WINDOW;

/// A QUIC connection, with its socket and its timers.
pub trait Link {
    /// The server takes its events, and closes it.
    fn connection(&mut self) -> &mut Connection;

    /// Gives the connection the datagrams and timeouts that are due. Wakes the task when there
    /// are more.
    fn receive(&mut self, cx: &mut Context<'_>);

    /// Sends what the connection has to send, and sets its timer. If it stops short, it wakes the
    /// task when it can go on.
    fn transmit(&mut self, cx: &mut Context<'_>);
}

/// Sets the limits on streams that the server counts on.
pub fn configure(transport: &mut TransportConfig) {
    transport
        .max_concurrent_bidi_streams(MOST_STREAMS.into())
        .max_concurrent_uni_streams(MOST_ONE_WAY_STREAMS.into())
        .stream_receive_window(STREAM_WINDOW.into())
        .receive_window(CONNECTION_WINDOW.into())
        .send_fairness(true)
        .datagram_receive_buffer_size(None);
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

impl From<Code> for VarInt {
    fn from(code: Code) -> Self {
        Self::from_u32(code as u32)
    }
}
