//! Which sites are served over HTTP/3, and how clients learn of it.

use crate::config::Config;
use manyshake_http::{Fields, h3};
use manyshake_tls::Site;
use std::num::NonZeroU16;

pub struct Offer {
    sites: Vec<bool>,
    /// In place of the port that a connection came to.
    port: Option<NonZeroU16>,
}

impl Offer {
    /// Moves h3 from the `alpn` of an HTTP site, which is then for TCP alone, to its `http3`.
    pub fn take_from_alpn(config: &Config, site: &mut Site) {
        site.http3 = config.http3.unwrap_or(true) && site.alpn.iter().any(|name| name == h3::ALPN);
        site.alpn.retain(|name| name != h3::ALPN);
    }

    pub fn new(config: &Config, sites: &[Site]) -> Self {
        Self {
            sites: sites.iter().map(|site| site.http3).collect(),
            port: config.http3_port,
        }
    }

    pub fn is_empty(&self) -> bool {
        !self.sites.contains(&true)
    }

    /// The port to tell a client of `site` that has come to `own`.
    pub fn port(&self, site: usize, own: NonZeroU16) -> Option<NonZeroU16> {
        self.sites.get(site)?.then(|| self.port.unwrap_or(own))
    }
}

/// Advertises HTTP/3 on `port` for a day (RFC 7838).
pub fn alt_svc(fields: &mut Fields, port: NonZeroU16) {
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
