//! Seeded HTTP/1.1 messages, and damage to them.

use crate::support::{List, Message, list};
use fastrand::Rng;

pub fn request(rng: &mut Rng) -> Message {
    let method = pick(rng, &["GET", "POST", "PUT", "DELETE", "M-SEARCH"]);
    let target = pick(
        rng,
        &["/", "/a/b.c?d=e&f", "/%2e%2E//x;y", "/?", "/caf\u{e9}"],
    );
    message(format!("{method} {target}"), rng)
}

pub fn response(rng: &mut Rng) -> Message {
    let status = pick(rng, &["200", "200", "206", "404", "599", "204", "304"]);
    let mut response = message(status.into(), rng);
    if !may_have_body(&response) {
        (response.body, response.trailers) = Default::default();
    }
    response
}

fn may_have_body(message: &Message) -> bool {
    !["204", "304"].contains(&message.start.as_str())
}

fn message(start: String, rng: &mut Rng) -> Message {
    // Bodies are full of what a reader that lost its place would take for framing.
    let decoys = [
        "\r\n",
        "0\r\n\r\n",
        "GET /x HTTP/1.1\r\nHost: x\r\n\r\n",
        "5",
        "\0",
        "text",
    ];
    let parts = [0, 0, 1, 5, 30, 4000][rng.usize(..6)];
    let body: String = (0..parts).map(|_| pick(rng, &decoys)).collect();
    let names = ["Accept", "cookie", "Set-Cookie", "X-Content-Length", "x_!#"];
    let names: Vec<_> = (0..rng.usize(..6)).map(|_| pick(rng, &names)).collect();
    let trailers = &["X-Sum", "grpc-status"][..rng.usize(..8).saturating_sub(5)];
    Message {
        start,
        fields: values_for(&names, rng),
        body: body.into(),
        trailers: values_for(trailers, rng),
    }
}

fn values_for(names: &[&str], rng: &mut Rng) -> List {
    let values: [&[u8]; 6] = [
        b"",
        b"a",
        b"a, b;\tc=\"d\"",
        b"\xff\x80",
        b"chunked",
        &[b'v'; 70],
    ];
    list(
        names
            .iter()
            .map(|name| (name.as_bytes(), pick(rng, &values))),
    )
}

pub fn request_bytes(request: &Message, rng: &mut Rng) -> Vec<u8> {
    let gap = pick(rng, &["", "", "", "\r\n"]);
    encode(
        format!("{gap}{} HTTP/1.1\r\nHost: a.test\r\n", request.start),
        request,
        rng,
    )
}

pub fn response_bytes(response: &Message, is_last: bool, rng: &mut Rng) -> Vec<u8> {
    let interim = pick(
        rng,
        &["", "", "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"],
    );
    let line = format!(
        "{interim}HTTP/1.1 {} {}\r\n",
        response.start,
        pick(rng, &["", "Some words"])
    );
    if !may_have_body(response) || (is_last && response.trailers.is_empty() && rng.u8(..4) == 0) {
        return [
            line.as_bytes(),
            &lines(&response.fields, rng),
            b"\r\n",
            &response.body,
        ]
        .concat();
    }
    encode(line, response, rng)
}

fn encode(start: String, message: &Message, rng: &mut Rng) -> Vec<u8> {
    let mut out = [start.into_bytes(), lines(&message.fields, rng)].concat();
    let mut body = &message.body[..];
    if message.trailers.is_empty() && rng.bool() {
        let name = pick(rng, &["Content-Length: ", "content-length:\t00"]);
        out.extend(format!("{name}{}\r\n\r\n", body.len()).bytes());
        out.extend(body);
        return out;
    }
    out.extend(pick(
        rng,
        &[b"Transfer-Encoding: chunked", b"transfer-encoding:CHUNKED "],
    ));
    out.extend(b"\r\n\r\n");
    while !body.is_empty() {
        let chunk;
        (chunk, body) = body.split_at(rng.usize(1..=body.len()));
        let (len, extension) = (chunk.len(), pick(rng, &["", "", ";a", " ;a=\"b;c\""]));
        let size = if rng.bool() {
            format!("{len:x}")
        } else {
            format!("{len:04X}")
        };
        out.extend(
            [
                size.as_bytes(),
                extension.as_bytes(),
                b"\r\n",
                chunk,
                b"\r\n",
            ]
            .concat(),
        );
    }
    [&out[..], b"0\r\n", &lines(&message.trailers, rng), b"\r\n"].concat()
}

fn lines(fields: &List, rng: &mut Rng) -> Vec<u8> {
    let line = |(name, value): &(String, Vec<u8>)| {
        let (colon, end) = (
            pick(rng, &[": ", ":", ":\t "]),
            pick(rng, &["\r\n", " \r\n"]),
        );
        [name.as_bytes(), colon.as_bytes(), value, end.as_bytes()].concat()
    };
    fields.iter().flat_map(line).collect()
}

/// Makes one or two changes, mostly at the ends of lines, where framing is decided.
pub fn mutate(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let lines = [
        "Content-Length: 3\r\n",
        "Content-Length: 0\r\n",
        "Content-Length: 3, 3\r\n",
        "Content-Length: 18446744073709551619\r\n",
        "Transfer-Encoding: chunked\r\n",
        "Transfer-Encoding: gzip, chunked\r\n",
        "Transfer-Encoding : chunked\r\n",
        "Connection: close\r\n",
        " folded\r\n",
        "10000000000000000",
        "0\r\n",
        "\r\n",
    ];
    for _ in 0..rng.usize(1..=2) {
        let starts = (1..bytes.len()).filter(|&at| bytes[at - 1] == b'\n');
        let starts: Vec<_> = starts.take(24).collect();
        let Some(&line) = rng.choice(&starts) else {
            return;
        };
        let at = match rng.u8(..4) {
            0 => rng.usize(..bytes.len()),
            _ => line.saturating_sub(rng.usize(..5)),
        };
        let byte = pick(rng, b"\r\n \t:;,01f+-\0\x0b\x7f");
        match rng.u8(..9) {
            0 | 1 => bytes[at] = byte,
            2 | 3 => bytes.insert(at, byte),
            4 | 5 => drop(bytes.remove(at)),
            6 | 7 => drop(bytes.splice(line..line, pick(rng, &lines).bytes())),
            _ => bytes.truncate(at),
        }
    }
}

fn pick<T: Copy>(rng: &mut Rng, from: &[T]) -> T {
    from[rng.usize(..from.len())]
}
