//! Our HTTP/2 server against the `h2` crate's client: seeded messages on many streams at once,
//! through narrow pipes, small windows and small tables.

use crate::support::{List, Message, fields, list, run, serve_h2, write};
use bytes::Bytes;
use fastrand::Rng;
use h2::client::{Builder, SendRequest};
use http::{HeaderMap, HeaderName, HeaderValue};
use manyshake_http::{Client, Handler, Piece, Request, Response};
use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;
use tokio::task::spawn_local;
use tokio::time::sleep;

const SEEDS: u64 = 40;

/// Every name of the static table that a message may have, but `cookie` and `date`, and others.
const NAMES: &str = "accept-charset accept-encoding accept-language accept-ranges accept \
    access-control-allow-origin age allow authorization cache-control content-disposition \
    content-encoding content-language content-location content-range content-type etag expect \
    expires from if-match if-modified-since if-none-match if-range if-unmodified-since \
    last-modified link location max-forwards proxy-authenticate proxy-authorization range referer \
    refresh retry-after server set-cookie strict-transport-security user-agent vary via \
    www-authenticate alt-svc content-security-policy grpc-status priority x-own x_!#";

/// Sends each request back, with the status that ends its target.
struct Echo(RefCell<Rng>);

impl Handler for Echo {
    async fn handle(&self, request: Box<Request>, client: &mut dyn Client) {
        let rng = &mut self.0.borrow_mut().fork();
        let Ok(message) = Message::read(String::new(), &request.fields, client).await else {
            return;
        };
        let mut response = Response::new(request.target[1..].parse().unwrap());
        response.length = rng.bool().then_some(message.body.len() as u64);
        for (name, value) in &message.fields {
            let name = if rng.bool() {
                name.to_uppercase()
            } else {
                name.clone()
            };
            response.fields.push(name, value);
        }
        client.respond(response);
        let mut data = Bytes::from(message.body);
        for _ in 0..rng.usize(..4) {
            let _ = write(client, Piece::more(data.split_to(rng.usize(..=data.len())))).await;
        }
        let end = Some(fields(&message.trailers));
        let _ = write(client, Piece { data, end }).await;
    }
}

#[test]
fn messages_come_back_as_they_were_sent() {
    run(async {
        for seed in 0..SEEDS {
            let rng = &mut Rng::with_seed(seed);
            let (pipe, window) = (
                pick(rng, &[5, 100, 5000, 1 << 20]),
                pick(rng, &[7, 900, 65_535, 1 << 24]),
            );
            let io = serve_h2(&Rc::new(Echo(RefCell::new(rng.fork()))), pipe).0;
            let (sender, driver) = Builder::new()
                .initial_window_size(window)
                .header_table_size(pick(rng, &[0, 200, 4096, 4096, 65_536]))
                .data_frame_budget(1 << 30)
                .handshake(io)
                .await
                .unwrap();
            spawn_local(driver);
            let longest = (pipe.min(window as usize) * 100).min(300_000);
            for _ in 0..4 {
                let streams: Vec<_> = (0..rng.usize(1..10))
                    .map(|_| spawn_local(exchange(sender.clone(), longest, rng.fork())))
                    .collect();
                for stream in streams {
                    assert!(stream.await.unwrap().unwrap(), "seed {seed}");
                }
                // Long enough, at times, for the server to forget its table.
                sleep(Duration::from_secs(pick(rng, &[0, 0, 20]))).await;
            }
        }
    });
}

/// Returns whether the response is right, as far as it is read.
async fn exchange(
    sender: SendRequest<Bytes>,
    longest: usize,
    mut rng: Rng,
) -> Result<bool, h2::Error> {
    let rng = &mut rng;
    let sent = message(longest, rng);
    let mut request = http::Request::put(format!("https://a/{}", sent.start))
        .body(())
        .unwrap();
    *request.headers_mut() = header_map(&sent.fields);
    if rng.bool() {
        (request.headers_mut()).insert("content-length", sent.body.len().into());
    }
    let (response, mut upload) = sender.ready().await?.send_request(request, false)?;
    upload.send_data(sent.body.clone().into(), sent.trailers.is_empty())?;
    if !sent.trailers.is_empty() {
        upload.send_trailers(header_map(&sent.trailers))?;
    }
    let (head, mut download) = response.await?.into_parts();
    let (mut body, cancels) = (Vec::new(), rng.u8(..8) == 0);
    while let Some(data) = download.data().await.transpose()? {
        download.flow_control().release_capacity(data.len())?;
        body.extend_from_slice(&data);
        if cancels {
            return Ok(sent.body.starts_with(&body));
        }
    }
    let list = |map: &HeaderMap| {
        list(
            map.iter()
                .map(|(name, value)| (name.as_ref(), value.as_ref())),
        )
    };
    let received = Message {
        start: head.status.as_str().into(),
        fields: list(&head.headers),
        body,
        trailers: list(&download.trailers().await?.unwrap_or_default()),
    };
    Ok(received == sent)
}

fn message(longest: usize, rng: &mut Rng) -> Message {
    let mut body = vec![0; pick(rng, &[0, 1, longest / 50, longest / 10, longest])];
    rng.fill(&mut body);
    Message {
        start: pick(rng, &["200", "206", "400", "404", "500", "599"]).into(),
        fields: some_fields(rng.usize(..25), rng),
        body,
        trailers: some_fields(rng.usize(..6).saturating_sub(3), rng),
    }
}

fn some_fields(count: usize, rng: &mut Rng) -> List {
    let names: Vec<_> = NAMES.split(' ').collect();
    let mut fields: Vec<_> = (0..count)
        .map(|_| (pick(rng, &names), value(rng)))
        .collect();
    // It needs a CONTINUATION frame.
    if count > 0 && rng.u8(..30) == 0 {
        fields.push(("x-long", vec![b'~'; 17_000]));
    }
    list(
        fields
            .iter()
            .map(|(name, value)| (name.as_bytes(), &value[..])),
    )
}

fn value(rng: &mut Rng) -> Vec<u8> {
    let known: [&[u8]; 5] = [b"", b"gzip, deflate", b"u=1, i", b"a\tb", &[b'v'; 300]];
    if rng.bool() {
        return pick(rng, &known).into();
    }
    // Among short codes, so that a long one too is sent in Huffman code.
    let mut value: Vec<_> = (0..rng.usize(..60))
        .map(|_| rng.lowercase() as u8)
        .collect();
    let any = [rng.u8(b'!'..=b'~'), rng.u8(0x80..)];
    value.insert(rng.usize(..=value.len()), pick(rng, &any));
    value
}

fn header_map(fields: &List) -> HeaderMap {
    let convert = |(name, value): &(String, Vec<u8>)| {
        (
            HeaderName::try_from(name).unwrap(),
            HeaderValue::from_bytes(value).unwrap(),
        )
    };
    fields.iter().map(convert).collect()
}

fn pick<T: Copy>(rng: &mut Rng, from: &[T]) -> T {
    from[rng.usize(..from.len())]
}
