//! HTTP/2 (RFC 9113), on the `h2` crate.

mod convert;
mod exchange;
mod origin;
mod output;
mod server;
mod watch;
mod wire;

pub use origin::{Connection, Stream};
pub use server::serve;

use crate::{Error, Piece};
use bytes::Bytes;
use h2::{RecvStream, SendStream};
use std::task::{Context, Poll, ready};

/// The streams that a connection may have open.
const MOST_STREAMS: u32 = 100;
/// How much of a body a peer may send ahead on one stream.
const STREAM_WINDOW: u32 = 256 << 10;

/// The next piece of `body`: all the DATA that has come, up to about `appetite` bytes. The peer
/// may then send as much again. The `h2` crate has checked the body against its `content-length`.
fn poll_piece(
    body: &mut RecvStream,
    cx: &mut Context<'_>,
    appetite: usize,
) -> Poll<Result<Piece, Error>> {
    let mut frames: Vec<Bytes> = Vec::new();
    let (mut len, mut end) = (0, None);
    while len < appetite && end.is_none() {
        if body.is_end_stream() {
            end = Some(Default::default());
            break;
        }
        match body.poll_data(cx) {
            Poll::Ready(Some(Ok(frame))) => {
                len += frame.len();
                frames.push(frame);
            }
            // An error is given again at the next call, after the data that came before it.
            Poll::Pending | Poll::Ready(Some(Err(_))) if len > 0 => break,
            Poll::Pending => return Poll::Pending,
            Poll::Ready(Some(Err(error))) => return Poll::Ready(Err(error.into())),
            Poll::Ready(None) => {
                let trailers = ready!(body.poll_trailers(cx))?;
                end = Some(trailers.as_ref().map(convert::fields).unwrap_or_default());
            }
        }
    }
    if len > 0 {
        // It fails only if the stream is gone, which the next call finds.
        let _ = body.flow_control().release_capacity(len);
    }
    let data = match &mut frames[..] {
        [only] => std::mem::take(only),
        _ => frames.concat().into(),
    };
    Poll::Ready(Ok(Piece { data, end }))
}

/// Gives `stream` up to `limit` bytes of `piece`, and the piece's end once they are the last.
/// Returns whether nothing of the piece is left.
fn send_part(
    stream: &mut SendStream<Bytes>,
    piece: &mut Piece,
    limit: usize,
) -> Result<bool, Error> {
    let data = piece.data.split_to(limit.min(piece.data.len()));
    let is_all = piece.data.is_empty();
    match piece.end.as_ref().filter(|_| is_all) {
        Some(trailers) if trailers.is_empty() => stream.send_data(data, true)?,
        trailers => {
            if !data.is_empty() {
                stream.send_data(data, false)?;
            }
            if let Some(trailers) = trailers {
                stream.send_trailers(convert::header_map(trailers)?)?;
            }
        }
    }
    Ok(is_all)
}
