//! A Pebble of the test's own, with a resolver that gives one address for every name.

use super::front;
use crate::program::Program;
use crate::support::*;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

pub struct Pebble {
    /// On loopback, and no other test's. Pebble validates names there.
    pub ip: Ipv4Addr,
    pub root: CertificateDer<'static>,
    _programs: [Program; 2],
    _files: Setup,
}

pub const TLS_PORT: u16 = 5001;
pub const HTTP_PORT: u16 = 5002;
const API_PORT: u16 = 14000;
const MANAGEMENT_PORT: u16 = 15000;

impl Pebble {
    pub fn start() -> Self {
        Self::with("", json!({}))
    }

    /// `environment` is for the shell, and `settings` are added to Pebble's configuration.
    pub fn with(environment: &str, settings: Value) -> Self {
        static COUNT: AtomicU8 = AtomicU8::new(2);
        let [.., high, low] = std::process::id().to_be_bytes();
        let ip = Ipv4Addr::new(127, high | 0x80, low, COUNT.fetch_add(1, Relaxed));
        let mut config = json!({
            "listenAddress": format!("{ip}:{API_PORT}"),
            "managementListenAddress": format!("{ip}:{MANAGEMENT_PORT}"),
            "certificate": "localhost.pem",
            "privateKey": "localhost.pem",
            "httpPort": HTTP_PORT,
            "tlsPort": TLS_PORT,
        });
        (config.as_object_mut().unwrap()).extend(settings.as_object().unwrap().clone());
        let config = json!({"pebble": config}).to_string();
        let files = Setup::new().key(Key::P256).file("pebble.json", config);
        let resolver = format!(
            "pebble-challtestsrv -defaultIPv4 {ip} -defaultIPv6 '' -dns01 {ip}:8053 \
             -management {ip}:8055 -http01 '' -https01 '' -tlsalpn01 ''"
        );
        let pebble = format!(
            "env PEBBLE_VA_NOSLEEP=1 PEBBLE_WFE_NONCEREJECT=0 PEBBLE_AUTHZREUSE=0 {environment} \
             pebble -config pebble.json -dnsserver {ip}:8053"
        );
        let mut programs = [resolver, pebble].map(|line| Program::start(&files.path(""), &line));
        for (program, port) in [(0, 8053), (1, API_PORT), (1, MANAGEMENT_PORT)] {
            programs[program].wait_until("it listens", |_| TcpStream::connect((ip, port)).is_ok());
        }
        let request = "GET /roots/0 HTTP/1.0\r\n\r\n";
        let root = front::exchange((ip, MANAGEMENT_PORT).into(), request);
        Self {
            ip,
            root: CertificateDer::from_pem_slice(root.as_bytes()).unwrap(),
            _programs: programs,
            _files: files,
        }
    }

    pub fn api(&self) -> SocketAddr {
        (self.ip, API_PORT).into()
    }
}
