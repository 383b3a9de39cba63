//! Repeats the datagram that closed a connection to whatever the client still sends (RFC 9000,
//! section 10.2.1). That would otherwise get a reset, in place of the reason.

use crate::router::Slot;
use std::future::poll_fn;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;
use tokio::task::spawn_local;
use tokio::time::timeout;

/// For a worker. They count against no other limit, and keep only their slot and one datagram.
const MOST_LINGERING: usize = 1024;
const SHORTEST: Duration = Duration::from_secs(1);
/// The client sets the length of a round trip.
const LONGEST: Duration = Duration::from_secs(3);

/// The datagram that closed a connection.
pub(crate) struct Farewell {
    pub(crate) peer: SocketAddr,
    pub(crate) local_ip: Option<IpAddr>,
    pub(crate) bytes: Vec<u8>,
}

pub(crate) fn start(slot: Slot, farewell: Box<Farewell>, round_trip: Duration) {
    let counted = slot.router.lingering.clone();
    if Rc::strong_count(&counted) > MOST_LINGERING {
        return;
    }
    slot.inbox.is_established.set(false);
    let mut heard = 0u64;
    let repeat = poll_fn(move |cx| {
        let (
            Farewell {
                peer,
                local_ip,
                bytes,
            },
            _,
        ) = (&*farewell, &counted);
        slot.inbox.register(cx.waker());
        while slot.inbox.pop().is_some() {
            heard += 1;
            if heard.is_power_of_two() {
                slot.port.send_one(*peer, *local_ip, bytes);
            }
        }
        Poll::<()>::Pending
    });
    spawn_local(timeout((SHORTEST + 3 * round_trip).min(LONGEST), repeat));
}
