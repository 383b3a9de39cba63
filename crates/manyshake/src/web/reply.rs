//! A client, seen through its route's rules: whatever answers it, they are applied here.

use super::headers::Rules;
use super::identity;
use bytes::Bytes;
use manyshake_http::{Channel, Client, Error, Method, Piece, Presence, Request, Response, Version};
use std::fmt::Write;
use std::num::NonZeroU16;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

pub struct Reply<'a> {
    pub client: &'a mut dyn Client,
    /// To be advertised.
    pub http3_port: Option<NonZeroU16>,
    /// Whether the site does, so that a response may depend on it.
    pub asks_for_certificate: bool,
    /// For the access log: the status that says why the response was cut short.
    pub cut: Option<u16>,
    /// Among the requests under way.
    place: Option<Rc<()>>,
    rules: &'a Rules,
    allows_hints: bool,
    is_head: bool,
    /// Only if the route reports its times.
    timing: Option<Timing>,
}

/// For `Server-Timing`.
struct Timing {
    started: Instant,
    /// When a connection to the backend was at hand.
    connected: Option<Instant>,
    wants_trailer: bool,
}

impl<'a> Reply<'a> {
    pub fn new(
        client: &'a mut dyn Client,
        rules: &'a Rules,
        request: &Request,
        place: Rc<()>,
    ) -> Self {
        let timing = || Timing {
            started: Instant::now(),
            connected: None,
            wants_trailer: request.wants_trailers
                || !matches!(request.version, Version::Http10 | Version::Http11),
        };
        Self {
            client,
            rules,
            http3_port: None,
            asks_for_certificate: false,
            cut: None,
            place: Some(place),
            allows_hints: rules.allows_hints(request),
            is_head: request.method == Method::HEAD,
            timing: rules.server_timing.then(timing),
        }
    }

    /// Answers with `text`, or with the name of the status.
    pub async fn plain(&mut self, status: u16, text: Option<&'static str>) {
        <dyn Client>::reply(self, Response::plain(status, text.map(Bytes::from))).await;
    }

    pub fn note_connected(&mut self) {
        if let Some(timing) = &mut self.timing {
            timing.connected = Some(Instant::now());
        }
    }
}

impl Timing {
    /// The times up to now, in milliseconds.
    fn report(&self) -> String {
        let (now, mut report) = (Instant::now(), String::new());
        let mut add = |name: &str, time: Duration| {
            let comma = if report.is_empty() { "" } else { ", " };
            let _ = write!(report, "{comma}{name};dur={:.3}", time.as_secs_f64() * 1e3);
        };
        if let Some(connected) = self.connected {
            add("connect", connected - self.started);
            add("backend", now - connected);
        }
        add("total", now - self.started);
        report
    }
}

impl Client for Reply<'_> {
    fn respond(&mut self, mut response: Response) {
        if response.status == 103 && !self.allows_hints {
            return;
        }
        // A backend can speak only of its own ports.
        response.fields.remove("alt-svc");
        if response.is_interim() {
            self.rules.filter_response(&mut response.fields);
        } else {
            // A tunnel has a connection to itself, and may rightly stay for days.
            self.place.take_if(|_| response.status == 101);
            if self.asks_for_certificate {
                identity::hide_from_vary(&mut response.fields);
            }
            if let Some(port) = self.http3_port {
                crate::quic::alt_svc(&mut response.fields, port);
            }
            self.rules.edit_response(&mut response.fields);
            if let Some(timing) = &mut self.timing {
                response.fields.push("Server-Timing", timing.report());
                // A gRPC error is a head alone, and must stay one.
                timing.wants_trailer &=
                    response.has_body(self.is_head) && response.fields.get("grpc-status").is_none();
                if timing.wants_trailer {
                    response.fields.push("Trailer", "Server-Timing");
                }
            }
        }
        self.client.respond(response);
    }

    fn presence(&mut self, cx: &mut Context<'_>) -> Presence {
        self.client.presence(cx)
    }
}

impl Channel for Reply<'_> {
    fn poll_receive(
        &mut self,
        cx: &mut Context<'_>,
        appetite: usize,
    ) -> Poll<Result<Piece, Error>> {
        let mut piece = ready!(self.client.poll_receive(cx, appetite))?;
        if let Some(trailers) = piece.end.as_mut().filter(|trailers| !trailers.is_empty()) {
            self.rules.filter_request_trailers(trailers);
        }
        Poll::Ready(Ok(piece))
    }

    fn send(&mut self, mut piece: Piece) {
        if let Some(trailers) = piece.end.as_mut().filter(|trailers| !trailers.is_empty()) {
            trailers.remove("alt-svc");
            self.rules.filter_response(trailers);
        }
        if let (
            Some(trailers),
            Some(
                timing @ Timing {
                    wants_trailer: true,
                    ..
                },
            ),
        ) = (&mut piece.end, &self.timing)
        {
            trailers.push("Server-Timing", timing.report());
        }
        self.client.send(piece);
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.client.poll_flush(cx)
    }

    fn appetite(&self) -> usize {
        self.client.appetite()
    }
}
