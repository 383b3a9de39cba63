//! What all clients share: the TLS settings, the request, and its answer.

use crate::flags::{Cipher, Echo, Flags, Group};
use anyhow::{Context, Result};
use bytes::Bytes;
use http::{Method, Request};
use rustls::client::EchConfig;
use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::{cipher_suite::*, default_provider, hpke, kx_group};
use rustls::pki_types::{CertificateDer, EchConfigListBytes, PrivateKeyDer, pem::PemObject};
use rustls::{ClientConfig, version};

pub struct Site {
    pub flags: Flags,
    pub name: String,
    pub body: Option<Bytes>,
    /// The body of a response, or a message in its frame.
    pub expected: Bytes,
}

impl Site {
    pub fn new(flags: Flags) -> Result<&'static Self> {
        let expected = std::fs::read(&flags.expect).context("cannot read --expect")?;
        let len = expected.len();
        let frame = match flags.echo {
            Some(Echo::Grpc) => [&[0][..], &u32::try_from(len)?.to_be_bytes()].concat(),
            // RFC 6455, section 5.2: a binary message, under a mask of zeros.
            Some(Echo::Websocket) => match len {
                ..126 => vec![0x82, 0x80 | len as u8, 0, 0, 0, 0],
                126..65536 => [&[0x82, 0xfe][..], &(len as u16).to_be_bytes(), &[0; 4]].concat(),
                _ => [&[0x82, 0xff][..], &(len as u64).to_be_bytes(), &[0; 4]].concat(),
            },
            _ => Vec::new(),
        };
        let body = flags.body.as_ref().map(std::fs::read).transpose();
        Ok(Box::leak(Box::new(Self {
            name: flags.url.host().context("the URL has no host")?.into(),
            body: body.context("cannot read --body")?.map(Bytes::from),
            expected: [frame, expected].concat().into(),
            flags,
        })))
    }

    pub fn request(&self, url: &http::Uri) -> Result<Request<()>> {
        let request = Request::get(url).header("user-agent", "load");
        let request = match (self.flags.echo, &self.body) {
            (Some(Echo::Websocket), _) if self.flags.alpn == "h2" => request
                .method(Method::CONNECT)
                .extension(h2::ext::Protocol::from_static("websocket"))
                .header("sec-websocket-version", "13"),
            (Some(Echo::Websocket), _) => request
                .header("connection", "upgrade")
                .header("upgrade", "websocket")
                .header("sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA==")
                .header("sec-websocket-version", "13"),
            (Some(_), _) => request
                .method(Method::POST)
                .header("content-type", "application/grpc")
                .header("te", "trailers"),
            (None, Some(body)) => {
                (request.method(Method::POST)).header("content-length", body.len())
            }
            (None, None) => request,
        };
        Ok(request.body(())?)
    }

    /// rustls refuses a server that answers with a group or a suite that was not offered, or that
    /// rejects ECH.
    pub fn tls_config(&self) -> Result<ClientConfig> {
        let flags = &self.flags;
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(&flags.ca).context("cannot read --ca")?)?;
        let (suite, version) = match flags.cipher {
            Cipher::Aes => (TLS13_AES_128_GCM_SHA256, &version::TLS13),
            Cipher::Chacha => (TLS13_CHACHA20_POLY1305_SHA256, &version::TLS13),
            Cipher::Tls12 => (TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, &version::TLS12),
        };
        let mut kx_groups = vec![match flags.group {
            Group::X25519 => kx_group::X25519,
            Group::X25519mlkem768 => kx_group::X25519MLKEM768,
        }];
        // TLS 1.2 takes the same list for the certificate's curve.
        kx_groups.extend((flags.cipher == Cipher::Tls12).then_some(kx_group::SECP256R1));
        let provider = CryptoProvider {
            cipher_suites: vec![suite],
            kx_groups,
            ..default_provider()
        };
        let builder = ClientConfig::builder_with_provider(provider.into());
        let builder = match &flags.ech {
            Some(path) => {
                let list = EchConfigListBytes::from_pem_file(path).context("cannot read --ech")?;
                builder.with_ech(EchConfig::new(list, hpke::ALL_SUPPORTED_SUITES)?.into())?
            }
            None => builder.with_protocol_versions(&[version])?,
        };
        let builder = builder.with_root_certificates(roots);
        let mut tls = match &flags.cert {
            Some(path) => {
                let cert = CertificateDer::from_pem_file(path).context("cannot read --cert")?;
                builder.with_client_auth_cert(vec![cert], PrivateKeyDer::from_pem_file(path)?)?
            }
            None => builder.with_no_client_auth(),
        };
        if flags.echo != Some(Echo::Tcp) {
            tls.alpn_protocols = vec![flags.alpn.clone().into()];
        }
        Ok(tls)
    }
}
