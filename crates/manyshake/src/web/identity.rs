//! Tells a backend whose certificate a client showed.

use super::spelling::{reads_as, starts_as};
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

/// Whether a backend may take this field for our word on the client's certificate.
pub fn is_identity(name: &[u8]) -> bool {
    let name = if starts_as(name, "x-") {
        &name[2..]
    } else {
        name
    };
    reads_as(name, "client-cert") || starts_as(name, "client-cert-")
}
