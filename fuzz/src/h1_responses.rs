//! An HTTP/1 response from a backend, with its body, and as it is then sent to a client.
//!
//! Input: a byte that chooses the pieces, and the bytes from the backend.

use crate::generate;
use crate::readers::{backend, responses_by_hyper, responses_by_us, unfolded};
use crate::support::{Message, WIDE, fields, next_head, run, serve_h1, write};
use crate::tools::{byte, pieces, send_each, within_memory};
use fastrand::Rng;
use manyshake_http::{Client, Handler, Method, Piece, Request, Response, h1};
use std::rc::Rc;
use tokio::io::duplex;

/// Small enough for an input to pass it.
const HEAD_LIMIT: usize = 1024;

/// Pieces do not matter, hyper reads the same or refuses, and what we pass on reads the same.
pub fn check(mut input: &[u8]) {
    let seed = byte(&mut input);
    let work = async {
        let (whole, in_pieces) = (read([input]).await, read(pieces(input, seed)).await);
        let message = |read: &Option<Relay>| read.as_ref().map(|relay| relay.message.clone());
        assert_eq!(message(&whole), message(&in_pieces));
        let Some(relay) = whole.map(Rc::new) else {
            return;
        };
        let ours = unfolded(relay.message.clone());
        // hyper keeps the fields that `Connection` names.
        for theirs in responses_by_hyper(backend(&[input.into()], 0), 1).await {
            let theirs = unfolded(theirs);
            assert_eq!((&ours.start, &ours.body), (&theirs.start, &theirs.body));
            assert!(
                ours.fields
                    .iter()
                    .all(|field| theirs.fields.contains(field))
            );
        }
        // Twice, so that the second shows where the first has ended.
        let by_us = responses_by_us(serve_h1(&relay, WIDE).0, 2).await;
        let by_hyper = responses_by_hyper(serve_h1(&relay, WIDE).0, 2).await;
        assert_eq!(by_us.len(), 2);
        // hyper takes no more than 100 fields.
        assert!(by_hyper.len() == 2 || ours.fields.len().max(ours.trailers.len()) > 90);
        for passed_on in by_us.into_iter().chain(by_hyper) {
            assert_eq!(unfolded(passed_on), ours);
        }
    };
    within_memory((1 << 20) + 200 * input.len(), || run(work));
}

/// Responses from the generator of the HTTP tests, some of them damaged by it.
pub fn seeds() -> Vec<Vec<u8>> {
    let generated = (0..100).map(|seed| {
        let rng = &mut Rng::with_seed(seed.into());
        let mut bytes = generate::response_bytes(&generate::response(rng), true, rng);
        if seed % 2 == 0 {
            generate::mutate(&mut bytes, rng);
        }
        [vec![seed], bytes].concat()
    });
    let written = [
        "\0HTTP/1.0 200\nConnection: keep-alive, x\nX : 1\nTransfer-Encoding: chunked\n\n1\na\n0\n\n",
        "\0HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
    ];
    generated.chain(written.map(Into::into)).collect()
}

/// Answers every request with the response that was read.
struct Relay {
    head: Response,
    message: Message,
}

impl Handler for Relay {
    async fn handle(&self, _: Box<Request>, client: &mut dyn Client) {
        client.respond(self.head.clone());
        let data = self.message.body.clone().into();
        let end = Some(fields(&self.message.trailers));
        write(client, Piece { data, end }).await.unwrap();
    }
}

async fn read<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Option<Relay> {
    let (near, mut far) = duplex(WIDE);
    let mut origin = h1::Connection::new(Box::new(near), HEAD_LIMIT);
    origin.start(&Request::new(Method::GET, "/".into(), "a.test".into()));
    write(&mut origin, Piece::last("")).await.unwrap();
    let reader = async {
        loop {
            let head = next_head(&mut origin).await.ok()?;
            if !head.is_interim() {
                let message = Message::read(head.status.to_string(), &head.fields, &mut origin);
                let message = message.await.ok()?;
                return Some(Relay { head, message });
            }
        }
    };
    tokio::join!(send_each(&mut far, pieces), reader).1
}

crate::tools::test_seeds!();
