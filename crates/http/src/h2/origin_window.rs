//! Grows the receive windows of a connection to a backend.
//!
//! The `h2` crate gives all streams of a connection one size of window. So a connection whose
//! windows have grown takes fewer streams, and the pool opens another: together they never exceed
//! the connection's window, and a slow client holds up no other.

use super::STREAM_WINDOW;
use super::origin_io::OriginIo;
use super::window::{MAX_STREAM_WINDOW, WindowTuner};
use h2::Ping;
use manyshake_budget::Permit;
use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::time::Duration;
use tokio::time::Instant;

/// On one connection, while its windows have their first size.
pub(super) const MAX_STREAMS: u32 = 100;
pub(super) const CONNECTION_WINDOW: u32 = MAX_STREAMS * STREAM_WINDOW;
/// A change takes a round trip, so it is a large one.
const GROWTH_FACTOR: u32 = 4;
/// An idle connection keeps its size for a download that follows another within this time.
const KEEP_TIME: Duration = Duration::from_secs(1);

/// What a connection, its streams and its task share.
pub(super) struct OriginWindow {
    pub(super) streams: u32,
    /// Of each stream's window.
    size: u32,
    growth: Permit,
    rtt: Option<Duration>,
    /// When the last stream ended that had more than a first window of data.
    last_download: Option<Instant>,
    driver: Waker,
}

impl OriginWindow {
    pub(super) fn new() -> Self {
        Self {
            streams: 0,
            size: STREAM_WINDOW,
            growth: Permit::default(),
            rtt: None,
            last_download: None,
            driver: Waker::noop().clone(),
        }
    }

    /// Whether one more stream can have a window. If so, that is now reserved.
    pub(super) fn has_room(&mut self) -> bool {
        let is_recent = |time: Instant| time.elapsed() < KEEP_TIME;
        if self.streams == 0
            && self.size > STREAM_WINDOW
            && !(self.last_download.is_some_and(is_recent) && self.reserve(1, self.size))
        {
            self.resize(STREAM_WINDOW);
        }
        self.reserve(self.streams + 1, self.size)
    }

    pub(super) fn on_stream_opened(&mut self) {
        self.has_room();
        self.streams += 1;
    }

    /// The stream has had `len` bytes in all.
    pub(super) fn on_stream_closed(&mut self, len: u64) {
        if len > STREAM_WINDOW.into() {
            self.last_download = Some(Instant::now());
        }
        self.streams -= 1;
        self.reserve(self.streams, self.size);
    }

    /// The reader of a stream has taken `len` bytes.
    pub(super) fn on_taken(&mut self, tuner: &mut WindowTuner, len: usize) {
        if (self.rtt).is_some_and(|rtt| tuner.is_too_small(self.size, len, rtt)) {
            let most = (CONNECTION_WINDOW / self.streams).min(MAX_STREAM_WINDOW);
            let size = (GROWTH_FACTOR * self.size).min(most);
            if size > self.size && self.reserve(self.streams, size) {
                self.resize(size);
            }
        }
    }

    fn resize(&mut self, size: u32) {
        self.size = size;
        self.driver.wake_by_ref();
    }

    /// Returns whether so many `streams` can have windows of `size`.
    fn reserve(&mut self, streams: u32, size: u32) -> bool {
        let (streams, has) = (streams as usize, self.growth.bytes());
        match streams * (size - STREAM_WINDOW) as usize {
            _ if streams * size as usize > CONNECTION_WINDOW as usize => return false,
            wanted if wanted > has => return self.growth.try_grow(wanted - has),
            wanted if wanted < has => self.growth.shrink(has - wanted),
            _ => {}
        }
        true
    }
}

/// Runs `connection` to its end, times one PING on it, and tells the backend each new size.
pub(super) async fn drive(
    mut connection: h2::client::Connection<OriginIo>,
    io: OriginIo,
    window: Rc<RefCell<OriginWindow>>,
) {
    let (began, mut told) = (Instant::now(), STREAM_WINDOW);
    let mut ping = connection.ping_pong();
    ping.take_if(|ping| ping.send_ping(Ping::opaque()).is_err());
    poll_fn(|cx| {
        let window = &mut *window.borrow_mut();
        window.driver.clone_from(cx.waker());
        // It is refused until the last has been acknowledged, which the poll may find.
        let mut tell = |connection: &mut h2::client::Connection<_>| {
            let is_new =
                told != window.size && connection.set_initial_window_size(window.size).is_ok();
            told = if is_new { window.size } else { told };
            is_new
        };
        tell(&mut connection);
        while Pin::new(&mut connection).poll(cx).is_pending() {
            if !tell(&mut connection) {
                if ping.take_if(|ping| ping.poll_pong(cx).is_ready()).is_some() {
                    window.rtt = Some(began.elapsed());
                }
                io.send_batch(cx);
                return Poll::Pending;
            }
        }
        Poll::Ready(())
    })
    .await;
}
