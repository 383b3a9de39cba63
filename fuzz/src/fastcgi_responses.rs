//! A FastCGI response from a backend: its records, and the script's head and body in them.
//!
//! Input: a byte that chooses the pieces, and the bytes from the backend.

use crate::support::{Message, WIDE, next_head, run, write};
use crate::tools::{byte, pieces, send_each, within_memory};
use manyshake_http::{Method, Piece, Request, fastcgi};
use tokio::io::duplex;

/// Small enough for an input to pass it.
const HEAD_LIMIT: usize = 1024;

const END_REQUEST: u8 = 3;
const STDOUT: u8 = 6;
const STDERR: u8 = 7;

/// Pieces do not matter, and a response is whole only if its records are. Its body is what follows
/// the first empty line of stdout, up to any length that the head gives.
pub fn check(mut input: &[u8]) {
    let seed = byte(&mut input);
    let work = async {
        let (whole, in_pieces) = (read([input]).await, read(pieces(input, seed)).await);
        assert_eq!(
            whole.as_ref().map(|(message, _)| message),
            in_pieces.as_ref().map(|(message, _)| message)
        );
        let Some((message, length)) = whole else {
            return;
        };
        let stdout = stdout(input).expect("whole records");
        let lines = stdout.split_inclusive(|&byte| byte == b'\n');
        let body = lines.skip_while(|line| !matches!(line, [b'\n'] | [b'\r', b'\n']));
        let mut body = body.skip(1).collect::<Vec<_>>().concat();
        match &message.start[..] {
            "204" | "304" => body.clear(),
            _ => body.truncate(length.map_or(usize::MAX, |len| len as usize)),
        }
        assert_eq!(message.body, body);
        assert!((200..1000).contains(&message.start.parse::<u16>().unwrap()));
    };
    within_memory((1 << 20) + 200 * input.len(), || run(work));
}

/// Outputs of scripts, in records of several sizes and with stderr between them.
pub fn seeds() -> Vec<Vec<u8>> {
    let outputs = [
        "Content-Type: text/html\r\nSet-Cookie: a=1\r\nSet-Cookie: b=2\r\n\r\nhello\r\n\r\nworld",
        "Status: 404 Gone fishing\nContent-Length: 3\nTransfer-Encoding: chunked\n\nabcdef",
        "Location: /next\r\n\r\n",
        "Status: 304\r\nContent-Length: 9\r\n\r\nunwanted",
        "Content-Length: 9\r\n\r\nshort",
        "Status: 101 Switching Protocols\r\n\r\n",
    ];
    let record = |kind, content: &[u8], padding: u8| {
        let header = [1, kind, 0, 1, 0, content.len() as u8, padding, 0];
        [&header, content, &vec![0; padding.into()]].concat()
    };
    let seed = |output: &str, seed: u8| {
        let mut bytes = vec![seed];
        for content in pieces(output.as_bytes(), seed) {
            bytes.extend(record(STDOUT, content, seed));
            bytes.extend(record(STDERR, &b"warning"[..seed.into()], 0));
        }
        [bytes, record(END_REQUEST, &[0; 8], seed)].concat()
    };
    let each = |output| (0..8).map(move |number| seed(output, number));
    outputs.into_iter().flat_map(each).collect()
}

/// All of that stream, if the request is ended.
fn stdout(mut input: &[u8]) -> Option<Vec<u8>> {
    let mut stdout = Vec::new();
    loop {
        let header = input.split_off(..8)?;
        let content = input.split_off(..usize::from(header[4]) << 8 | usize::from(header[5]))?;
        input.split_off(..header[6].into())?;
        match header[1] {
            END_REQUEST => return Some(stdout),
            STDOUT => stdout.extend(content),
            _ => {}
        }
    }
}

/// With the length in its head.
async fn read<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Option<(Message, Option<u64>)> {
    let (near, mut far) = duplex(WIDE);
    let log = |text: &[u8]| assert!(text.len() <= 2 << 10);
    let mut origin = fastcgi::Connection::new(near, HEAD_LIMIT, log);
    let request = Request::new(Method::GET, "/".into(), "a.test".into());
    origin.start(&request).unwrap();
    write(&mut origin, Piece::last("")).await.unwrap();
    let reader = async {
        let head = next_head(&mut origin).await.ok()?;
        let message = Message::read(head.status.to_string(), &head.fields, &mut origin);
        Some((message.await.ok()?, head.length))
    };
    tokio::join!(send_each(&mut far, pieces), reader).1
}

crate::tools::test_seeds!();
