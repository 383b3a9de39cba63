//! Passes a request to a backend and its response to the client, both at once.

mod upload;

use super::early;
use super::headers::Sender;
use super::reply::Reply;
use crate::worker::Worker;
use manyshake_http::{Client, Error, Origin, Presence, Pump, PumpError, Request, Response};
use manyshake_upstream::{Requirements, Upstream, is_challenge};
use std::future::poll_fn;
use std::io::ErrorKind;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::time::{Instant, Sleep};
use upload::Replay;

/// A backend that ignores `Expect: 100-continue` for this long is taken to mean yes.
const CONTINUE_AFTER: Duration = Duration::from_secs(1);
/// A client that has closed its side has most likely left. It is answered if the backend does
/// not pause for longer than this.
const HALF_CLOSED_PATIENCE: Duration = Duration::from_secs(2);

/// Interim responses included. HTTP/2 has no flow control for them, so a backend could pile them up.
const MOST_HEADS: u64 = 100;

/// Of a request that backends did not process. All but the first are on a new connection, where it
/// is the first stream and so below any GOAWAY that is not meant for it.
const MOST_RESENDS: u8 = 3;

pub async fn forward(
    worker: &Worker,
    upstream: &Upstream,
    sender: &Sender,
    request: &mut Request,
    client: &mut Reply<'_>,
) {
    let mut replay = Replay::default();
    if Replay::may_lack_body(request)
        && let Err(error) = replay.find_length(request, client).await
    {
        if let Some(status) = error.status() {
            client.plain(status, None).await;
        }
        return;
    }
    // RFC 9110, section 9.2.2. A body that a backend may have processed is not kept.
    let is_repeatable = request.method.is_idempotent() && !request.has_body();
    let (mut needs, mut resends) = (
        Requirements::new(request, &sender.logins, sender.is_proxy()),
        0,
    );
    early::mark(request);
    let status = loop {
        let mut lease = match upstream.lease(&worker.pools, request, &mut needs).await {
            Ok(lease) => lease,
            Err(status) => break status,
        };
        client.note_connected();
        replay.keeps_first_only = !lease.is_http2();
        let mut exchange = Exchange::new(request, worker, &mut replay);
        let mut timer = worker.timers.take();
        let result = poll_fn(|cx| {
            let result = exchange.poll(cx, client, lease.origin(), timer.as_mut());
            if !lease.may_be_refused() {
                exchange.replay.forget();
            }
            result
        })
        .await;
        worker.timers.put(timer);
        if let (Err(Stop::Backend(error)), None) = (&result, exchange.status) {
            let falls_back = lease.backend.falls_back(error);
            if falls_back || lease.is_unprocessed(error) {
                // Or a backend that refuses everything would be left with a connection for each try.
                if !needs.may_reuse {
                    lease.retire();
                }
                if resends < MOST_RESENDS && exchange.replay.rewind() {
                    (needs.may_reuse, resends) = (resends == 0, resends + 1);
                    needs.http1 |= falls_back;
                    continue;
                }
            }
        }
        let status = match result {
            Ok(()) => {
                lease.backend.report_success();
                return lease.release(&worker.pools, needs, exchange.is_challenged);
            }
            Err(Stop::Backend(error)) if exchange.heads == 0 && lease.is_stale(&error) => {
                if is_repeatable {
                    needs.may_reuse = false;
                    replay = Replay::empty_body();
                    continue;
                }
                // A backend may close an idle connection at any time, and be none the worse.
                lease.backend.log_failure(&error);
                Some(502)
            }
            Err(Stop::TooEarly) => {
                drop(lease);
                replay = Replay::empty_body();
                match Box::pin(early::outwait(request)).await {
                    true => continue,
                    false => return,
                }
            }
            Err(Stop::Backend(error)) => {
                lease.report(&error);
                Some(502)
            }
            Err(Stop::BackendIsSlow) => {
                // Its peer may have vanished, which TCP takes many minutes to notice.
                lease.retire();
                lease.backend.report_failure("timed out");
                Some(504)
            }
            Err(Stop::Idle) => {
                client.cut = Some(408);
                return;
            }
            Err(Stop::Client(status)) => status,
        };
        // Once a response has begun, to return without its end is all that can be done.
        match status {
            Some(status) if exchange.status.is_none() => break status,
            _ => {
                client.cut = status.filter(|_| exchange.download.is_some());
                return;
            }
        }
    };
    client.plain(status, None).await;
}

/// Why an exchange ended early.
enum Stop {
    Backend(Error),
    BackendIsSlow,
    /// Neither side has moved since the response began.
    Idle,
    /// The request is to be repeated once its client's handshake is complete.
    TooEarly,
    /// With the status to tell it, if it is still there.
    Client(Option<u16>),
}

struct Exchange<'a> {
    worker: &'a Worker,
    replay: &'a mut Replay,
    upload: Option<Pump>,
    download: Option<Pump>,
    /// That of the final response, once it has come.
    status: Option<u16>,
    heads: u64,
    /// The response asks for the next leg of a login, on the same two connections.
    is_challenged: bool,
    /// A tunnel's client has sent a bare FIN. The backend may still answer, and is then reset.
    is_cut_off: bool,
    /// Such a response, until the end of the upload. To answer early would close both.
    held: Option<Box<Response>>,
    /// The client waits for a 100 before it sends its body.
    owes_continue: bool,
    /// A status that means [`Stop::TooEarly`].
    too_early: Option<u16>,
    /// What the timer was last set for: the progress until then, and the wait.
    timed: Option<([u64; 3], Wait)>,
}

/// What an exchange is waiting for.
#[derive(Clone, Copy, PartialEq)]
enum Wait {
    Continue,
    RequestBody,
    ResponseHead,
    ResponseBody,
    /// Either side's next move, while both may still send.
    Anything,
    HalfClosed,
}

impl<'a> Exchange<'a> {
    fn new(request: &Request, worker: &'a Worker, replay: &'a mut Replay) -> Self {
        let expects = || {
            request
                .fields
                .get("expect")
                .is_some_and(|what| what.eq_ignore_ascii_case(b"100-continue"))
        };
        Self {
            worker,
            replay,
            upload: Some(Pump::default()),
            download: Some(Pump::default()),
            status: None,
            heads: 0,
            is_challenged: false,
            is_cut_off: false,
            held: None,
            owes_continue: request.has_body() && expects(),
            too_early: early::refusal(request),
            timed: None,
        }
    }

    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        client: &mut dyn Client,
        origin: &mut dyn Origin,
        mut timer: Pin<&mut Sleep>,
    ) -> Poll<Result<(), Stop>> {
        loop {
            if let Poll::Ready(result) = self.poll_streams(cx, client, origin) {
                return Poll::Ready(result);
            }
            let wait = match client.presence(cx) {
                Presence::Gone => return Poll::Ready(Err(Stop::Client(None))),
                presence => self.wait(presence),
            };
            let Some(wait) = wait else {
                self.timed = None;
                return Poll::Pending;
            };
            let pieces = |pump: &Option<Pump>| pump.as_ref().map_or(u64::MAX, |pump| pump.pieces);
            let now_timed = Some((
                [pieces(&self.upload), pieces(&self.download), self.heads],
                wait,
            ));
            if std::mem::replace(&mut self.timed, now_timed) != now_timed {
                timer.as_mut().reset(Instant::now() + self.limit(wait));
            }
            ready!(timer.as_mut().poll(cx));
            return Poll::Ready(Err(match wait {
                Wait::Continue => {
                    self.owes_continue = false;
                    client.respond(Response::new(100));
                    continue;
                }
                Wait::RequestBody => Stop::Client(Some(408)),
                Wait::ResponseHead | Wait::ResponseBody => Stop::BackendIsSlow,
                Wait::Anything => Stop::Idle,
                Wait::HalfClosed => Stop::Client(None),
            }));
        }
    }

    fn poll_streams(
        &mut self,
        cx: &mut Context<'_>,
        client: &mut dyn Client,
        origin: &mut dyn Origin,
    ) -> Poll<Result<(), Stop>> {
        self.poll_upload(cx, client, origin)?;
        while self.status.is_none() {
            // Interim responses wait for the client like any other.
            if self.heads > 0 {
                ready!(client.poll_flush(cx)).map_err(|_| Stop::Client(None))?;
            }
            let Poll::Ready(response) = self.poll_response(cx, origin, client.appetite()) else {
                ready!(client.poll_flush(cx)).map_err(|_| Stop::Client(None))?;
                return Poll::Pending;
            };
            let response = response.map_err(Stop::Backend)?;
            if Some(response.status) == self.too_early {
                return Poll::Ready(Err(Stop::TooEarly));
            }
            self.heads += 1;
            self.owes_continue &= response.is_interim() && response.status != 100;
            self.status = (!response.is_interim()).then_some(response.status);
            if self.status.is_some() {
                self.replay.forget();
            }
            client.respond(response);
            if self.status == Some(101) {
                self.upload = Some(Pump::default());
                self.poll_upload(cx, client, origin)?;
            } else if self.heads > MOST_HEADS {
                return Poll::Ready(Err(Stop::Backend(Error::TooLarge)));
            }
        }
        if let Some(download) = &mut self.download {
            ready!(download.poll(cx, origin, client)).map_err(|error| match error {
                PumpError::Sender(error) if self.status != Some(101) => Stop::Backend(error),
                PumpError::Receiver(Error::Io(error)) if error.kind() == ErrorKind::TimedOut => {
                    Stop::Idle
                }
                _ => Stop::Client(None),
            })?;
            self.download = None;
        }
        // A backend that has said yes early may still want the rest; one that said no does not.
        if self.upload.is_some() && self.status < Some(300) {
            Poll::Pending
        } else {
            Poll::Ready(Ok(()))
        }
    }

    fn poll_response(
        &mut self,
        cx: &mut Context<'_>,
        origin: &mut dyn Origin,
        appetite: usize,
    ) -> Poll<Result<Response, Error>> {
        if self.held.is_none() {
            let response = ready!(origin.poll_response(cx, appetite))?;
            self.is_challenged = is_challenge(&response);
            if !self.is_challenged || self.owes_continue {
                return Poll::Ready(Ok(response));
            }
            self.held = Some(Box::new(response));
        }
        let held = self.held.take_if(|_| self.upload.is_none());
        held.map_or(Poll::Pending, |response| Poll::Ready(Ok(*response)))
    }

    fn poll_upload(
        &mut self,
        cx: &mut Context<'_>,
        client: &mut dyn Client,
        origin: &mut dyn Origin,
    ) -> Result<(), Stop> {
        match self
            .upload
            .as_mut()
            .map(|upload| upload.poll(cx, &mut self.replay.of(client), origin))
        {
            Some(Poll::Ready(Err(PumpError::Sender(Error::Closed))))
                if self.status == Some(101) =>
            {
                (self.upload, self.is_cut_off) = (None, true);
            }
            Some(Poll::Ready(Err(PumpError::Sender(error)))) => {
                return Err(Stop::Client(error.status()));
            }
            // A backend that takes no more may have answered, so its response tells how it went.
            Some(Poll::Ready(_)) => self.upload = None,
            Some(Poll::Pending) | None => {}
        }
        Ok(())
    }

    /// `None` while the client has yet to take a piece, for which it has a limit of its own.
    fn wait(&self, presence: Presence) -> Option<Wait> {
        let is_starved = |pump: &Option<Pump>| pump.as_ref().is_some_and(|pump| pump.is_starved);
        let has_no_body_yet = self
            .upload
            .as_ref()
            .is_some_and(|upload| upload.pieces == 0);
        Some(match self.status {
            Some(101) if self.is_cut_off && is_starved(&self.download) => Wait::HalfClosed,
            Some(101) => Wait::Anything,
            Some(_) if self.download.is_none() => Wait::RequestBody,
            Some(_) if !is_starved(&self.download) => return None,
            _ if presence == Presence::HalfClosed => Wait::HalfClosed,
            Some(_) if self.upload.is_some() => Wait::Anything,
            Some(_) => Wait::ResponseBody,
            None if self.owes_continue && has_no_body_yet => Wait::Continue,
            None if is_starved(&self.upload) => Wait::RequestBody,
            None => Wait::ResponseHead,
        })
    }

    fn limit(&self, wait: Wait) -> Duration {
        let timeouts = &self.worker.server().timeouts;
        match wait {
            Wait::Continue => CONTINUE_AFTER,
            Wait::RequestBody => timeouts.request_body.0,
            Wait::ResponseHead => timeouts.first_byte.0,
            Wait::ResponseBody | Wait::Anything => timeouts.idle.0,
            Wait::HalfClosed => HALF_CLOSED_PATIENCE,
        }
    }
}
