//! Tells a backend whose certificate a client showed.

use manyshake_http::Fields;
use manyshake_keyfiles::Holder;
use manyshake_tls::ClientChain;

/// The fields for each request of a connection.
pub struct Identity([(&'static str, String); 4]);

impl Identity {
    pub fn new(chain: &ClientChain) -> Option<Box<Self>> {
        let holder = Holder::of(chain.leaf())?;
        Some(Box::new(Self([
            // RFC 9440, section 2.2.
            ("Client-Cert", format!(":{}:", holder.encoded)),
            ("X-Client-Cert-Subject", holder.subject),
            ("X-Client-Cert-Issuer", holder.issuer),
            ("X-Client-Cert-Fingerprint", holder.fingerprint),
        ])))
    }

    pub fn add_to(&self, fields: &mut Fields) {
        for (name, value) in &self.0 {
            fields.push(name, value);
        }
    }
}

/// A cache in front of us never sees these fields, so it would take every client for the same
/// (RFC 9440, section 2.4).
pub fn hide_from_vary(fields: &mut Fields) {
    let names_one = |list: &[u8]| {
        let mut names = list.split(|&byte| byte == b',');
        names.any(|name| is_identity(name.trim_ascii()))
    };
    if fields.values("vary").any(names_one) {
        fields.remove("vary");
        fields.push("Vary", "*");
    }
}

/// Whether a backend may take this field for our word on the client's certificate. To CGI and its
/// heirs, any punctuation may be a hyphen.
pub fn is_identity(name: &[u8]) -> bool {
    const STEM: &[u8] = b"client-cert";
    let is_same = |byte: &u8, wanted: &u8| match wanted {
        b'-' => !byte.is_ascii_alphanumeric(),
        _ => byte.to_ascii_lowercase() == *wanted,
    };
    let name = match name {
        [b'x' | b'X', hyphen, rest @ ..] if is_same(hyphen, &b'-') => rest,
        _ => name,
    };
    name.split_at_checked(STEM.len())
        .is_some_and(|(start, rest)| {
            start
                .iter()
                .zip(STEM)
                .all(|(byte, wanted)| is_same(byte, wanted))
                && rest.first().is_none_or(|byte| is_same(byte, &b'-'))
        })
}
