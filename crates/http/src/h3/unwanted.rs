//! The rest of requests that have been answered without it (RFC 9114, section 4.1).

use super::Code;
use manyshake_quic_proto::{StreamId, StreamRead, Streams};
use std::time::Duration;
use tokio::time::Instant;

/// Chromium looks for a response only once it has written all of the request, and waits for ever
/// if STOP_SENDING interrupts that. So a browser may go on with its upload for this long.
const BROWSER_LINGER: Duration = Duration::from_secs(30);

/// Each stream, and the time before which it is not stopped.
#[derive(Default)]
pub(super) struct UnwantedBodies(Vec<(StreamId, Option<Instant>)>);

impl UnwantedBodies {
    pub(super) fn add(&mut self, id: StreamId, is_browser: bool) {
        let deadline = is_browser.then(|| Instant::now() + BROWSER_LINGER);
        self.0.push((id, deadline));
    }

    /// Drops what has come. STOP_SENDING waits until the response is acknowledged, since a client
    /// may take one that overtakes it for a failure.
    pub(super) fn discard(&mut self, streams: &mut Streams) {
        self.0.retain(|&(id, deadline)| {
            let is_unfinished = loop {
                match streams.read(id, usize::MAX) {
                    StreamRead::Item(_) => {}
                    end => break end == StreamRead::Blocked,
                }
            };
            let may_go_on =
                streams.is_sending(id) || deadline.is_some_and(|it| Instant::now() < it);
            if !may_go_on {
                streams.stop(id, Code::NoError.into());
            }
            is_unfinished && may_go_on
        });
    }
}
