//! Tells a backend whose certificate a client showed.

use super::spelling::{reads_as, starts_as};
use manyshake_http::Fields;
use manyshake_keyfiles::ClientIdentity;
use manyshake_tls::ClientChain;
use std::time::SystemTime;

/// What a connection knows of its client's certificate.
pub struct ClientCertHeaders {
    /// For each request.
    fields: [(&'static str, String); 4],
    /// Halfway from the handshake to `not_after`.
    pub close_after: SystemTime,
    pub not_after: SystemTime,
}

impl ClientCertHeaders {
    pub fn new(chain: &ClientChain) -> Option<Box<Self>> {
        let holder = ClientIdentity::of(chain.leaf())?;
        let (now, not_after) = (SystemTime::now(), holder.not_after);
        let fields = [
            // RFC 9440, section 2.2.
            ("Client-Cert", format!(":{}:", holder.encoded)),
            ("X-Client-Cert-Subject", holder.subject),
            ("X-Client-Cert-Issuer", holder.issuer),
            ("X-Client-Cert-Fingerprint", holder.fingerprint),
        ];
        Some(Box::new(Self {
            fields,
            close_after: now + not_after.duration_since(now).unwrap_or_default() / 2,
            not_after,
        }))
    }

    /// In base64.
    pub fn encoded(&self) -> &str {
        self.fields[0].1.trim_matches(':')
    }

    pub fn subject(&self) -> &str {
        &self.fields[1].1
    }

    pub fn issuer(&self) -> &str {
        &self.fields[2].1
    }

    pub fn fingerprint(&self) -> &str {
        &self.fields[3].1
    }

    pub fn add_to(&self, fields: &mut Fields) {
        for (name, value) in &self.fields {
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
