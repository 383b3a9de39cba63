//! The requests that we make of a backend ourselves: health checks and probes.

use crate::connection::{ActiveRequest, BackendConnection};
use crate::connector::{Connector, connect};
use crate::endpoint::BackendEndpoint;
use crate::lease::is_rejection;
use crate::settings::{CheckKind, ConnectOptions, HealthCheck};
use crate::url::Scheme;
use anyhow::{Result, bail, ensure};
use manyshake_http::{Error, Fields, Length, Method, Piece, Request, Response};
use manyshake_net::proxy_protocol::local_header;
use socket2::SockAddr;
use std::future::poll_fn;
use std::io;

const READ_SIZE: usize = 16 << 10;

/// One health check, with no time limit.
pub(crate) async fn check(
    endpoint: &BackendEndpoint,
    connector: &Connector,
    settings: &HealthCheck,
    options: &ConnectOptions,
) -> Result<()> {
    let mut address = endpoint.address.clone();
    if let (Some(port), Some(mut other)) = (settings.port, address.as_socket()) {
        other.set_port(port);
        address = other.into();
    }
    let url = &endpoint.service.url;
    let host = settings.host.as_deref().unwrap_or(url.authority());
    let (request, body) = match &settings.kind {
        CheckKind::Connect if settings.tls == Some(true) => {
            return Ok(open(connector, &address, options, false).await.map(drop)?);
        }
        CheckKind::Connect => return Ok(connect(&address, options, false).await.map(drop)?),
        CheckKind::Http(path) => (request(Method::GET, path, host), Vec::new()),
        CheckKind::Grpc(service) => grpc_request(service, host),
    };
    let offers_h2 = connector.may_use_h2(&request, false);
    let connection = open(connector, &address, options, offers_h2).await?;
    let answer = ask(connection, &request, body).await;
    let (response, active) = answer.inspect_err(|error| _ = connector.falls_back(error, url))?;
    match (&settings.kind, response.status) {
        (CheckKind::Grpc(_), 200) => read_grpc_answer(response.fields, active).await,
        (CheckKind::Http(_), 200..400) => Ok(()),
        (_, status) => bail!("its health check got status {status}"),
    }
}

/// Ends once the backend has reacted in any way, with whether that was an answer, and fails if it
/// cannot be reached. The request is one that reaches the application: many servers answer
/// `OPTIONS *` while that hangs. `host` stands in for the backend's own.
pub(crate) async fn probe(
    endpoint: &BackendEndpoint,
    options: &ConnectOptions,
    host: Option<&str>,
) -> io::Result<bool> {
    let (service, connector) = (&endpoint.service, &endpoint.service.connector);
    if connector.scheme == Scheme::Tcp {
        return connect(&endpoint.address, options, false)
            .await
            .map(|_| true);
    }
    let check = service.health_check.as_ref();
    let path = match check.map(|check| &check.kind) {
        Some(CheckKind::Http(path)) => path,
        _ => "/",
    };
    let host = host.or(check.and_then(|check| check.host.as_deref()));
    let request = request(Method::GET, path, host.unwrap_or(service.url.authority()));
    reacts_to(&request, endpoint, options).await
}

/// Like [`probe`], but it asks only the server, with `OPTIONS *`.
pub(crate) async fn probe_server(
    endpoint: &BackendEndpoint,
    options: &ConnectOptions,
) -> io::Result<bool> {
    let request = request(Method::OPTIONS, "*", endpoint.service.url.authority());
    reacts_to(&request, endpoint, options).await
}

async fn reacts_to(
    request: &Request,
    endpoint: &BackendEndpoint,
    options: &ConnectOptions,
) -> io::Result<bool> {
    let connector = &endpoint.service.connector;
    let offers_h2 = connector.may_use_h2(request, false);
    let connection = open(connector, &endpoint.address, options, offers_h2).await?;
    let answer = ask(connection, request, Vec::new()).await;
    Ok(answer.err().is_none_or(|error| is_rejection(&error)))
}

async fn open(
    connector: &Connector,
    address: &SockAddr,
    options: &ConnectOptions,
    offers_h2: bool,
) -> io::Result<BackendConnection> {
    let header = connector.send_proxy.map_or(&[][..], local_header);
    connector.open(address, options, offers_h2, header).await
}

fn request(method: Method, path: &str, host: &str) -> Request {
    let mut request = Request::new(method, path.into(), host.into());
    request.fields.push("User-Agent", "manyshake health check");
    request
}

/// The head of the final response.
async fn ask(
    connection: BackendConnection,
    request: &Request,
    body: Vec<u8>,
) -> Result<(Response, ActiveRequest), Error> {
    let mut active = connection.start(request)?;
    let origin = active.origin();
    origin.send(Piece::last(body));
    poll_fn(|cx| origin.poll_flush(cx)).await?;
    loop {
        let response = poll_fn(|cx| origin.poll_response(cx, READ_SIZE)).await?;
        if !response.is_interim() {
            return Ok((response, active));
        }
    }
}

/// A `HealthCheckRequest`, whose field 1 is the service. That has fewer than 128 bytes.
fn grpc_request(service: &str, host: &str) -> (Request, Vec<u8>) {
    let mut request = request(Method::POST, "/grpc.health.v1.Health/Check", host);
    request.fields.push("Content-Type", "application/grpc");
    (request.wants_trailers, request.length) = (true, Length::Unknown);
    let len = service.len() as u8;
    let body = [&[0, 0, 0, 0, 2 + len, 0x0a, len], service.as_bytes()].concat();
    (request, body)
}

async fn read_grpc_answer(head: Fields, mut active: ActiveRequest) -> Result<()> {
    let (origin, mut body) = (active.origin(), Vec::new());
    let trailers = loop {
        let piece = poll_fn(|cx| origin.poll_receive(cx, READ_SIZE)).await?;
        body.extend_from_slice(&piece.data);
        ensure!(
            body.len() <= READ_SIZE,
            "its health check got too long an answer"
        );
        if let Some(trailers) = piece.end {
            break trailers;
        }
    };
    // An error may come with no message, and then has its status in the head.
    match trailers.get("grpc-status").or(head.get("grpc-status")) {
        Some(b"0") => {}
        Some(code) => bail!(
            "its health check got grpc-status {:.8}",
            code.escape_ascii().to_string()
        ),
        None => bail!("its health check got no grpc-status"),
    }
    // Not compressed, four bytes of length, and then field 1, the status, as 1 for SERVING.
    let is_serving = matches!(body[..], [0, _, _, _, _, 0x08, 1, ..]);
    ensure!(is_serving, "it says that it is not serving");
    Ok(())
}
