//! Each check passes against a server that does the work, and fails against one that does not.

use crate::{Client, Flags, Full, Resumed, Site, visit_at_once};
use clap::Parser;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::{Ticketer, default_provider, kx_group};
use rustls::crypto::{CryptoProvider, SupportedKxGroup};
use rustls::pki_types::PrivateKeyDer;
use std::sync::Arc;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

struct Server {
    group: &'static dyn SupportedKxGroup,
    tickets: usize,
    /// Whether each connection has its own ticket key, so that none resumes.
    forgets: bool,
    response: &'static str,
}

const GOOD: Server = Server {
    group: kx_group::X25519MLKEM768,
    tickets: 1,
    forgets: false,
    response: "HTTP/1.1 200 OK\r\ncontent-length: 4\r\n\r\nbody",
};

#[tokio::test]
async fn post_quantum_sessions_resume() {
    visit_twice(GOOD).await.unwrap();
}

#[tokio::test]
async fn a_server_that_skips_work_or_answers_wrongly_fails() {
    let answering = |response| Server { response, ..GOOD };
    let (group, forgets) = (kx_group::X25519, true);
    for (server, complaint) in [
        (Server { tickets: 0, ..GOOD }, "no ticket"),
        (Server { forgets, ..GOOD }, "not Resumed"),
        (Server { group, ..GOOD }, "HandshakeFailure"),
        (answering("HTTP/1.1 502 No\r\n\r\n"), "502"),
        (answering("HTTP/1.1 200 OK\r\n\r\nbodY"), "wrong bytes"),
    ] {
        let error = visit_twice(server).await.unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
}

async fn visit_twice(server: Server) -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let clients = Client::all(Site::new(server.start(folder.path()).await?)?)?;
    visit_at_once(&clients, Full).await?;
    visit_at_once(&clients, Resumed).await.map(drop)
}

impl Server {
    async fn start(self, folder: &std::path::Path) -> anyhow::Result<Flags> {
        let made = rcgen::generate_simple_self_signed(["site.test".into()])?;
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        let provider = CryptoProvider {
            kx_groups: vec![self.group],
            ..default_provider()
        };
        let mut config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![made.cert.der().clone()], key)?;
        config.alpn_protocols = vec![b"http/1.1".into()];
        (config.ticketer, config.send_tls13_tickets) = (Ticketer::new()?, self.tickets);
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        tokio::spawn(self.serve(listener, config));
        std::fs::write(folder.join("ca"), made.cert.pem())?;
        std::fs::write(folder.join("body"), "body")?;
        let line = format!(
            "load full {address} https://site.test/ --ca {0}/ca --expect {0}/body \
             --group x25519mlkem768 --connections 3 --tickets",
            folder.display()
        );
        Ok(Flags::parse_from(line.split(' ')))
    }

    async fn serve(self, listener: TcpListener, mut config: ServerConfig) -> anyhow::Result<()> {
        loop {
            let (socket, _) = listener.accept().await?;
            if self.forgets {
                config.ticketer = Ticketer::new()?;
            }
            let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config.clone()));
            tokio::spawn(async move {
                let mut stream = acceptor.accept(socket).await?;
                stream.read_u8().await?;
                stream.write_all(self.response.as_bytes()).await?;
                stream.flush().await?;
                stream.read_to_end(&mut Vec::new()).await
            });
        }
    }
}
