//! A request over QUIC. Its HTTP/3 is written out, so that it can outlive refused 0-RTT data.

use super::super::{PATIENCE, Server, Tls};
use super::Answer;
use quinn::crypto::rustls::QuicClientConfig;
use quinn::{ClientConfig, Connection, ConnectionError, Endpoint, TransportConfig};
use std::sync::Arc;
use tokio::time::timeout;

#[track_caller]
pub fn request(server: &Server, tls: &Tls) -> Answer {
    let resumed = || server.metric("handshakes_total transport=quic resumed=true");
    let before = resumed();
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build().unwrap();
    let outcome = runtime.block_on(async { timeout(PATIENCE, visit(server, tls)).await });
    match outcome.unwrap() {
        Ok(body) if resumed() > before => Answer::Resumed(body),
        Ok(body) => Answer::Full(body),
        // RFC 9001, section 4.8.
        Err(ConnectionError::ConnectionClosed(close)) if u64::from(close.error_code) >> 8 == 1 => {
            Answer::Refused((u64::from(close.error_code) as u8).into())
        }
        Err(error) => panic!("it ended with no alert: {error}"),
    }
}

/// Asks in 0-RTT data if it has a ticket for that, and in any case after the handshake.
async fn visit(server: &Server, tls: &Tls) -> Result<String, ConnectionError> {
    let mut crypto = tls.clone().alpn(&["h3"]).config;
    crypto.enable_early_data = true;
    let mut config = ClientConfig::new(Arc::new(QuicClientConfig::try_from(crypto).unwrap()));
    let mut transport = TransportConfig::default();
    transport.max_idle_timeout(None);
    config.transport_config(transport.into());
    let endpoint = Endpoint::client(([127, 0, 0, 1], 0).into()).unwrap();
    let connecting = endpoint.connect_with(config, server.address, &tls.name);
    let (connection, early) = match connecting.unwrap().into_0rtt() {
        Ok((connection, handshake)) => {
            let early = get(&connection, &tls.name).await;
            handshake.await;
            (connection, early)
        }
        Err(connecting) => (connecting.await?, None),
    };
    let body = get(&connection, &tls.name).await;
    assert!(early.is_none() || early == body, "0-RTT got {early:?}");
    match body {
        Some(body) => Ok(body),
        None => Err(connection.closed().await),
    }
}

/// The body of a 200.
async fn get(connection: &Connection, name: &str) -> Option<String> {
    // From QPACK's static table: GET, https, `/`, and the name of `:authority`.
    let len = name.len() as u8;
    let headers = [1, len + 7, 0, 0, 0xd1, 0xd7, 0xc1, 0x50, len];
    let (mut request, mut response) = connection.open_bi().await.ok()?;
    (request
        .write_all(&[&headers, name.as_bytes()].concat())
        .await)
        .ok()?;
    request.finish().ok()?;
    let bytes = response.read_to_end(1 << 16).await.ok()?;
    let (mut rest, mut body) = (&bytes[..], Vec::new());
    while !rest.is_empty() {
        let (kind, len) = (number(&mut rest), number(&mut rest));
        let payload = rest.split_off(..len).unwrap();
        match kind {
            0 => body.extend(payload),
            1 => assert_eq!(payload[2], 0xd9, "the status is not 200"),
            _ => {}
        }
    }
    Some(String::from_utf8(body).unwrap())
}

/// RFC 9000, section 16.
fn number(bytes: &mut &[u8]) -> usize {
    let digits = bytes.split_off(..1 << (bytes[0] >> 6)).unwrap();
    let first = usize::from(digits[0] & 0x3f);
    (digits[1..].iter()).fold(first, |number, &digit| number << 8 | usize::from(digit))
}
