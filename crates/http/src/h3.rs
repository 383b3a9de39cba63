//! HTTP/3 (RFC 9114), on the streams of a `quinn-proto` connection.

use quinn_proto::{Connection, TransportConfig};
use std::task::Context;

/// The protocol's name in a TLS handshake.
pub const ALPN: &[u8] = b"h3";

/// The requests that a connection may have open.
const MOST_STREAMS: u32 = 100;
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
