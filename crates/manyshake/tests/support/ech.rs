//! ECH keys, clients that use them, and a server with sites to hide.

use super::pki::AUTHORITY;
use super::{Key, Setup, Tls, dial};
use rustls::client::{EchConfig, EchGreaseConfig, EchMode};
use rustls::crypto::aws_lc_rs::hpke::{ALL_SUPPORTED_SUITES, DH_KEM_X25519_HKDF_SHA256_AES_128};
use rustls::crypto::aws_lc_rs::{default_provider, kx_group};
use rustls::crypto::{CryptoProvider, hpke::Hpke};
use rustls::internal::msgs::codec::Codec;
use rustls::pki_types::EchConfigListBytes;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, PeerIncompatible, RootCertStore};
use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::thread::{self, JoinHandle};

pub const PUBLIC: &str = "public.test";
pub const HIDDEN: &str = "hidden.test";
/// How the random of a HelloRetryRequest starts.
pub const RETRY_RANDOM: &[u8] = b"\xcf\x21\xad\x74\xe5\x9a\x61\x11";

/// The contents of a key file.
#[derive(Clone)]
pub struct EchKey(pub String);

impl EchKey {
    /// Made by `manyshake ech-key`.
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("ech.pem");
        let flags = ["--public-name", PUBLIC, "--out", path.to_str().unwrap()];
        Setup::new().args(flags).run("ech-key").succeeds();
        Self(std::fs::read_to_string(path).unwrap())
    }

    /// The ECHConfigList.
    pub fn list(&self) -> Vec<u8> {
        let list = EchConfigListBytes::from_pem_slice(self.0.as_bytes());
        list.unwrap().to_vec()
    }

    /// The list as it is in DNS.
    pub fn base64(&self) -> String {
        let lines = self
            .0
            .lines()
            .skip_while(|line| !line.contains("ECHCONFIG"));
        lines.filter(|line| !line.starts_with('-')).collect()
    }

    /// The public key, as clients print it.
    pub fn public_hex(&self) -> String {
        self.list()[11..43]
            .iter()
            .map(|b| format!("{b:02x}"))
            .collect()
    }

    /// The same key, published under another identifier.
    pub fn with_id(&self, id: u8) -> Self {
        use base64ct::{Base64, Encoding};
        let (mut list, marker) = (self.list(), "-----BEGIN ECHCONFIG-----\n");
        list[6] = id;
        let (key, _) = self.0.split_once(marker).unwrap();
        let list = Base64::encode_string(&list);
        Self(format!("{key}{marker}{list}\n-----END ECHCONFIG-----\n"))
    }

    /// A client that asks for [`HIDDEN`].
    pub fn client(&self) -> Tls {
        self.client_with(default_provider())
    }

    pub fn client_with(&self, provider: CryptoProvider) -> Tls {
        let config = EchConfig::new(self.list().into(), ALL_SUPPORTED_SUITES);
        client(config.unwrap().into(), provider)
    }
}

/// A client that has no key, and asks for [`HIDDEN`] in the clear.
pub fn greasing(provider: CryptoProvider) -> Tls {
    let suite = DH_KEM_X25519_HKDF_SHA256_AES_128;
    let (placeholder, _) = suite.generate_key_pair().unwrap();
    client(EchGreaseConfig::new(suite, placeholder).into(), provider)
}

fn client(mode: EchMode, provider: CryptoProvider) -> Tls {
    let mut roots = RootCertStore::empty();
    roots.add(AUTHORITY.der().clone()).unwrap();
    let builder = ClientConfig::builder_with_provider(provider.into()).with_ech(mode);
    let builder = builder.unwrap().with_root_certificates(roots);
    let mut tls = Tls::new().name(HIDDEN);
    tls.config = builder.with_no_client_auth();
    tls
}

/// Its only key share is for a group that the server lacks.
pub fn needing_a_retry() -> CryptoProvider {
    CryptoProvider {
        kx_groups: vec![kx_group::MLKEM768, kx_group::X25519MLKEM768],
        ..default_provider()
    }
}

/// The ECHConfigList that a client was given when its own was rejected.
#[track_caller]
pub fn retry_configs(error: std::io::Error) -> Vec<u8> {
    use {PeerIncompatible::ServerRejectedEncryptedClientHello as Rejected, rustls::Error};
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(Error::PeerIncompatible(Rejected(Some(configs)))) => configs.get_encoding(),
        _ => panic!("no retry_configs: {error}"),
    }
}

/// The sites [`PUBLIC`] and [`HIDDEN`], with `keys` in `ech0.pem` and so on. `to` is the hidden
/// site's backend, and `more` follows it in the configuration.
pub fn setup(keys: &[&EchKey], key: Key, to: &str, more: &str) -> Setup {
    let mut setup = Setup::new()
        .cert("public.pem", key, &[PUBLIC])
        .cert("hidden.pem", key, &[HIDDEN])
        .config(format!(
            "[[site]]\ncert = 'public.pem'\n[[site]]\ncert = 'hidden.pem'\nto = '{to}'\n{more}"
        ));
    for (number, EchKey(pem)) in keys.iter().enumerate() {
        let path = format!("ech{number}.pem");
        setup = setup.file(&path, pem).args(["--ech-key", &path]);
    }
    setup
}

/// Relays one TCP connection, and keeps what an observer would see of it.
pub struct Observer {
    pub address: SocketAddr,
    relay: JoinHandle<[Vec<u8>; 2]>,
}

impl Observer {
    pub fn before(server: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let relay = thread::spawn(move || {
            let (client, server) = (listener.accept().unwrap().0, dial(server));
            thread::scope(|scope| {
                let upward = scope.spawn(|| record(&client, &server));
                let downward = record(&server, &client);
                [upward.join().unwrap(), downward]
            })
        });
        Self { address, relay }
    }

    /// Waits until both sides have closed. Returns the client's bytes, and then the server's.
    pub fn capture(self) -> [Vec<u8>; 2] {
        self.relay.join().unwrap()
    }
}

fn record(mut from: &TcpStream, mut to: &TcpStream) -> Vec<u8> {
    let (mut seen, mut buffer) = (Vec::new(), [0; 4096]);
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        seen.extend_from_slice(&buffer[..count]);
        let _ = to.write_all(&buffer[..count]);
    }
    let _ = to.shutdown(Shutdown::Write);
    seen
}
