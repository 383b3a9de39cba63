//! Our HTTP/1.1 framing against hyper's: the same messages, or a refusal.

use crate::app::App;
use crate::generate;
use crate::support::{
    List, Message, WIDE, fields, list, run, serve_h1, skip_head, write, write_in_parts,
};
use fastrand::Rng;
use hyper::body::{Body, Incoming};
use hyper::{client, server, service::service_fn};
use manyshake_http::{Channel, Client, Handler, Length, Method, Piece, Request, Response, h1};
use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, DuplexStream, ReadBuf, duplex};
use tokio::task::spawn_local;

const VALID_SEEDS: u64 = 100;
const MUTATED_SEEDS: u64 = 800;

#[test]
fn valid_requests_are_read_as_they_were_made() {
    run(async {
        for seed in 0..VALID_SEEDS {
            let rng = &mut Rng::with_seed(seed);
            let (made, bytes) = pipeline(rng);
            assert_eq!(requests_by_us(&bytes, rng).await, made, "seed {seed}");
            assert_eq!(requests_by_hyper(&bytes).await, made, "seed {seed}");
        }
    });
}

#[test]
fn damaged_requests_are_read_as_hyper_reads_them_or_refused() {
    run(async {
        let mut refused = 0;
        for seed in 0..MUTATED_SEEDS {
            let rng = &mut Rng::with_seed(seed);
            let (made, mut bytes) = pipeline(rng);
            generate::mutate(&mut bytes, rng);
            let (ours, theirs) = (
                requests_by_us(&bytes, rng).await,
                requests_by_hyper(&bytes).await,
            );
            assert!(
                theirs.starts_with(&ours),
                "seed {seed}: {}",
                bytes.escape_ascii()
            );
            refused += u64::from(ours.len() < made.len());
        }
        assert_both_outcomes_are_common(refused);
    });
}

#[test]
fn valid_responses_are_read_as_they_were_made() {
    run(async {
        for seed in 0..VALID_SEEDS {
            let rng = &mut Rng::with_seed(seed);
            let made: Vec<_> = (0..3).map(|_| generate::response(rng)).collect();
            let bytes: Vec<_> = (0..3)
                .map(|n| generate::response_bytes(&made[n], n == 2, rng))
                .collect();
            assert_eq!(
                responses_by_us(backend(&bytes, seed), 3).await,
                made,
                "seed {seed}"
            );
            assert_eq!(
                responses_by_hyper(backend(&bytes, seed), 3).await,
                made,
                "seed {seed}"
            );
        }
    });
}

#[test]
fn damaged_responses_are_read_as_hyper_reads_them_or_refused() {
    run(async {
        let mut refused = 0;
        for seed in 0..MUTATED_SEEDS {
            let rng = &mut Rng::with_seed(seed);
            let mut bytes = generate::response_bytes(&generate::response(rng), true, rng);
            generate::mutate(&mut bytes, rng);
            let script = [bytes];
            let Some(ours) = responses_by_us(backend(&script, seed), 1).await.pop() else {
                refused += 1;
                continue;
            };
            let (bytes, text) = (&script[0], script[0].escape_ascii());
            match responses_by_hyper(backend(&script, seed), 1).await.pop() {
                Some(theirs) => assert_eq!(unfolded(ours), unfolded(theirs), "seed {seed}: {text}"),
                None => assert!(is_from_an_old_server(bytes), "seed {seed}: {text}"),
            }
        }
        assert_both_outcomes_are_common(refused);
    });
}

#[test]
fn hyper_reads_the_requests_that_we_write() {
    run(async {
        for seed in 0..VALID_SEEDS {
            let rng = &mut Rng::with_seed(seed);
            let made: Vec<_> = (0..3).map(|_| generate::request(rng)).collect();
            let (near, far) = duplex(rng.usize(64..4096));
            let server = spawn_local(hyper_server(far));
            let mut origin = h1::Connection::new(Box::new(near), 64 << 10);
            for message in &made {
                let (method, target) = message.start.split_once(' ').unwrap();
                origin.start(&Request {
                    fields: fields(&message.fields),
                    length: length_for(message, rng).map_or(Length::Unknown, Length::Known),
                    ..Request::new(method.parse().unwrap(), target.into(), "a.test".into())
                });
                write_body(message, &mut origin, rng).await;
                Message::response(&mut origin).await.unwrap();
                assert!(origin.is_reusable(), "seed {seed}");
            }
            drop(origin);
            assert_eq!(server.await.unwrap(), made, "seed {seed}");
        }
    });
}

#[test]
fn hyper_reads_the_responses_that_we_write() {
    struct Generator(RefCell<Vec<Message>>, RefCell<Rng>);

    impl Handler for Generator {
        async fn handle(&self, _: Request, client: &mut dyn Client) {
            let rng = &mut self.1.borrow_mut().fork();
            let message = generate::response(rng);
            self.0.borrow_mut().push(message.clone());
            client.respond(Response::new(103));
            client.respond(Response {
                fields: fields(&message.fields),
                length: length_for(&message, rng),
                ..Response::new(message.start.parse().unwrap())
            });
            write_body(&message, client, rng).await;
        }
    }

    run(async {
        for seed in 0..VALID_SEEDS {
            let mut rng = Rng::with_seed(seed);
            let pipe = rng.usize(64..4096);
            let made = Rc::new(Generator(RefCell::default(), RefCell::new(rng)));
            let read = responses_by_hyper(serve_h1(&made, pipe).0, 3).await;
            assert_eq!((read.len(), &read), (3, &made.0.take()), "seed {seed}");
        }
    });
}

fn assert_both_outcomes_are_common(refused: u64) {
    assert!(
        (MUTATED_SEEDS / 10..MUTATED_SEEDS * 9 / 10).contains(&refused),
        "{refused}"
    );
}

/// What we take from a backend and hyper does not: bare line feeds in a chunked body, and chunks
/// under HTTP/1.0.
fn is_from_an_old_server(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes).to_lowercase();
    text.contains("chunked")
        && (text.replace("\r\n", "").contains('\n') || text.contains("http/1.0"))
}

/// A folded line may become any number of spaces (RFC 9112, section 5.2).
fn unfolded(mut message: Message) -> Message {
    for (_, value) in &mut message.fields {
        let words = value
            .split(u8::is_ascii_whitespace)
            .filter(|word| !word.is_empty());
        *value = words.collect::<Vec<_>>().join(&b' ');
    }
    message
}

fn pipeline(rng: &mut Rng) -> (Vec<Message>, Vec<u8>) {
    let made: Vec<_> = (0..rng.usize(1..4))
        .map(|_| generate::request(rng))
        .collect();
    let bytes: Vec<_> = made
        .iter()
        .map(|made| generate::request_bytes(made, rng))
        .collect();
    (made, bytes.concat())
}

fn length_for(message: &Message, rng: &mut Rng) -> Option<u64> {
    (message.trailers.is_empty() && rng.bool()).then_some(message.body.len() as u64)
}

/// In three pieces, of which any may be empty.
async fn write_body(message: &Message, to: &mut dyn Channel, rng: &mut Rng) {
    let mut data = bytes::Bytes::from(message.body.clone());
    for _ in 0..2 {
        write(to, Piece::more(data.split_to(rng.usize(..=data.len()))))
            .await
            .unwrap();
    }
    let end = Some(fields(&message.trailers));
    write(to, Piece { data, end }).await.unwrap();
}

/// Gives each of `answers` to one request, and then closes.
fn backend(answers: &[Vec<u8>], seed: u64) -> DuplexStream {
    let ((near, mut far), answers) = (duplex(WIDE), answers.to_vec());
    spawn_local(async move {
        for answer in answers {
            if skip_head(&mut far).await {
                write_in_parts(&mut far, &answer, &mut Rng::with_seed(seed)).await;
            }
        }
    });
    near
}

async fn requests_by_us(bytes: &[u8], rng: &mut Rng) -> Vec<Message> {
    let app = App::new();
    let (mut io, server) = serve_h1(&app, WIDE);
    write_in_parts(&mut io, bytes, rng).await;
    io.shutdown().await.unwrap();
    server.await.unwrap();
    app.whole.take()
}

async fn responses_by_us(io: DuplexStream, count: usize) -> Vec<Message> {
    let (mut origin, mut read) = (h1::Connection::new(Box::new(io), 64 << 10), Vec::new());
    for _ in 0..count {
        origin.start(&Request::new(Method::GET, "/".into(), "a.test".into()));
        write(&mut origin, Piece::last("")).await.unwrap();
        read.extend(Message::response(&mut origin).await);
    }
    read
}

async fn requests_by_hyper(bytes: &[u8]) -> Vec<Message> {
    let (mut near, far) = duplex(WIDE);
    near.write_all(bytes).await.unwrap();
    near.shutdown().await.unwrap();
    hyper_server(far).await
}

async fn hyper_server(io: DuplexStream) -> Vec<Message> {
    let read = &RefCell::new(Vec::new());
    let service = service_fn(|request: http::Request<Incoming>| async move {
        let (head, body) = request.into_parts();
        let message =
            from_hyper(format!("{} {}", head.method, head.uri), &head.headers, body).await?;
        read.borrow_mut().push(message);
        Ok::<_, hyper::Error>(http::Response::new(String::new()))
    });
    let mut builder = server::conn::http1::Builder::new();
    let _ = builder
        .half_close(true)
        .serve_connection(ForHyper(io), service)
        .await;
    read.take()
}

async fn responses_by_hyper(io: DuplexStream, count: usize) -> Vec<Message> {
    let (mut sender, connection) = client::conn::http1::Builder::new()
        .allow_spaces_after_header_name_in_responses(true)
        .allow_obsolete_multiline_headers_in_responses(true)
        .handshake(ForHyper(io))
        .await
        .unwrap();
    spawn_local(connection);
    let mut read = Vec::new();
    for _ in 0..count {
        let request = http::Request::get("/")
            .header("host", "a.test")
            .body(String::new());
        let _ = sender.ready().await;
        if let Ok(response) = sender.send_request(request.unwrap()).await {
            let (head, body) = response.into_parts();
            read.extend(from_hyper(head.status.as_u16().to_string(), &head.headers, body).await);
        }
    }
    read
}

async fn from_hyper(
    start: String,
    headers: &http::HeaderMap,
    mut body: Incoming,
) -> hyper::Result<Message> {
    let to_list = |map: &http::HeaderMap| -> List {
        list(
            map.iter()
                .map(|(name, value)| (name.as_ref(), value.as_ref())),
        )
    };
    let mut message = Message {
        start,
        fields: to_list(headers),
        ..Message::default()
    };
    while let Some(frame) = poll_fn(|cx| Pin::new(&mut body).poll_frame(cx)).await {
        match frame?.into_data() {
            Ok(data) => message.body.extend_from_slice(&data),
            Err(frame) => message.trailers = to_list(frame.trailers_ref().unwrap()),
        }
    }
    Ok(message)
}

struct ForHyper(DuplexStream);

impl hyper::rt::Read for ForHyper {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut out: hyper::rt::ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        let mut room = vec![0; out.remaining().min(8192)];
        let mut buffer = ReadBuf::new(&mut room);
        ready!(Pin::new(&mut self.0).poll_read(cx, &mut buffer))?;
        out.put_slice(buffer.filled());
        Poll::Ready(Ok(()))
    }
}

impl hyper::rt::Write for ForHyper {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
