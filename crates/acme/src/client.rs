//! HTTPS to the authority. The library's own client would hide `Retry-After`, and bounds neither
//! the time nor the size of a response.

use crate::AcmeSettings;
use crate::schedule::{self, LONGEST_WAIT};
use bytes::Bytes;
use http::header::{HOST, RETRY_AFTER, USER_AGENT};
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Limited};
use hyper_util::rt::TokioIo;
use instant_acme::{BodyWrapper, BytesResponse, Error, HttpClient, Problem};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

const CONNECT_TIME: Duration = Duration::from_secs(10);
const REQUEST_TIME: Duration = Duration::from_secs(45);
const MOST_BYTES: usize = 1 << 20;

type Outgoing = Request<BodyWrapper<Bytes>>;
type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Says what is wrong with `url` as that of an authority, if anything.
pub fn check_url(url: &str) -> Result<(), &'static str> {
    let uri: Uri = url.parse().or(Err("this is not a URL"))?;
    host_and_port(&uri).map(drop)
}

#[derive(Clone)]
pub(crate) struct AcmeClient {
    directory: String,
    tls: Arc<ClientConfig>,
    last: Arc<Mutex<LastResponse>>,
}

/// What the library does not tell of a response.
#[derive(Clone, Copy, Default)]
pub(crate) struct LastResponse {
    pub status: Option<StatusCode>,
    /// Only a signed request can be about one name.
    pub is_to_post: bool,
    /// In seconds since 1970.
    pub retry_after: Option<u64>,
}

impl LastResponse {
    /// Whether the request itself is at fault, so that it would fail again.
    pub fn is_refusal(&self) -> bool {
        let is_final = |status: StatusCode| !matches!(status.as_u16(), 408 | 429);
        self.status
            .is_some_and(|status| status.is_client_error() && is_final(status))
    }
}

impl AcmeClient {
    pub fn new(settings: &AcmeSettings) -> Self {
        Self {
            directory: settings.store.directory().into(),
            tls: settings.tls.clone(),
            last: Arc::default(),
        }
    }

    /// The response to the latest request.
    pub fn last(&self) -> LastResponse {
        *self.last.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note(&self, last: LastResponse) {
        *self.last.lock().unwrap_or_else(PoisonError::into_inner) = last;
    }

    async fn fetch(&self, request: Outgoing) -> Result<BytesResponse, BoxError> {
        let is_post = request.method() == Method::POST;
        let is_directory = *request.uri() == *self.directory;
        self.note(LastResponse::default());
        let (mut parts, body) = self.exchange(request).await?.into_parts();
        // The library overflows on a huge value, and fails without one where RFC 9773 has one.
        let header = parts.headers.insert(RETRY_AFTER, 0.into());
        self.note(LastResponse {
            status: Some(parts.status),
            is_to_post: is_post,
            retry_after: header.and_then(|value| retry_after(&value, schedule::now())),
        });
        if !parts.status.is_success() {
            let problem = serde_json::from_slice::<Problem>(&body).ok();
            match problem.filter(|problem| problem.r#type.is_some()) {
                Some(_) if is_post && !parts.status.is_redirection() => {}
                Some(problem) => return Err(problem.into()),
                None => return Err(format!("the answer is {}", parts.status).into()),
            }
        } else if is_directory {
            // The library panics if this is not a URL.
            let directory: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
            let url = directory["newNonce"].as_str().unwrap_or_default();
            check_url(url).or(Err("this is not an ACME directory"))?;
        }
        let body = Box::new(body);
        Ok(BytesResponse { parts, body })
    }

    async fn exchange(&self, mut request: Outgoing) -> Result<Response<Bytes>, BoxError> {
        const AGENT: &str = concat!("manyshake/", env!("CARGO_PKG_VERSION"), " instant-acme");
        let uri = request.uri().clone();
        let (name, port) = host_and_port(&uri)?;
        let authority = uri.authority().map_or("", |authority| authority.as_str());
        request.headers_mut().insert(HOST, authority.parse()?);
        request.headers_mut().insert(USER_AGENT, AGENT.parse()?);
        *request.uri_mut() = uri.path_and_query().map_or("/", |it| it.as_str()).parse()?;

        let socket = connect(&name.to_str(), port).await?;
        let stream = TlsConnector::from(self.tls.clone()).connect(name, socket);
        let stream = TokioIo::new(stream.await?);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
        let response = async {
            let (parts, body) = sender.send_request(request).await?.into_parts();
            let body = Limited::new(body, MOST_BYTES).collect().await?;
            Ok(Response::from_parts(parts, body.to_bytes()))
        };
        tokio::select! {
            biased;
            response = response => response,
            Err(error) = connection => Err(error.into()),
        }
    }
}

impl HttpClient for AcmeClient {
    fn request(
        &self,
        request: Outgoing,
    ) -> Pin<Box<dyn Future<Output = Result<BytesResponse, Error>> + Send>> {
        let (client, uri) = (self.clone(), request.uri().clone());
        Box::pin(async move {
            let result = timeout(REQUEST_TIME, client.fetch(request)).await;
            let result = result.unwrap_or_else(|_| Err("no answer in time".into()));
            result.map_err(|why| Error::Other(format!("{uri}: {why}").into()))
        })
    }
}

fn host_and_port(uri: &Uri) -> Result<(ServerName<'static>, u16), &'static str> {
    let authority = uri
        .authority()
        .filter(|_| uri.scheme_str() == Some("https"));
    let authority = authority.ok_or("the URL must start with https://")?;
    let port = match authority.as_str().strip_prefix(authority.host()) {
        Some("") => 443,
        Some(_) => authority.port_u16().ok_or("the URL has a bad port")?,
        None => return Err("the URL must not have a user or a password"),
    };
    let name = ServerName::try_from(authority.host().trim_matches(['[', ']']));
    Ok((name.or(Err("the URL has a bad host"))?.to_owned(), port))
}

async fn connect(host: &str, port: u16) -> io::Result<TcpStream> {
    let mut failure = ErrorKind::NotFound.into();
    for address in lookup_host((host, port)).await? {
        match timeout(CONNECT_TIME, TcpStream::connect(address)).await {
            Ok(Ok(socket)) => return socket.set_nodelay(true).map(|()| socket),
            Ok(Err(error)) => failure = error,
            Err(_) => failure = ErrorKind::TimedOut.into(),
        }
    }
    Err(failure)
}

/// RFC 9110, section 10.2.3. `now` is rounded down, so a delay gets a second more.
fn retry_after(value: &HeaderValue, now: u64) -> Option<u64> {
    let text = value.to_str().ok().filter(|text| !text.is_empty())?;
    let time = if text.bytes().all(|byte| byte.is_ascii_digit()) {
        (now + 1).saturating_add(text.parse().unwrap_or(u64::MAX))
    } else {
        let date = httpdate::parse_http_date(text).ok()?;
        date.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs()
    };
    Some(time.min(now + LONGEST_WAIT))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_a_delay_or_a_date_and_is_bounded() {
        let read = |text| retry_after(&HeaderValue::from_static(text), 100);
        assert_eq!(read("120"), Some(221));
        assert_eq!(read("Thu, 01 Jan 1970 01:00:00 GMT"), Some(3600));
        assert_eq!(read("99999999999999999999999"), Some(100 + LONGEST_WAIT));
        assert_eq!([read(""), read("-1"), read("soon")], [None; 3]);
    }
}
