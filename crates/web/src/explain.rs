//! A dry run for `manyshake explain`. The request takes the path of any other, and each phase
//! notes what it does. Only three things differ: a rule that refuses it does not stop it, no rule
//! asks a service, and it ends where it would reach a backend.

use crate::connection::HttpConnection;
use bytes::Bytes;
use manyshake_http::{Channel, Client, ClientStatus, Error, Handler, Piece, Request, Response};
use manyshake_upstream::Upstream;
use std::fmt::Display;
use std::sync::{Mutex, OnceLock};
use std::task::{Context, Poll};

/// Set only in a process that serves nothing. It is no part of a worker's context, since a file may
/// be looked for on another thread.
static DRY_RUN: OnceLock<Mutex<Explanation>> = OnceLock::new();

/// What has happened to a request.
#[derive(Default)]
pub struct Explanation {
    /// In order, each with a word for its kind.
    pub steps: Vec<(&'static str, String)>,
    /// The first refusal by a rule, which the later steps would not have followed.
    pub refusal: Option<Response>,
    /// Ours, unless it is up to a backend.
    pub response: Option<Response>,
}

impl HttpConnection<'_> {
    /// From now on no request of this process reaches a backend.
    pub async fn explain(&self, request: Request) -> Explanation {
        let record = DRY_RUN.get_or_init(Mutex::default);
        let mut client = HeadOnly(None);
        self.handle(request.into(), &mut client).await;
        let explanation = record.lock().map(|mut it| std::mem::take(&mut *it));
        Explanation {
            response: client.0,
            ..explanation.unwrap_or_default()
        }
    }
}

pub fn is_dry_run() -> bool {
    DRY_RUN.get().is_some()
}

/// `text` is made only in a dry run.
pub fn note<T: Display>(kind: &'static str, text: impl FnOnce() -> T) {
    if let Some(Ok(mut explanation)) = DRY_RUN.get().map(Mutex::lock) {
        explanation.steps.push((kind, text().to_string()));
    }
}

pub fn note_refusal(response: Response) {
    if let Some(Ok(mut explanation)) = DRY_RUN.get().map(Mutex::lock) {
        explanation.refusal.get_or_insert(response);
    }
}

/// `request` is ready to be sent.
pub fn note_backend(upstream: &Upstream, request: &Request) {
    note("backend", || upstream);
    note("sends", || format!("{} {}", request.method, request.target));
    let host = (&b"Host"[..], request.host.as_bytes());
    let headers = [host].into_iter().chain(request.fields.iter());
    let params = request.fastcgi.iter().flat_map(|params| params.iter());
    let lines = (headers.map(|it| ("header", it))).chain(params.map(|it| ("param", it)));
    for (kind, (name, value)) in lines {
        let [name, value] = [name, value].map(String::from_utf8_lossy);
        note(kind, || format!("{name}: {value}"));
    }
}

/// A client with an empty body, which leaves once it has the response's head.
struct HeadOnly(Option<Response>);

impl Client for HeadOnly {
    fn respond(&mut self, response: Response) {
        self.0 = Some(response).filter(|response| !response.is_interim());
    }

    fn presence(&mut self, _: &mut Context<'_>) -> ClientStatus {
        ClientStatus::Waiting
    }
}

impl Channel for HeadOnly {
    fn poll_receive(&mut self, _: &mut Context<'_>, _: usize) -> Poll<Result<Piece, Error>> {
        Poll::Ready(Ok(Piece::last(Bytes::new())))
    }

    fn send(&mut self, _: Piece) {}

    fn poll_flush(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(match self.0 {
            Some(_) => Err(Error::Io(std::io::ErrorKind::BrokenPipe.into())),
            None => Ok(()),
        })
    }

    fn read_size_hint(&self) -> usize {
        1 << 10
    }
}
