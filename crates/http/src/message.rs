//! The head of a request and of a response, whatever protocol carries them.

use crate::fields::parse_length;
use crate::{Cause, Fields, RequestId, target};
use bytes::Bytes;
use http::{Method, StatusCode};
use manyshake_os::clock::unix_seconds;
use std::cell::Cell;
use std::io::Write;
use std::time::{Duration, UNIX_EPOCH};
use tokio::sync::watch;

/// For a 405 that no backend has been asked about, which must name some (RFC 9110, 15.5.6).
const USUAL_METHODS: &str = "GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS";

/// The version of HTTP that a message came in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Version {
    Http10,
    Http11,
    Http2,
    Http3,
}

impl Version {
    /// As logs write it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Http10 => "HTTP/1.0",
            Self::Http11 => "HTTP/1.1",
            Self::Http2 => "HTTP/2.0",
            Self::Http3 => "HTTP/3.0",
        }
    }
}

/// What a request's head says of its body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    /// It has none, and gives no length.
    Absent,
    /// Exactly this many bytes.
    Known(u64),
    /// It ends when it ends.
    Unknown,
}

/// The head of a request.
#[derive(Clone, Debug)]
pub struct Request {
    /// New for each one. A subrequest is given that of the request which it serves.
    pub id: RequestId,
    /// Never CONNECT. One that asks for a WebSocket is a GET here, with an `upgrade`.
    pub method: Method,
    /// The path and query as the client wrote them, or `*`. Bytes that are not UTF-8 are
    /// percent-encoded here.
    pub target: String,
    /// The bytes of a target that is not UTF-8.
    pub raw_target: Option<Box<[u8]>>,
    /// `Host` or `:authority`, with its port if it had one. Only HTTP/1.0 may leave it empty.
    pub host: String,
    /// End-to-end fields only.
    pub fields: Fields,
    /// The client's version.
    pub version: Version,
    /// The length of the body.
    pub length: Length,
    /// The protocols that the client would switch to.
    pub upgrade: Option<Vec<u8>>,
    /// The client sent `TE: trailers`.
    pub wants_trailers: bool,
    /// There if the request is passed on ahead of its connection's handshake, and so may be a
    /// replay (RFC 8470). Its method is then safe, and it has no body.
    pub early: Option<PendingHandshake>,
    /// For a FastCGI backend: the script to run, and all else that the head does not say.
    pub fastcgi: Option<Box<crate::fastcgi::Params>>,
}

/// A TLS handshake that was not complete when a request came.
#[derive(Clone, Debug)]
pub struct PendingHandshake(pub(crate) watch::Receiver<bool>);

impl PendingHandshake {
    /// Also returns what to call once it has succeeded. To drop that says that it has failed.
    pub fn new() -> (Self, impl FnOnce()) {
        let (sender, receiver) = watch::channel(false);
        (Self(receiver), move || {
            sender.send_modify(|is_complete| *is_complete = true)
        })
    }

    /// Whether it has yet to succeed.
    pub fn is_pending(&self) -> bool {
        !*self.0.borrow()
    }

    /// Waits for its end, and returns whether it has succeeded.
    pub async fn completes(mut self) -> bool {
        self.0.wait_for(|&is_complete| is_complete).await.is_ok()
    }
}

impl Request {
    /// An HTTP/1.1 request with no fields and no body.
    #[inline]
    pub fn new(method: Method, target: String, host: String) -> Self {
        let (fields, version, length) = (Fields::default(), Version::Http11, Length::Absent);
        Self {
            id: RequestId::generate(),
            method,
            target,
            raw_target: None,
            host,
            fields,
            version,
            length,
            upgrade: None,
            wants_trailers: false,
            early: None,
            fastcgi: None,
        }
    }

    /// Like [`Self::new`], for a target in any bytes. It is boxed, since it is handed on many times.
    pub(crate) fn from_bytes(method: Method, target: Vec<u8>, host: String) -> Box<Self> {
        let (target, raw_target) = target::read(target);
        let mut request = Box::write(Box::new_uninit(), Self::new(method, target, host));
        request.raw_target = raw_target;
        request
    }

    /// The target, byte for byte.
    pub fn target_bytes(&self) -> &[u8] {
        (self.raw_target.as_deref()).unwrap_or(self.target.as_bytes())
    }

    /// The target without its query.
    pub fn path(&self) -> &str {
        let end = memchr::memchr(b'?', self.target.as_bytes());
        end.map_or(&self.target, |end| &self.target[..end])
    }

    /// The host without its port.
    pub fn host_name(&self) -> &str {
        without_port(&self.host)
    }

    /// Whether there are, or may be, bytes in the body.
    pub fn has_body(&self) -> bool {
        !matches!(self.length, Length::Absent | Length::Known(0))
    }

    /// Whether it can be sent again though a backend may have processed it (RFC 9110, section 9.2.2).
    /// A body is not kept for that.
    pub fn is_repeatable(&self) -> bool {
        self.method.is_idempotent() && !self.has_body()
    }

    /// Marks it as [early](Self::early), or else returns the `handshake` for it to wait for (RFC
    /// 8470, section 3). A body is not kept, so a request with one could not be repeated.
    pub fn mark_early(&mut self, handshake: Option<PendingHandshake>) -> Option<PendingHandshake> {
        self.early = Some(handshake?);
        let must_wait = !self.method.is_safe() || self.has_body() || self.upgrade.is_some();
        self.early.take_if(|_| must_wait)
    }

    /// Counts one hop against `Max-Forwards` (RFC 9110, section 7.6.2). If none is left, returns
    /// the answer that we give in the backend's place.
    pub fn count_hop(&mut self) -> Option<(Response, Bytes)> {
        if !matches!(self.method, Method::OPTIONS | Method::TRACE) {
            return None;
        }
        let text = self.fields.joined("max-forwards", ",")?;
        let mut reply = match parse_length(&text) {
            _ if text.is_empty() || !text.iter().all(u8::is_ascii_digit) => {
                return Some(Response::plain(400, None));
            }
            Some(0) if self.method == Method::OPTIONS => (Response::new(204), Bytes::new()),
            // To reflect it would show a script the client's credentials, and our own headers.
            Some(0) => Response::plain(405, None),
            hops => {
                let left = (hops.unwrap_or(u64::MAX) - 1).min(i32::MAX as u64);
                self.fields.remove("max-forwards");
                self.fields.push("Max-Forwards", left.to_string());
                return None;
            }
        };
        reply.0.fields.push("Allow", USUAL_METHODS);
        Some(reply)
    }

    /// Whether its method gives a body a meaning.
    pub fn expects_body(&self) -> bool {
        matches!(self.method, Method::POST | Method::PUT | Method::PATCH)
    }

    /// The `Content-Length` to send (RFC 9110, section 8.6). Some servers answer 411 without it.
    pub(crate) fn content_length(&self) -> Option<u64> {
        match self.length {
            Length::Absent => self.expects_body().then_some(0),
            Length::Known(len) => Some(len),
            Length::Unknown => None,
        }
    }

    /// The status with which to refuse the request, if its method, target or host is not one
    /// that we pass on.
    pub(crate) fn check(&self) -> Result<(), u16> {
        if self.method == Method::CONNECT {
            return Err(405);
        }
        let is_target = target::is_valid(self.target.as_bytes())
            && (self.target != "*" || self.method == Method::OPTIONS);
        let is_host = match self.host.is_empty() {
            true => self.version == Version::Http10,
            false => is_authority(&self.host),
        };
        (is_target && is_host).then_some(()).ok_or(400)
    }
}

/// Whether `text` is a host that we pass on, with a port or without.
pub fn is_authority(text: &str) -> bool {
    let (name, port) = text.split_at(without_port(text).len());
    is_host_name(name) && port.bytes().skip(1).all(|byte| byte.is_ascii_digit())
}

fn without_port(host: &str) -> &str {
    let colon = host.bytes().rposition(|byte| byte == b':');
    let colon = colon.filter(|_| !host.ends_with(']'));
    colon.map_or(host, |colon| &host[..colon])
}

/// Narrower than RFC 3986, section 3.2.2, since backends differ on escapes and commas in a host.
fn is_host_name(name: &str) -> bool {
    match name
        .strip_prefix('[')
        .and_then(|name| name.strip_suffix(']'))
    {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => {
            // `a.test..` is no site's name to us, and `a.test` to some backends.
            let follow = |previous, byte| match byte {
                b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'_' | b'~' => Some(byte),
                b'.' if previous != b'.' => Some(byte),
                _ => None,
            };
            !name.is_empty() && name.bytes().try_fold(b'.', follow).is_some()
        }
    }
}

/// What is known of a request that its protocol does not allow, or that was too large or too slow.
#[derive(Debug)]
pub struct InvalidRequest {
    /// What to answer.
    pub status: u16,
    /// The client's version, as far as it can be told.
    pub version: Version,
    /// The start of its request line, in any bytes. Empty if it is not known.
    pub line: Vec<u8>,
}

impl InvalidRequest {
    /// Its answer.
    pub fn response(&self) -> (Response, Bytes) {
        let mut reply = Response::plain(self.status, None);
        if self.status == 405 {
            reply.0.fields.push("Allow", USUAL_METHODS);
        }
        reply
    }

    pub(crate) fn new(status: u16, version: Version, text: &[u8]) -> Self {
        const MAX_LINE_LEN: usize = 1024;
        let line = text.iter().take_while(|byte| !b"\r\n".contains(byte));
        Self {
            status,
            version,
            line: line.take(MAX_LINE_LEN).copied().collect(),
        }
    }

    pub(crate) fn of(status: u16, version: Version, method: &Method, target: &[u8]) -> Self {
        let words = [
            method.as_str().as_bytes(),
            target,
            version.name().as_bytes(),
        ];
        Self::new(status, version, &words.join(&b' '))
    }
}

/// The head of a response, interim or final.
#[derive(Clone, Debug)]
pub struct Response {
    /// From 100 to 999.
    pub status: u16,
    /// The reason phrase of an HTTP/1 backend, if it is not the usual one.
    pub reason: Option<Box<str>>,
    /// End-to-end fields only.
    pub fields: Fields,
    /// The length of the body; for HEAD and 304, of the body that is left out.
    pub length: Option<u64>,
    /// With status 101, the protocol that follows.
    pub upgrade: Option<Vec<u8>>,
    /// The version that it came in.
    pub version: Version,
    /// Why, if it is an error that we have made. A backend's response has none.
    pub cause: Option<Cause>,
}

impl Response {
    /// With no fields, and a body of unknown length.
    pub fn new(status: u16) -> Self {
        let (fields, version) = (Fields::default(), Version::Http11);
        Self {
            status,
            reason: None,
            fields,
            length: None,
            upgrade: None,
            version,
            cause: None,
        }
    }

    /// An error of our own, whose body names the status.
    pub fn error(status: u16, cause: Cause) -> (Self, Bytes) {
        let mut whole = Self::plain(status, None);
        whole.0.cause = Some(cause);
        whole
    }

    /// A response whose body is `text`, or else names the status. If that is an error, it has the
    /// [usual cause](Cause::of_status).
    pub fn plain(status: u16, text: Option<Bytes>) -> (Self, Bytes) {
        let body = text.unwrap_or_else(|| format!("{status} {}\n", usual_reason(status)).into());
        let mut response = Self {
            length: Some(body.len() as u64),
            cause: Cause::of_status(status),
            ..Self::new(status)
        };
        response
            .fields
            .push("Content-Type", "text/plain; charset=utf-8");
        (response, body)
    }

    /// Whether another response follows it.
    pub fn is_interim(&self) -> bool {
        self.status < 200 && self.status != 101
    }

    /// Whether a body follows, in answer to a request that `is_head` or not (RFC 9110, 6.4.1).
    pub fn has_body(&self, is_head: bool) -> bool {
        !is_head && !matches!(self.status, ..200 | 204 | 304)
    }

    /// The `Content-Length` to send (RFC 9110, section 8.6).
    pub(crate) fn content_length(&self) -> Option<u64> {
        self.length.filter(|_| !matches!(self.status, ..200 | 204))
    }

    /// RFC 9110, section 6.6.1, asks this of origin servers and proxies alike.
    pub(crate) fn add_missing_date(&mut self) {
        const DATE_LEN: usize = "Sun, 06 Nov 1994 08:49:37 GMT".len();
        thread_local!(static LATEST: Cell<(u64, [u8; DATE_LEN])> = const { Cell::new((u64::MAX, [0; DATE_LEN])) });
        if self.status < 200 || self.fields.get("date").is_some() {
            return;
        }
        let (second, (latest, mut text)) = (unix_seconds(), LATEST.get());
        if latest != second {
            let now = UNIX_EPOCH + Duration::from_secs(second);
            let _ = write!(&mut text[..], "{}", httpdate::HttpDate::from(now));
            LATEST.set((second, text));
        }
        self.fields.push("Date", text);
    }
}

pub(crate) fn usual_reason(status: u16) -> &'static str {
    StatusCode::from_u16(status)
        .ok()
        .and_then(|status| status.canonical_reason())
        .unwrap_or("")
}
