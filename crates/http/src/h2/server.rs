//! Serves the streams of one HTTP/2 connection, all in the connection's own task.

use super::exchange::{Exchange, Shared};
use super::wire::{Handle, Wire};
use super::{MOST_STREAMS, STREAM_WINDOW};
use crate::channel::yield_turn;
use crate::{Ending, Handler, Limits, Refused, Request, Transport};
use futures_util::stream::{FuturesUnordered, StreamExt};
use h2::Reason;
use h2::server::Builder;
use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

/// How much a client may send ahead on all its streams together.
const CONNECTION_WINDOW: u32 = 4 * STREAM_WINDOW;

/// `h2` charges up to 256 for each small DATA frame that waits to be read, and ends the connection
/// at this sum. It is enough for a stream's window full of 16-byte messages, as gRPC may send.
const SMALL_FRAME_BUDGET: usize = STREAM_WINDOW as usize / 16 * 256;

/// When the server winds down, a connection is closed once it has been idle for this long.
const CLOSING_GRACE: Duration = Duration::from_secs(1);

/// This long after the first GOAWAY, new streams are refused.
const LAST_CALL: Duration = Duration::from_secs(3);

/// Serves `io` until it is to be closed.
pub async fn serve(io: &mut dyn Transport, handler: &impl Handler, limits: &Limits) -> Ending {
    let wire = RefCell::new(Wire::new(io));
    let handshake = Builder::new()
        .max_concurrent_streams(MOST_STREAMS)
        // One read may hold a page's requests and their cancellation too.
        .max_pending_accept_reset_streams(MOST_STREAMS as usize)
        .max_header_list_size(u32::try_from(limits.head_bytes).unwrap_or(u32::MAX))
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .data_frame_budget(SMALL_FRAME_BUDGET)
        .handshake(Handle(&wire));
    let mut handshake = pin!(handshake);
    // Our SETTINGS go out at once, since a client may wait for them.
    let handshake = poll_fn(|cx| {
        let result = handshake.as_mut().poll(cx);
        if result.is_pending() {
            let _ = wire.borrow_mut().poll_send(cx);
        }
        result
    });
    let Ok(Ok(mut connection)) = timeout(limits.head_time, handshake).await else {
        return Ending::Clean;
    };

    let shared = Shared::default();
    let mut streams = FuturesUnordered::new();
    let (mut timer, mut last_busy) = (pin!(sleep(limits.idle_time)), Instant::now());
    let mut closing_since = None;
    let farewell = poll_fn(|cx| {
        if closing_since.is_none() && handler.is_closing() {
            last_busy = *closing_since.insert(Instant::now());
            // Two GOAWAYs, a round trip apart, so that no request on its way is lost.
            connection.graceful_shutdown();
        }
        let round = loop {
            let mut is_busy = !streams.is_empty();
            while let Poll::Ready(Some(())) = streams.poll_next_unpin(cx) {}
            let room = wire.borrow().room();
            let round = shared.output.borrow_mut().send(cx, room);
            wire.borrow_mut()
                .watch
                .credit(round.frames + shared.answered.take(), round.bytes);

            // This has `h2` write what it was given, and read what has come.
            let mut has_accepted = false;
            while let Poll::Ready(accepted) = connection.poll_accept(cx) {
                let Some(Ok((request, mut respond))) = accepted else {
                    return Poll::Ready(None);
                };
                // Cancelled already, or its body has proved malformed.
                if respond
                    .poll_reset(&mut Context::from_waker(Waker::noop()))
                    .is_ready()
                {
                    continue;
                }
                // `h2` takes streams for as long as the client leaves that PING unanswered.
                let is_late = closing_since.is_some_and(|since| since.elapsed() > LAST_CALL);
                if is_late || !shared.output.borrow_mut().make_room() {
                    respond.send_reset(Reason::REFUSED_STREAM);
                    continue;
                }
                streams.push(exchange(
                    Exchange::new(&shared, limits, request, respond),
                    handler,
                ));
                has_accepted = true;
            }
            let wire = &mut *wire.borrow_mut();
            if wire.is_flooded {
                return Poll::Ready(Some(Reason::ENHANCE_YOUR_CALM));
            }
            for (id, priority) in wire.watch.updates.drain(..) {
                shared.output.borrow_mut().update(id, priority);
            }
            is_busy |= round.frames > 0;
            if is_busy {
                last_busy = Instant::now();
            }
            let may_have_window = std::mem::take(&mut wire.has_read) && round.is_stalled;
            if !has_accepted && !may_have_window {
                break round;
            }
        };

        let wire = &mut *wire.borrow_mut();
        match wire.poll_send(cx) {
            Poll::Ready(Err(_)) => return Poll::Ready(None),
            Poll::Ready(Ok(())) if round.has_more => return yield_turn(cx),
            _ => {}
        }
        let idle_from = if streams.is_empty() {
            last_busy
        } else {
            Instant::now()
        };
        let head_deadline = wire.watch.head_began.map(|began| began + limits.head_time);
        // A client that sleeps does not answer the PING between the two.
        let idle_time = if closing_since.is_some() {
            CLOSING_GRACE.min(limits.idle_time)
        } else {
            limits.idle_time
        };
        timer
            .as_mut()
            .reset(head_deadline.unwrap_or(idle_from + idle_time));
        timer.as_mut().poll(cx).map(|()| Some(Reason::NO_ERROR))
    })
    .await;

    if let Some(reason) = farewell {
        connection.abrupt_shutdown(reason);
    }
    drop(streams);
    let last_words = poll_fn(|cx| {
        let _ = connection.poll_closed(cx);
        wire.borrow_mut().poll_send(cx)
    });
    let _ = timeout(limits.head_time, last_words).await;
    // Each stream has an end of its own, so no close can make a short response look whole.
    Ending::Clean
}

/// Not an `async fn`, which would hold its arguments twice. Many of these are under way at once,
/// and their size shows in the cache.
#[allow(clippy::manual_async_fn)]
fn exchange(
    (mut client, request): (Exchange<'_>, Result<Request, Refused>),
    handler: &impl Handler,
) -> impl Future<Output = ()> {
    async move {
        match request {
            Ok(request) => handler.handle(request, &mut client).await,
            Err(refused) => handler.refuse(refused, &mut client).await,
        }
    }
}
