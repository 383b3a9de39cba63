//! Reports a request's times in `Server-Timing`, in the head and again in a trailer.

use super::Filter;
use manyshake_http::{Method, Piece, Request, Response, Version};
use std::time::{Duration, Instant};

pub struct ServerTiming {
    started: Instant,
    /// When a connection to the backend was at hand.
    pub connected: Option<Instant>,
    wants_trailer: bool,
}

impl ServerTiming {
    pub fn new(request: &Request) -> Self {
        let is_http1 = matches!(request.version, Version::Http10 | Version::Http11);
        Self {
            started: Instant::now(),
            connected: None,
            wants_trailer: (request.wants_trailers || !is_http1) && request.method != Method::HEAD,
        }
    }

    /// The times up to now, in milliseconds.
    fn report(&self) -> String {
        let (now, ms) = (Instant::now(), |time: Duration| time.as_secs_f64() * 1e3);
        let backend = self.connected.map(|connected| {
            let (connect, backend) = (ms(connected - self.started), ms(now - connected));
            format!("connect;dur={connect:.3}, backend;dur={backend:.3}, ")
        });
        let (backend, total) = (backend.unwrap_or_default(), ms(now - self.started));
        format!("{backend}total;dur={total:.3}")
    }
}

impl Filter for ServerTiming {
    fn response_head(&mut self, response: &mut Response) {
        if response.is_interim() {
            return;
        }
        response.fields.push("Server-Timing", self.report());
        // A gRPC error is a head alone, and must stay one.
        self.wants_trailer &=
            response.has_body(false) && response.fields.get("grpc-status").is_none();
        if self.wants_trailer {
            response.fields.push("Trailer", "Server-Timing");
        }
    }

    fn response_body(&mut self, piece: &mut Piece) {
        if let Some(trailers) = piece.end.as_mut().filter(|_| self.wants_trailer) {
            trailers.push("Server-Timing", self.report());
        }
    }
}
