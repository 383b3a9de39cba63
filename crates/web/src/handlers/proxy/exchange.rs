//! One try of a request at one backend: both bodies, the heads, and the time limit of each wait.

#[cfg(test)]
mod tests;

use super::retry_buffer::RetryBuffer;
use super::{buffering, early_data, grpc};
use crate::context::RequestTimeouts;
use manyshake_http::{
    Client, ClientStatus, Error, Origin, Pump, PumpError, Request, Response, Version, poll_deadline,
};
use manyshake_upstream::is_challenge;
use std::io::ErrorKind;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::time::{Instant, Sleep};

/// A backend that ignores `Expect: 100-continue` for this long is taken to mean yes.
const CONTINUE_AFTER: Duration = Duration::from_secs(1);
/// A client that has closed its side has most likely left. It is answered if the backend does
/// not pause for longer than this.
pub const HALF_CLOSED_TIMEOUT: Duration = Duration::from_secs(2);

/// Interim responses included. HTTP/2 has no flow control for them, so a backend could pile them up.
const MOST_HEADS: u64 = 100;

/// Why an exchange ended early.
pub enum Abort {
    Backend(Error),
    BackendTimeout,
    /// Neither side has moved, and neither had to.
    Idle,
    /// The call's `grpc-timeout` is over.
    GrpcDeadline,
    /// The request is to be repeated once its client's handshake is complete.
    TooEarly,
    /// With the status to tell it, if it is still there.
    Client(Option<u16>),
}

pub struct ProxyExchange<'a> {
    pub retry: &'a mut RetryBuffer,
    upload: Option<Pump>,
    pub download: Option<Pump>,
    /// That of the final response, once it has come.
    pub status: Option<u16>,
    pub heads: u64,
    /// The response asks for the next leg of a login, on the same two connections.
    pub is_challenged: bool,
    /// A tunnel's client has sent a bare FIN. The backend may still answer, and is then reset.
    is_cut_off: bool,
    /// A tunnel is a WebSocket on a stream, which Firefox never ends after the backend has.
    is_multiplexed: bool,
    /// Such a response, until the end of the upload. To answer early would close both.
    held: Option<Box<Response>>,
    /// The client waits for a 100 before it sends its body.
    owes_continue: bool,
    /// A status that means [`Abort::TooEarly`].
    too_early: Option<u16>,
    /// For a gRPC call: its deadline, if it has one.
    grpc: Option<Option<Instant>>,
    /// What the timer was last set for: the progress until then, and the wait.
    timed: Option<(([u64; 3], Wait), Instant)>,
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
    /// Likewise, until the deadline of a gRPC call.
    GrpcDeadline,
    HalfClosed,
}

impl<'a> ProxyExchange<'a> {
    pub fn new(request: &Request, retry: &'a mut RetryBuffer) -> Self {
        Self {
            retry,
            upload: Some(Pump::default()),
            download: Some(Pump::default()),
            status: None,
            heads: 0,
            is_challenged: false,
            is_cut_off: false,
            is_multiplexed: matches!(request.version, Version::Http2 | Version::Http3),
            held: None,
            owes_continue: request.has_body() && buffering::expects_continue(request),
            too_early: early_data::retry_status(request),
            grpc: None,
            timed: None,
        }
    }

    /// Either side of such a call may be quiet from the start, as a watch is.
    pub fn time_as_grpc(&mut self, request: &Request) {
        let timeout = (request.fields.get("grpc-timeout")).and_then(grpc::parse_grpc_timeout);
        self.grpc = Some(timeout.map(|timeout| Instant::now() + timeout));
    }

    pub fn poll(
        &mut self,
        cx: &mut Context<'_>,
        client: &mut dyn Client,
        origin: &mut dyn Origin,
        mut timer: Pin<&mut Sleep>,
        timeouts: impl Fn() -> RequestTimeouts,
    ) -> Poll<Result<(), Abort>> {
        loop {
            if let Poll::Ready(result) = self.poll_streams(cx, client, origin) {
                return Poll::Ready(result);
            }
            let wait = match client.presence(cx) {
                ClientStatus::Gone => return Poll::Ready(Err(Abort::Client(None))),
                presence => self.wait(presence),
            };
            let Some(wait) = wait.map(|wait| self.for_grpc(wait)) else {
                self.timed = None;
                return Poll::Pending;
            };
            let pieces = |pump: &Option<Pump>| pump.as_ref().map_or(u64::MAX, |pump| pump.pieces);
            let state = (
                [pieces(&self.upload), pieces(&self.download), self.heads],
                wait,
            );
            let deadline = match self.timed {
                Some((timed, deadline)) if timed == state => deadline,
                _ => self.end_of(wait, timeouts()),
            };
            self.timed = Some((state, deadline));
            ready!(poll_deadline(timer.as_mut(), cx, deadline));
            return Poll::Ready(Err(match wait {
                Wait::Continue => {
                    self.owes_continue = false;
                    client.respond(Response::new(100));
                    continue;
                }
                Wait::RequestBody => Abort::Client(Some(408)),
                Wait::ResponseHead | Wait::ResponseBody => Abort::BackendTimeout,
                Wait::Anything => Abort::Idle,
                Wait::GrpcDeadline => Abort::GrpcDeadline,
                Wait::HalfClosed => Abort::Client(None),
            }));
        }
    }

    fn poll_streams(
        &mut self,
        cx: &mut Context<'_>,
        client: &mut dyn Client,
        origin: &mut dyn Origin,
    ) -> Poll<Result<(), Abort>> {
        self.poll_upload(cx, client, origin)?;
        while self.status.is_none() {
            // Interim responses wait for the client like any other.
            if self.heads > 0 {
                ready!(client.poll_flush(cx)).map_err(|_| Abort::Client(None))?;
            }
            let Poll::Ready(response) = self.poll_response(cx, origin, client.read_size_hint())
            else {
                ready!(client.poll_flush(cx)).map_err(|_| Abort::Client(None))?;
                return Poll::Pending;
            };
            let response = response.map_err(Abort::Backend)?;
            if Some(response.status) == self.too_early {
                return Poll::Ready(Err(Abort::TooEarly));
            }
            self.heads += 1;
            self.owes_continue &= response.is_interim() && response.status != 100;
            self.status = (!response.is_interim()).then_some(response.status);
            if self.status.is_some() {
                self.retry.forget();
            }
            client.respond(response);
            if self.status == Some(101) {
                self.upload = Some(Pump::default());
                self.poll_upload(cx, client, origin)?;
            } else if self.heads > MOST_HEADS {
                return Poll::Ready(Err(Abort::Backend(Error::TooLarge)));
            }
        }
        if let Some(download) = &mut self.download {
            ready!(download.poll(cx, origin, client)).map_err(|error| match error {
                PumpError::Sender(error) if self.status != Some(101) => Abort::Backend(error),
                PumpError::Receiver(Error::Io(error)) if error.kind() == ErrorKind::TimedOut => {
                    Abort::Idle
                }
                _ => Abort::Client(None),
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
        read_size_hint: usize,
    ) -> Poll<Result<Response, Error>> {
        if self.held.is_none() {
            let response = ready!(origin.poll_response(cx, read_size_hint))?;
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
    ) -> Result<(), Abort> {
        match self
            .upload
            .as_mut()
            .map(|upload| upload.poll(cx, &mut self.retry.of(client), origin))
        {
            Some(Poll::Ready(Err(PumpError::Sender(Error::Closed))))
                if self.status == Some(101) =>
            {
                (self.upload, self.is_cut_off) = (None, true);
            }
            Some(Poll::Ready(Err(PumpError::Sender(error)))) => {
                return Err(Abort::Client(error.status()));
            }
            // A backend that takes no more may have answered, so its response tells how it went.
            Some(Poll::Ready(_)) => self.upload = None,
            Some(Poll::Pending) | None => {}
        }
        Ok(())
    }

    /// `None` while the client has yet to take a piece, for which it has a limit of its own.
    fn wait(&self, presence: ClientStatus) -> Option<Wait> {
        let is_starved = |pump: &Option<Pump>| pump.as_ref().is_some_and(|pump| pump.is_starved);
        let has_no_body_yet = self
            .upload
            .as_ref()
            .is_some_and(|upload| upload.pieces == 0);
        Some(match self.status {
            Some(101) if self.is_cut_off && is_starved(&self.download) => Wait::HalfClosed,
            Some(101) if self.is_multiplexed && self.download.is_none() => Wait::HalfClosed,
            Some(101) => Wait::Anything,
            Some(_) if self.download.is_none() => Wait::RequestBody,
            Some(_) if !is_starved(&self.download) => return None,
            _ if presence == ClientStatus::HalfClosed => Wait::HalfClosed,
            Some(_) if self.upload.is_some() => Wait::Anything,
            Some(_) => Wait::ResponseBody,
            None if self.owes_continue && has_no_body_yet => Wait::Continue,
            None if is_starved(&self.upload) => Wait::RequestBody,
            None => Wait::ResponseHead,
        })
    }

    fn for_grpc(&self, wait: Wait) -> Wait {
        match (self.grpc, wait) {
            (None, _) | (_, Wait::Continue | Wait::HalfClosed) => wait,
            // The call is over, but for the client's end of the stream.
            _ if self.download.is_none() => wait,
            (Some(Some(_)), _) => Wait::GrpcDeadline,
            (Some(None), _) => Wait::Anything,
        }
    }

    fn end_of(&self, wait: Wait, timeouts: RequestTimeouts) -> Instant {
        let after = |limit| Instant::now() + limit;
        match wait {
            Wait::Continue => after(CONTINUE_AFTER),
            Wait::RequestBody => after(timeouts.request_body),
            Wait::ResponseHead => after(timeouts.first_byte),
            Wait::ResponseBody | Wait::Anything => after(timeouts.idle),
            Wait::GrpcDeadline => self.grpc.flatten().unwrap_or_else(Instant::now),
            Wait::HalfClosed => after(HALF_CLOSED_TIMEOUT),
        }
    }
}
