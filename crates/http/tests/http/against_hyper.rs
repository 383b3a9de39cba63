//! Our HTTP/1.1 framing against hyper's: the same messages, or a refusal.

use crate::app::App;
use crate::generate;
use crate::readers::*;
use crate::support::{Message, WIDE, fields, run, serve_h1, write, write_in_parts};
use fastrand::Rng;
use manyshake_http::{Channel, Client, Handler, Length, Piece, Request, Response, h1};
use std::cell::RefCell;
use std::rc::Rc;
use tokio::io::{AsyncWriteExt, duplex};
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
        async fn handle(&self, _: Box<Request>, client: &mut dyn Client) {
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

async fn requests_by_us(bytes: &[u8], rng: &mut Rng) -> Vec<Message> {
    let app = App::new();
    let (mut io, server) = serve_h1(&app, WIDE);
    write_in_parts(&mut io, bytes, rng).await;
    io.shutdown().await.unwrap();
    server.await.unwrap();
    app.whole.take()
}
