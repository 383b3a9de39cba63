//! The life of one QUIC connection: the handshake, and then HTTP/3.

use super::Arrival;
use crate::worker::Worker;
use manyshake_http::h3::{self, Code};
use manyshake_net::handshake::{self, HandshakeFailure};
use manyshake_net::{Admission, ConnectionGuard, HandshakePermit, ListenerId, Owner, Phase, Stage};
use manyshake_quic::{ConnectError, Connecting, Connection, ConnectionDriver};
use manyshake_tls::Transport;
use manyshake_tls::quic::HandshakeData;
use manyshake_web::{HttpConnection, SiteRef};
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::Context;
use std::time::Instant;
use tokio::time::{Sleep, sleep};

/// All that is held only until the handshake is over.
pub struct Accepted {
    pub peer: SocketAddr,
    pub listener: ListenerId,
    pub local: Option<SocketAddr>,
    pub handshake: Box<Connecting>,
    /// The configuration that it is made under.
    pub generation: u32,
    pub permit: HandshakePermit,
    pub admission: Admission,
    /// Counts it while its address may be forged.
    pub unvalidated: Option<Rc<()>>,
}

pub async fn serve(worker: ConnectionGuard<Worker>, start: Box<Accepted>) {
    worker.register_task().await;
    // Each part is boxed, so that an open connection has no room in it for the handshake.
    let Some(Some((driver, http, pending))) = worker.run(Box::pin(open(&worker, start))).await
    else {
        return;
    };
    let mut transport = H3Transport {
        driver,
        http: &http,
        pending: Some(pending),
    };
    let limits = worker.snapshot().limits;
    let serving = worker.run(Box::pin(h3::serve(&mut transport, &http, &limits)));
    if serving.await.is_none() {
        transport
            .driver
            .connection()
            .close(Code::ExcessiveLoad.into());
    }
    transport.count_handshake();
    transport.driver.linger();
}

async fn open(
    worker: &Worker,
    start: Box<Accepted>,
) -> Option<(
    Box<ConnectionDriver>,
    HttpConnection<'_>,
    Box<PendingHandshake>,
)> {
    let accepted = worker.now_if_observed();
    let Accepted {
        peer,
        listener,
        local,
        handshake,
        generation,
        permit,
        admission,
        unvalidated,
    } = *start;
    let mut deadline = Box::pin(sleep(worker.settings().handshake_time));
    let steps = pin!(shake_hands(worker, handshake, &permit));
    let result = worker
        .behind_requests(pin!(handshake::within_limits(
            &permit,
            &mut deadline,
            steps
        )))
        .await;
    let report = |failure: &HandshakeFailure| failure.report(worker, Transport::Quic, peer, None);
    let (
        mut driver,
        HandshakeData {
            site,
            hello,
            negotiated,
        },
    ) = result.inspect_err(report).ok()?;
    if !worker.confirm_connection(admission, Owner::client(peer.ip()).at_site(site)) {
        report(&HandshakeFailure::TooManyConnections);
        driver.connection().close(Code::ExcessiveLoad.into());
        driver.linger();
        return None;
    }
    worker.set_stage(Stage::Unused);
    let tls = Some((&hello, negotiated));
    let arrival = Arrival {
        transport: Transport::Quic,
        peer,
        listener,
        port: local.map_or(0, |local| local.port()),
        accepted,
    };
    let info = arrival.describe(worker, peer, || local, None, tls);
    let http = HttpConnection::new(&worker.http, SiteRef { generation, site }, info);
    let pending = Box::new(PendingHandshake {
        accepted,
        deadline,
        _unvalidated: unvalidated,
    });
    Some((driver, http, pending))
}

/// Ends when requests can be read, which with early data is before the client's Finished.
async fn shake_hands(
    worker: &Worker,
    handshake: Box<Connecting>,
    permit: &HandshakePermit,
) -> Result<(Box<ConnectionDriver>, HandshakeData), HandshakeFailure> {
    let explain = |failure| HandshakeFailure::Quic(failure).unless_refused_by(&worker.queue);
    worker.note_flight();
    permit.wait(worker.coalescer.gather_hellos()).await;
    let mut driver = permit
        .sign(&worker.queue, handshake.start())
        .await
        .map_err(explain)?;
    loop {
        let agreed;
        (driver, agreed) = permit
            .sign(&worker.queue, driver.advance())
            .await
            .map_err(explain)?;
        if let Some(agreed) = agreed {
            return Ok((driver, agreed));
        }
        h3::send_settings(driver.connection().streams(), &worker.snapshot().limits);
        driver.exchange().await;
        worker.note_flight();
    }
}

/// The connection, as HTTP/3 sees it.
struct H3Transport<'a> {
    driver: Box<ConnectionDriver>,
    http: &'a HttpConnection<'a>,
    pending: Option<Box<PendingHandshake>>,
}

/// A handshake that has yet to be counted.
struct PendingHandshake {
    accepted: Option<Instant>,
    deadline: Pin<Box<Sleep>>,
    _unvalidated: Option<Rc<()>>,
}

impl H3Transport<'_> {
    /// Once it has come to an end, good or bad.
    fn count_handshake(&mut self) {
        let (connection, worker) = (self.driver.connection(), self.http.context());
        let is_over = connection.is_established() || connection.is_closed();
        let Some(pending) = self.pending.take_if(|_| is_over) else {
            return;
        };
        if let Some(tls) = self
            .http
            .info
            .negotiated()
            .filter(|_| connection.is_established())
        {
            (worker.metrics).count_handshake(Transport::Quic, tls, pending.accepted);
        } else if pending.deadline.is_elapsed() {
            HandshakeFailure::TimedOut.count(worker);
        } else {
            HandshakeFailure::Quic(ConnectError::Abandoned(Box::default())).count(worker);
        }
    }
}

impl h3::QuicTransport for H3Transport<'_> {
    fn connection(&mut self) -> &mut Connection {
        self.driver.connection()
    }

    fn receive(&mut self, cx: &mut Context<'_>) {
        self.http.context().note_work();
        self.driver.receive(cx);
        self.count_handshake();
        if let Some(pending) = &mut self.pending
            && pending.deadline.as_mut().poll(cx).is_ready()
        {
            self.driver.connection().close(Code::NoError.into());
        }
        if self.driver.is_retired() && self.http.context().phase() == Phase::Serving {
            self.http.stop_accepting();
        }
    }

    fn transmit(&mut self, cx: &mut Context<'_>) {
        self.driver.transmit(cx);
        let streams = self.driver.connection().streams().bidi_count();
        self.http.context().note_streams(streams);
    }
}
