//! HTTP/1 requests from a client, with their bodies, and as they are then sent to a backend.
//!
//! Input: a byte that chooses the pieces, and the bytes from the client.

use crate::generate;
use crate::readers::requests_by_hyper;
use crate::support::{LIMITS, Message, WIDE, fields, run, write};
use crate::tools::{byte, pieces, within_memory};
use fastrand::Rng;
use manyshake_http::{Client, Handler, Length, Limits, Piece, Request, Response, Version, h1};
use std::cell::RefCell;
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

/// Small enough for an input to pass it.
const HEAD_LIMIT: usize = 1024;

/// Pieces do not matter, hyper finds the same boundaries, and what we pass on reads the same.
pub fn check(mut input: &[u8]) {
    let seed = byte(&mut input);
    let work = async {
        let requests = read([input], HEAD_LIMIT).await;
        let ours = messages(&requests);
        assert_eq!(messages(&read(pieces(input, seed), HEAD_LIMIT).await), ours);
        if ours.is_empty() {
            return;
        }
        // hyper keeps a target in absolute form, and the fields that `Connection` names.
        for (ours, theirs) in ours.iter().zip(requests_by_hyper(input).await) {
            assert_eq!(ours.start.split(' ').next(), theirs.start.split(' ').next());
            assert_eq!(
                (&ours.body, &ours.trailers),
                (&theirs.body, &theirs.trailers)
            );
            assert!(
                ours.fields
                    .iter()
                    .all(|field| theirs.fields.contains(field))
            );
        }
        assert_passed_on_unchanged(requests).await;
    };
    within_memory((1 << 20) + 200 * input.len(), || run(work));
}

/// Pipelines from the generator of the HTTP tests, some of them damaged by it.
pub fn seeds() -> Vec<Vec<u8>> {
    let generated = (0..100).map(|seed| {
        let rng = &mut Rng::with_seed(seed.into());
        let mut request = || generate::request_bytes(&generate::request(rng), rng);
        let mut bytes = [request(), request()].concat();
        if seed % 2 == 0 {
            generate::mutate(&mut bytes, rng);
        }
        [vec![seed], bytes].concat()
    });
    let written = [
        "\0OPTIONS * HTTP/1.0\r\nConnection: keep-alive, x\r\nX: 1\r\n\r\n",
        "\0GET /a#b?c HTTP/1.1\r\nHost: a\r\n\r\n",
        "\0GET https://[::1]:1?a HTTP/1.1\r\nHost: b\r\nTE: trailers\r\n\r\n",
        "\0GET / HTTP/1.1\r\nHost: a:1\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
    ];
    let latin = b"\0GET /\xe9?\"\xff HTTP/1.1\r\nHost: a\r\n\r\n".to_vec();
    generated
        .chain(written.map(Into::into))
        .chain([latin])
        .collect()
}

/// Keeps the requests whose bodies come whole.
#[derive(Default)]
pub(crate) struct Recorder(pub RefCell<Vec<(Request, Message)>>);

impl Handler for Recorder {
    async fn handle(&self, request: Box<Request>, client: &mut dyn Client) {
        let start = format!("{} {}", request.method, request.target);
        if let Ok(message) = Message::read(start, &request.fields, client).await {
            match request.length {
                Length::Absent => assert_eq!(message.body, b""),
                Length::Known(len) => assert_eq!(message.body.len() as u64, len),
                Length::Unknown => {}
            }
            self.0.borrow_mut().push((*request, message));
            client.reply(Response::plain(200, None)).await;
        }
    }
}

/// Written to a backend, they are the same requests to us, and to hyper unless it refuses them.
pub(crate) async fn assert_passed_on_unchanged(requests: Vec<(Request, Message)>) {
    let (near, mut far) = duplex(WIDE);
    let mut origin = h1::Connection::new(Box::new(near), LIMITS.head_bytes);
    let mut sent = Vec::new();
    for (mut request, mut message) in requests {
        if request.host.is_empty() {
            request.host = "a.test".into();
        }
        // An extended CONNECT gains a key, which is random.
        request
            .upgrade
            .take_if(|_| matches!(request.version, Version::Http2 | Version::Http3));
        origin.start(&request);
        let (data, end) = (message.body.clone().into(), Some(fields(&message.trailers)));
        write(&mut origin, Piece { data, end }).await.unwrap();
        // Only chunks carry trailers, and no value keeps the blanks around it.
        if request.length != Length::Unknown {
            message.trailers.clear();
        }
        for (_, value) in message.fields.iter_mut().chain(&mut message.trailers) {
            *value = value.trim_ascii().to_vec();
        }
        sent.push(message);
    }
    drop(origin);
    let mut bytes = Vec::new();
    far.read_to_end(&mut bytes).await.unwrap();
    let text = bytes.escape_ascii();
    assert_eq!(messages(&read([&bytes[..]], WIDE).await), sent, "{text}");
    // hyper drops whatever follows a `#`, and we pass it on.
    for Message { start, .. } in &mut sent {
        let (method, target) = start.split_once(' ').unwrap();
        *start = format!("{method} {}", target.split('#').next().unwrap());
    }
    assert!(sent.starts_with(&requests_by_hyper(&bytes).await), "{text}");
}

async fn read<'a>(
    pieces: impl IntoIterator<Item = &'a [u8]>,
    head_bytes: usize,
) -> Vec<(Request, Message)> {
    let ((mut near, mut far), recorder) = (duplex(WIDE), Recorder::default());
    let client = async {
        for piece in pieces {
            near.write_all(piece).await.unwrap();
            tokio::task::yield_now().await;
        }
        near.shutdown().await.unwrap();
    };
    let limits = Limits {
        head_bytes,
        ..LIMITS
    };
    tokio::join!(client, h1::serve(&mut far, &recorder, &limits));
    recorder.0.take()
}

fn messages(requests: &[(Request, Message)]) -> Vec<Message> {
    requests
        .iter()
        .map(|(_, message)| message.clone())
        .collect()
}

crate::tools::test_seeds!();
