//! A proxy before Pebble, which notes every request and can answer in its place.

use crate::support::*;
use base64ct::{Base64UrlUnpadded, Encoding};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::Value;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

#[derive(Clone)]
pub struct Front {
    pub address: SocketAddr,
    pebble: Arc<Mutex<SocketAddr>>,
    rule: Arc<Mutex<Arc<Rule>>>,
    seen: Arc<Mutex<Vec<Request>>>,
}

/// Gives the whole response.
type Rule = dyn Fn(&Request) -> String + Send + Sync;

#[derive(Clone)]
pub struct Request {
    pub time: SystemTime,
    pub path: String,
    /// What it signs, or null.
    pub payload: Value,
    text: String,
    pebble: SocketAddr,
}

impl Request {
    /// Pebble's response. It ends with its connection, so its body can be edited.
    pub fn forward(&self) -> String {
        let request = self.text.replacen("HTTP/1.1", "HTTP/1.0", 1);
        exchange(self.pebble, &request).replacen("Content-Length", "Old-Length", 1)
    }
}

impl Front {
    pub fn new(pebble: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let front = Self {
            address: listener.local_addr().unwrap(),
            pebble: Arc::new(pebble.into()),
            rule: Arc::new(Mutex::new(Arc::new(Request::forward))),
            seen: Arc::default(),
        };
        let pem = Key::P256.cert_pem(&["127.0.0.1"]) + &Key::P256.key_pem();
        let chain = vec![CertificateDer::from_pem_slice(pem.as_bytes()).unwrap()];
        let key = PrivateKeyDer::from_pem_slice(pem.as_bytes()).unwrap();
        let config = ServerConfig::builder_with_provider(default_provider().into());
        let config = config.with_safe_default_protocol_versions().unwrap();
        let config = config.with_no_client_auth().with_single_cert(chain, key);
        let (config, this) = (Arc::new(config.unwrap()), front.clone());
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let (config, this) = (config.clone(), this.clone());
                std::thread::spawn(move || this.serve(config, socket));
            }
        });
        front
    }

    pub fn answer(&self, rule: impl Fn(&Request) -> String + Send + Sync + 'static) {
        *self.rule.lock().unwrap() = Arc::new(rule);
    }

    pub fn turn_to(&self, pebble: SocketAddr) {
        *self.pebble.lock().unwrap() = pebble;
    }

    /// The requests so far whose path starts with `prefix`.
    pub fn seen(&self, prefix: &str) -> Vec<Request> {
        let mut seen = self.seen.lock().unwrap().clone();
        seen.retain(|request| request.path.starts_with(prefix));
        seen
    }

    fn serve(&self, config: Arc<ServerConfig>, socket: TcpStream) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let tls = ServerConnection::new(config).unwrap();
        let mut stream = BufReader::new(StreamOwned::new(tls, socket));
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if stream.read_line(&mut head)? == 0 {
                return Ok(());
            }
        }
        let length = (head.lines()).find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        stream.read_exact(&mut body)?;
        let signed: Value = serde_json::from_slice(&body).unwrap_or_default();
        let payload = Base64UrlUnpadded::decode_vec(signed["payload"].as_str().unwrap_or(""));
        let request = Request {
            time: SystemTime::now(),
            path: head.split(' ').nth(1).unwrap().into(),
            payload: serde_json::from_slice(&payload.unwrap()).unwrap_or_default(),
            text: head + str::from_utf8(&body).unwrap(),
            pebble: *self.pebble.lock().unwrap(),
        };
        let rule = self.rule.lock().unwrap().clone();
        self.seen.lock().unwrap().push(request.clone());
        let stream = stream.get_mut();
        stream.write_all(rule(&request).as_bytes())?;
        stream.conn.send_close_notify();
        stream.flush()
    }
}

/// `fields` are whole lines.
pub fn response(status: u16, fields: &str, body: impl ToString) -> String {
    format!("HTTP/1.0 {status} Mock\r\n{fields}\r\n{}", body.to_string())
}

pub fn problem(status: u16, fields: &str, kind: &str) -> String {
    let kind = format!("urn:ietf:params:acme:error:{kind}");
    let body = serde_json::json!({"type": kind, "detail": "two\nlines"});
    response(status, fields, body)
}

/// Sends an HTTP/1.0 request over TLS, and returns the response.
pub fn exchange(address: SocketAddr, request: &str) -> String {
    let mut client = Tls::new().over(dial(address)).handshake().unwrap();
    client.write_all(request.as_bytes()).unwrap();
    client.flush().unwrap();
    String::from_utf8(read_to_end(client).0).unwrap()
}
