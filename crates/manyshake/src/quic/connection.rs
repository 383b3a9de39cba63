//! The life of one QUIC connection: the handshake, and then HTTP/3.

use super::Unproved;
use crate::access::Caller;
use crate::handshake::Failure;
use crate::server::{Seat, Server};
use crate::web::Visit;
use crate::worker::{Enrolment, Phase, Place, Worker};
use manyshake_http::h3::{self, Code};
use manyshake_quic::{Connection, Handshake, Link};
use manyshake_tls::Transport;
use manyshake_tls::quic::Agreed;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Context;
use std::time::Instant;
use tokio::time::{Sleep, sleep};

/// All that is held only until the handshake is over.
pub struct Start {
    pub peer: SocketAddr,
    pub local: Option<SocketAddr>,
    pub handshake: Box<Handshake>,
    /// The configuration that it is made under.
    pub server: Arc<Server>,
    pub place: Place,
    pub unproved: Option<Unproved>,
}

pub async fn serve(worker: Enrolment, start: Box<Start>) {
    worker.follow_phase().await;
    // Each part is boxed, so that an open connection has no room in it for the handshake.
    let Some((link, visit, unfinished)) = Box::pin(open(&worker, start)).await else {
        return;
    };
    let mut driver = Driver {
        link,
        visit: &visit,
        unfinished: Some(unfinished),
    };
    let limits = worker.server().limits;
    Box::pin(h3::serve(&mut driver, &visit, &limits)).await;
    driver.count_handshake();
    driver.link.linger();
}

async fn open(
    worker: &Worker,
    start: Box<Start>,
) -> Option<(Box<Link>, Visit<'_>, Box<Unfinished>)> {
    let accepted = worker.now_if_observed();
    let Start {
        peer,
        local,
        handshake,
        server,
        place,
        unproved,
    } = *start;
    let mut deadline = Box::pin(sleep(server.timeouts.handshake.0));
    let steps = pin!(shake_hands(worker, handshake, &place));
    let result = tokio::select! {
        biased;
        result = place.hold(steps) => result.unwrap_or(Err(Failure::Evicted)),
        () = &mut deadline => Err(Failure::TimedOut),
    };
    let (
        link,
        Agreed {
            site,
            hello,
            negotiated,
        },
    ) = result
        .inspect_err(|failure| failure.report(worker, Transport::Quic, peer))
        .ok()?;
    let caller = Caller::new(
        worker,
        accepted,
        peer,
        || local,
        Some((&hello, &negotiated)),
    );
    let mut visit = Visit::new(worker, Seat::new(&server, site), &hello, peer, negotiated);
    visit.caller = caller;
    visit.tcp_port = local.and_then(|local| local.port().try_into().ok());
    let unfinished = Box::new(Unfinished {
        accepted,
        deadline,
        _unproved: unproved,
    });
    Some((link, visit, unfinished))
}

/// Ends when requests can be read, which with early data is before the client's Finished.
async fn shake_hands(
    worker: &Worker,
    handshake: Box<Handshake>,
    place: &Place,
) -> Result<(Box<Link>, Agreed), Failure> {
    let explain = |failure| match worker.queue.has_refused() {
        true => Failure::SigningQueueFull,
        false => Failure::Quic(failure),
    };
    worker.note_flight();
    place.sign(worker.pace.gather_hellos()).await;
    let mut link = place.sign(handshake.start()).await.map_err(explain)?;
    loop {
        let agreed;
        (link, agreed) = place.sign(link.advance()).await.map_err(explain)?;
        if let Some(agreed) = agreed {
            return Ok((link, agreed));
        }
        link.exchange().await;
        worker.note_flight();
    }
}

/// The connection, as HTTP/3 sees it.
struct Driver<'a> {
    link: Box<Link>,
    visit: &'a Visit<'a>,
    unfinished: Option<Box<Unfinished>>,
}

/// A handshake that has yet to be counted.
struct Unfinished {
    accepted: Option<Instant>,
    deadline: Pin<Box<Sleep>>,
    _unproved: Option<Unproved>,
}

impl Driver<'_> {
    /// Once it has come to an end, good or bad.
    fn count_handshake(&mut self) {
        let (connection, worker) = (self.link.connection(), self.visit.worker);
        let is_over = connection.is_established() || connection.is_closed();
        let Some(unfinished) = self.unfinished.take_if(|_| is_over) else {
            return;
        };
        if connection.is_established() {
            worker.metrics.time_handshake(unfinished.accepted);
            worker
                .metrics
                .count_handshake(Transport::Quic, &self.visit.tls);
        } else if unfinished.deadline.is_elapsed() {
            Failure::TimedOut.count(worker);
        } else {
            Failure::Quic(manyshake_quic::Failure::Abandoned).count(worker);
        }
    }
}

impl h3::Link for Driver<'_> {
    fn connection(&mut self) -> &mut Connection {
        self.link.connection()
    }

    fn receive(&mut self, cx: &mut Context<'_>) {
        self.visit.worker.note_work();
        self.link.receive(cx);
        self.count_handshake();
        if let Some(unfinished) = &mut self.unfinished
            && unfinished.deadline.as_mut().poll(cx).is_ready()
        {
            self.link.connection().close(Code::NoError.into());
        }
        if self.link.is_retired() && self.visit.worker.phase() == Phase::Serving {
            self.visit.unseat();
        }
    }

    fn transmit(&mut self, cx: &mut Context<'_>) {
        self.link.transmit(cx);
    }
}
