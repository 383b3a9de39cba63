//! HTTP backends, played by the test itself or by threads.

use super::super::{Backend, Key, PATIENCE};
use super::{Exchange, Message, Stream, h1, h2};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use socket2::Socket;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

/// What a backend speaks. With TLS it has a certificate for `127.0.0.1` and `backend.test`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Http,
    H2c,
    Https,
    HttpsH2,
}

impl Protocol {
    /// One for each version of HTTP, named in the output of a test that fails.
    pub fn each_plain() -> impl Iterator<Item = Self> {
        Self::each().take(2)
    }

    pub fn each() -> impl Iterator<Item = Self> {
        let all = [Self::Http, Self::H2c, Self::Https, Self::HttpsH2].into_iter();
        all.inspect(|protocol| eprintln!("backend: {protocol:?}"))
    }

    fn tls(self) -> Option<Arc<ServerConfig>> {
        let alpn: &[u8] = match self {
            Self::Http | Self::H2c => return None,
            Self::Https => b"http/1.1",
            Self::HttpsH2 => b"h2",
        };
        let cert = Key::P256.cert_pem(&["127.0.0.1", "backend.test"]);
        let cert = CertificateDer::from_pem_slice(cert.as_bytes()).unwrap();
        let key = PrivateKeyDer::from_pem_slice(Key::P256.key_pem().as_bytes()).unwrap();
        let builder = ServerConfig::builder_with_provider(default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().unwrap();
        let builder = builder.with_no_client_auth();
        let mut config = builder.with_single_cert(vec![cert], key).unwrap();
        config.alpn_protocols = vec![alpn.into()];
        Some(config.into())
    }
}

/// An HTTP/1.1 connection is kept if its exchange is dropped after both messages were whole.
pub struct HttpBackend {
    url: String,
    requests: Receiver<Exchange>,
    /// Accepted and closed.
    counts: Arc<[AtomicUsize; 2]>,
    _listener: Backend,
}

impl HttpBackend {
    /// Listens on a free port. The test answers, through [`Self::accept`] or [`Self::serve`].
    pub fn new(protocol: Protocol) -> Self {
        Self::on(Backend::tcp(), protocol)
    }

    pub fn on(listener: Backend, protocol: Protocol) -> Self {
        let scheme = match protocol {
            Protocol::Http => "http",
            Protocol::H2c => "h2c",
            Protocol::Https | Protocol::HttpsH2 => "https",
        };
        let (sender, requests) = channel();
        let counts = Arc::<[AtomicUsize; 2]>::default();
        let (tls, shared) = (protocol.tls(), counts.clone());
        Self {
            url: format!("{scheme}://{}", listener.url()),
            requests,
            counts,
            _listener: listener.serve(move |socket| {
                let number = shared[0].fetch_add(1, SeqCst);
                read_requests(socket, protocol, tls.clone(), number, &sender);
                shared[1].fetch_add(1, SeqCst);
                Ok(())
            }),
        }
    }

    /// Answers every request with a 200 and `text`, over HTTP/1.1.
    pub fn saying(text: &'static str) -> Self {
        Self::new(Protocol::Http).answer(move |_| Message::ok(text))
    }

    /// Reads each request whole, and sends what `answer` makes of it.
    pub fn answer(self, answer: impl Fn(Message) -> Message + Clone + Send + 'static) -> Self {
        self.serve(move |mut exchange| {
            let response = answer(exchange.whole_request());
            exchange.respond(&response);
        })
    }

    /// Runs `answer` on a new thread for each request.
    pub fn serve(mut self, answer: impl Fn(Exchange) + Clone + Send + 'static) -> Self {
        let requests = std::mem::replace(&mut self.requests, channel().1);
        thread::spawn(move || {
            for exchange in requests {
                let answer = answer.clone();
                thread::spawn(move || answer(exchange));
            }
        });
        self
    }

    /// Waits for the head of the next request.
    #[track_caller]
    pub fn accept(&self) -> Exchange {
        let exchange = self.requests.recv_timeout(PATIENCE);
        exchange.expect("no request came")
    }

    /// What `to` takes.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// How many connections it has accepted.
    pub fn connections(&self) -> usize {
        self.counts[0].load(SeqCst)
    }

    /// How many of them have ended.
    pub fn closed_connections(&self) -> usize {
        self.counts[1].load(SeqCst)
    }
}

fn read_requests(
    socket: Socket,
    protocol: Protocol,
    tls: Option<Arc<ServerConfig>>,
    connection: usize,
    sender: &Sender<Exchange>,
) {
    let pass = |request: Message, stream: Box<dyn Stream>| {
        let _ = sender.send(Exchange {
            request,
            connection,
            ..Exchange::new(stream)
        });
    };
    // A Unix socket has no such option.
    let _ = socket.set_tcp_nodelay(true);
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.set_write_timeout(Some(PATIENCE)).unwrap();
    if matches!(protocol, Protocol::H2c | Protocol::HttpsH2) {
        let _ = h2::serve(socket.into(), tls, |head, rest| pass(head, Box::new(rest)));
        return;
    }
    let link = match tls.map(|tls| ServerConnection::new(tls).unwrap()) {
        Some(tls) => h1::Link::new(StreamOwned::new(tls, socket)),
        None => h1::Link::new(socket),
    };
    while let Ok((request, stream, is_kept)) = link.accept() {
        pass(request, Box::new(stream));
        if is_kept.recv() != Ok(true) {
            return;
        }
    }
}
