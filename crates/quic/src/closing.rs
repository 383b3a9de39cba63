//! Repeats the datagram that closed a connection to whatever the client still sends (RFC 9000,
//! section 10.2.1). That would otherwise get a reset, in place of the reason.

use crate::dispatcher::Registration;
use std::future::poll_fn;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;
use tokio::task::spawn_local;
use tokio::time::timeout;

/// For a worker. They count against no other limit, and keep little but one datagram.
const MAX_CLOSING: usize = 1024;
const MIN_CLOSING_TIME: Duration = Duration::from_secs(1);
/// The client sets the length of a round trip.
const MAX_CLOSING_TIME: Duration = Duration::from_secs(3);

/// The datagram that closed a connection.
pub(crate) struct CloseDatagram {
    pub(crate) peer: SocketAddr,
    pub(crate) local_ip: Option<IpAddr>,
    pub(crate) bytes: Vec<u8>,
}

pub(crate) fn start(entry: Registration, close_datagram: Box<CloseDatagram>, round_trip: Duration) {
    let counted = entry.dispatcher.closing_count.clone();
    if Rc::strong_count(&counted) > MAX_CLOSING {
        return;
    }
    entry.queue.is_established.set(false);
    let mut heard = 0u64;
    let repeat = poll_fn(move |cx| {
        let _held = &counted;
        entry.queue.register(cx.waker());
        while entry.queue.pop().is_some() {
            heard += 1;
            if heard.is_power_of_two() {
                (entry.shared).send_one(
                    close_datagram.peer,
                    close_datagram.local_ip,
                    &close_datagram.bytes,
                );
            }
        }
        Poll::<()>::Pending
    });
    spawn_local(timeout(
        (MIN_CLOSING_TIME + 3 * round_trip).min(MAX_CLOSING_TIME),
        repeat,
    ));
}
