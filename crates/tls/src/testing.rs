//! The TLS set-up of every crate's tests: certificates, sites, and a rustls client that is joined
//! to our server in memory.

#![allow(missing_docs)]

mod peer;

pub use peer::Peer;

use crate::cipher::Ciphers;
use crate::record::HEADER_LEN;
use crate::{
    Certificate, ClientHelloReader, Established, Handshake, HandshakeError, Pattern, Sites, TlsSite,
};
use manyshake_batch::{Algorithm, PrivateKey};
use rustls::client::EchMode;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::compress::{CertDecompressor, DecompressionFailed};
use rustls::crypto::aws_lc_rs::{default_provider, kx_group};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, ClientConnection, DigitallySignedStruct, Error};
use rustls::{ConfigBuilder, SignatureScheme, SupportedCipherSuite, WantsVerifier};
use std::io::Read;
use std::sync::{Arc, LazyLock};
use zeroize::Zeroizing;

pub const NAME: &str = "a.test";

pub fn pkcs8(algorithm: Algorithm) -> Zeroizing<Vec<u8>> {
    // Making an RSA key takes longer than most tests.
    static RSA: LazyLock<Zeroizing<Vec<u8>>> =
        LazyLock::new(|| PrivateKey::generate_pkcs8(Algorithm::Rsa2048).unwrap());
    match algorithm {
        Algorithm::Rsa2048 => RSA.clone(),
        _ => PrivateKey::generate_pkcs8(algorithm).unwrap(),
    }
}

pub fn self_signed(pkcs8: &[u8], name: &str) -> Vec<u8> {
    self_signed_for(pkcs8, vec![name.into()])
}

fn self_signed_for(pkcs8: &[u8], names: Vec<String>) -> Vec<u8> {
    let params = rcgen::CertificateParams::new(names).unwrap();
    let key = rcgen::KeyPair::try_from(pkcs8).unwrap();
    params.self_signed(&key).unwrap().der().to_vec()
}

pub fn certificate(algorithm: Algorithm, name: &str) -> Certificate {
    certificate_with(algorithm, name, std::iter::empty())
}

fn certificate_with(
    algorithm: Algorithm,
    name: &str,
    more: impl Iterator<Item = String>,
) -> Certificate {
    let pkcs8 = pkcs8(algorithm);
    Certificate {
        chain: vec![self_signed_for(&pkcs8, more.chain([name.into()]).collect())],
        key: Arc::new(PrivateKey::from_pkcs8(&pkcs8).unwrap()),
        names: vec![Pattern::new(name).unwrap()],
    }
}

/// A site that can serve every suite.
pub fn site(name: &str) -> TlsSite {
    let algorithms = [Algorithm::Rsa2048, Algorithm::EcdsaP256];
    TlsSite {
        names: vec![Pattern::new(name).unwrap()],
        certificates: algorithms.map(|each| certificate(each, name)).into(),
        ..TlsSite::default()
    }
}

pub fn sites(ciphers: Ciphers) -> Sites {
    Sites::new(vec![site(NAME)], crate::TlsOptions::new(ciphers), None)
}

/// A client and a site called `a`, for HTTP/3 with early data. Each of `padding_names` makes the
/// certificate longer.
pub fn quic_pair(
    mut provider: CryptoProvider,
    ciphers: Ciphers,
    padding_names: usize,
) -> (ClientConfig, Sites) {
    provider
        .cipher_suites
        .retain(|suite| suite.tls13().is_some());
    let mut client = client_config_with(provider);
    (client.alpn_protocols, client.enable_early_data) = (vec![b"h3".into()], true);
    let padding = (0..padding_names).map(|number| format!("name-{number}.example.test"));
    let site = TlsSite {
        names: vec![Pattern::new("a").unwrap()],
        certificates: vec![certificate_with(Algorithm::EcdsaP256, "a", padding)],
        http3: true,
        ..TlsSite::default()
    };
    let options = crate::TlsOptions {
        early_data: true,
        ..crate::TlsOptions::new(ciphers)
    };
    (client, Sites::new(vec![site], options, None))
}

/// A client that offers `suites` and their versions alone.
pub fn client_config(suites: &[SupportedCipherSuite]) -> ClientConfig {
    client_config_with(CryptoProvider {
        cipher_suites: suites.to_vec(),
        kx_groups: vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1],
        ..default_provider()
    })
}

pub fn client_config_with(provider: CryptoProvider) -> ClientConfig {
    let suites = provider.cipher_suites.iter();
    let versions: Vec<_> = suites.map(SupportedCipherSuite::version).collect();
    let builder = ClientConfig::builder_with_provider(Arc::new(provider));
    trusting(builder.with_protocol_versions(&versions).unwrap())
}

pub fn client_config_with_ech(mode: EchMode) -> ClientConfig {
    let builder = ClientConfig::builder_with_provider(Arc::new(default_provider()));
    trusting(builder.with_ech(mode).unwrap())
}

pub fn trusting(builder: ConfigBuilder<ClientConfig, WantsVerifier>) -> ClientConfig {
    let verifier = AnyCertificate(builder.crypto_provider().signature_verification_algorithms);
    let mut config = builder
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.enable_secret_extraction = true;
    config
}

pub fn client(config: &ClientConfig, name: &'static str) -> ClientConnection {
    let name = name.try_into().unwrap();
    let mut client = ClientConnection::new(Arc::new(config.clone()), name).unwrap();
    client.set_buffer_limit(None);
    client
}

/// Takes what `client` has to send.
pub fn sent_by(client: &mut ClientConnection) -> Vec<u8> {
    let mut bytes = Vec::new();
    while client.wants_write() {
        client.write_tls(&mut bytes).unwrap();
    }
    bytes
}

/// Gives `bytes` to `client`, and returns the data that it finds in them.
pub fn deliver(client: &mut ClientConnection, mut bytes: &[u8]) -> Result<Vec<u8>, Error> {
    let mut data = Vec::new();
    while !bytes.is_empty() {
        assert_ne!(
            client.read_tls(&mut bytes).unwrap(),
            0,
            "bytes after the end"
        );
        let start = data.len();
        let count = client.process_new_packets()?.plaintext_bytes_to_read();
        data.resize(start + count, 0);
        client.reader().read_exact(&mut data[start..]).unwrap();
    }
    Ok(data)
}

/// Starts a handshake with the client's first flight.
pub fn accept(sites: &Sites, mut flight: &[u8]) -> Handshake {
    let hello = ClientHelloReader::default()
        .push(&mut flight)
        .unwrap()
        .unwrap();
    let (_, mut handshake) = sites.accept(&hello).unwrap();
    handshake.receive(flight);
    handshake
}

pub fn connect(
    sites: &Sites,
    client: &mut ClientConnection,
) -> Result<Established, HandshakeError> {
    complete(accept(sites, &sent_by(client)), client)
}

pub fn complete(
    mut handshake: Handshake,
    client: &mut ClientConnection,
) -> Result<Established, HandshakeError> {
    loop {
        let is_complete = handshake.advance()?;
        deliver(client, &handshake.take_output()).unwrap();
        if is_complete {
            return handshake.finish();
        }
        let flight = sent_by(client);
        assert!(!flight.is_empty(), "each side waits for the other");
        handshake.receive(&flight);
    }
}

/// Cuts `bytes` into whole records.
pub fn records(mut bytes: &[u8]) -> Vec<&[u8]> {
    let next = || {
        let &[_, _, _, high, low] = bytes.first_chunk()?;
        let len = HEADER_LEN + usize::from(u16::from_be_bytes([high, low]));
        Some(bytes.split_off(..len).unwrap())
    };
    std::iter::from_fn(next).collect()
}

/// A length from 1 to `most`, as likely to be small as large.
pub fn any_len(rng: &mut fastrand::Rng, most: usize) -> usize {
    let limit = most >> rng.u32(..=most.ilog2());
    rng.usize(1..=limit)
}

/// Trusts every certificate, and checks the signature made with its key.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, leaf, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, leaf, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}

/// The server name, if rustls finds a whole and valid hello.
pub fn read_by_rustls(mut wire: &[u8]) -> Option<Option<String>> {
    let mut acceptor = rustls::server::Acceptor::default();
    while acceptor.read_tls(&mut wire).ok()? > 0 {
        if let Some(accepted) = acceptor.accept().ok()? {
            return Some(accepted.client_hello().server_name().map(Into::into));
        }
    }
    None
}

/// The name as rustls gives it: in lower case, with no trailing dot, and never an address.
pub fn comparable_name(hello: &crate::ClientHello) -> Option<String> {
    let name = hello.server_name()?;
    let name = name.strip_suffix('.').unwrap_or(name);
    let is_address = rustls::pki_types::IpAddr::try_from(name).is_ok();
    (!is_address).then(|| name.to_ascii_lowercase())
}

/// Lets a client take compressed certificates, and counts those that its thread is sent.
#[derive(Debug)]
pub enum Decompressor {
    Brotli,
    Zlib,
}

thread_local! {
    pub static DECOMPRESSED: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

impl CertDecompressor for Decompressor {
    fn decompress(&self, input: &[u8], output: &mut [u8]) -> Result<(), DecompressionFailed> {
        let mut bytes = Vec::new();
        let result = match self {
            Self::Brotli => brotli::Decompressor::new(input, 4096).read_to_end(&mut bytes),
            Self::Zlib => flate2::read::ZlibDecoder::new(input).read_to_end(&mut bytes),
        };
        assert_eq!(result.unwrap(), output.len());
        output.copy_from_slice(&bytes);
        DECOMPRESSED.set(DECOMPRESSED.get() + 1);
        Ok(())
    }

    fn algorithm(&self) -> rustls::CertificateCompressionAlgorithm {
        match self {
            Self::Brotli => rustls::CertificateCompressionAlgorithm::Brotli,
            Self::Zlib => rustls::CertificateCompressionAlgorithm::Zlib,
        }
    }
}
