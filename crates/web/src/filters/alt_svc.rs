//! Tells clients of HTTP/3. A backend's `Alt-Svc` is dropped, since it speaks of its own ports.

use super::Filter;
use manyshake_http::{Fields, Piece, Response};
use std::num::NonZeroU16;

pub struct AltSvc(pub Option<NonZeroU16>);

impl Filter for AltSvc {
    fn response_head(&mut self, response: &mut Response) {
        response.fields.remove("alt-svc");
        if let Some(port) = self.0.filter(|_| !response.is_interim()) {
            alt_svc(&mut response.fields, port);
        }
    }

    fn response_body(&mut self, piece: &mut Piece) {
        if let Some(trailers) = &mut piece.end {
            trailers.remove("alt-svc");
        }
    }
}

/// Advertises HTTP/3 on `port` for a day (RFC 7838).
fn alt_svc(fields: &mut Fields, port: NonZeroU16) {
    const START: &[u8] = b"h3=\":";
    let mut value = *b"h3=\":00000\"; ma=86400";
    let (mut start, mut rest) = (START.len() + 5, port.get());
    while rest > 0 {
        start -= 1;
        (value[start], rest) = (b'0' + (rest % 10) as u8, rest / 10);
    }
    let value = &mut value[start - START.len()..];
    value[..START.len()].copy_from_slice(START);
    fields.push("Alt-Svc", value);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ports_of_every_length_are_written() {
        for port in [1, 80, 443, 8443, 10_000, 65_535] {
            let mut fields = Fields::default();
            alt_svc(&mut fields, NonZeroU16::new(port).unwrap());
            let values: Vec<_> = fields.values("alt-svc").collect();
            assert_eq!(values, [format!("h3=\":{port}\"; ma=86400").as_bytes()]);
        }
    }
}
