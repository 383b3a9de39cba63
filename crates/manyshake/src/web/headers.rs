//! What a route does to the headers that pass through it.

use super::edits::Edits;
use super::identity::{Identity, is_identity};
use super::spelling::{reads_as, starts_as};
use crate::config::site::Options;
use anyhow::Result;
use ipnet::IpNet;
use manyshake_http::{Fields, Request, Response, Version};
use manyshake_tls::ClientChain;
use manyshake_upstream::{PrivateConnections, is_credentials};
use std::cell::Cell;
use std::net::IpAddr;

/// A route's options, laid over its site's.
pub struct Rules {
    request: Edits,
    response: Edits,
    /// What `request_headers.set` makes of `Host`.
    host: Option<String>,
    adds_forwarding: bool,
    adds_via: bool,
    /// `Link` values.
    hints: Vec<String>,
    hints_on_http1: bool,
    pub server_timing: bool,
}

impl Rules {
    /// Edits add up over `layers`. Of the other options, the last that is set counts.
    pub fn new(layers: &[&Options]) -> Result<Self> {
        let flag =
            |get: fn(&Options) -> Option<bool>| layers.iter().rev().find_map(|layer| get(layer));
        let hints = layers
            .iter()
            .rev()
            .find_map(|layer| layer.early_hints.as_ref());
        let mut rules = Self {
            request: Edits::for_requests(),
            response: Edits::for_responses(),
            host: None,
            adds_forwarding: flag(|layer| layer.forwarding_headers).unwrap_or(true),
            adds_via: flag(|layer| layer.via).unwrap_or(false),
            hints: hints
                .iter()
                .flat_map(|hints| &hints.0)
                .map(|hint| hint.0.clone())
                .collect(),
            hints_on_http1: flag(|layer| layer.early_hints_http1).unwrap_or(false),
            server_timing: flag(|layer| layer.server_timing).unwrap_or(false),
        };
        for layer in layers {
            let mut request = layer.request_headers.clone();
            for (_, mut values) in request
                .set
                .extract_if(.., |name, _| name.0.eq_ignore_ascii_case("host"))
            {
                rules.host = values.0.pop().map(|host| host.0);
            }
            rules.request.extend(request)?;
            rules.response.extend(layer.response_headers.clone())?;
        }
        Ok(rules)
    }

    /// Some HTTP/1.1 clients take a 103 for the final response (RFC 8297, section 3).
    pub fn allows_hints(&self, request: &Request) -> bool {
        matches!(request.version, Version::Http2 | Version::Http3) || self.hints_on_http1
    }

    /// The 103 to send before the backend has been asked.
    pub fn early_hints(&self, request: &Request) -> Option<Response> {
        (!self.hints.is_empty() && self.allows_hints(request)).then(|| {
            let mut response = Response::new(103);
            self.hints
                .iter()
                .for_each(|link| response.fields.push("Link", link));
            response
        })
    }

    pub fn edit_response(&self, fields: &mut Fields) {
        self.response.apply(fields);
    }

    /// For interim responses and trailers, which lose what a head would, and gain nothing.
    pub fn filter_response(&self, fields: &mut Fields) {
        self.response.apply_removals(fields);
    }

    /// Some backends merge trailers into the headers.
    pub fn filter_request_trailers(&self, trailers: &mut Fields) {
        trailers
            .remove_where(|name| is_forwarding(name) || is_identity(name) || is_credentials(name));
        self.request.apply_removals(trailers);
    }
}

/// Where a connection's requests come from.
pub struct Sender {
    address: Box<str>,
    /// It is a proxy whose word on earlier hops counts.
    is_trusted: Cell<bool>,
    /// It has sent what proxies send.
    is_proxy: Cell<bool>,
    pub identity: Option<Box<Identity>>,
    pub logins: PrivateConnections,
}

impl Sender {
    /// `chain` must have been verified.
    pub fn new(address: IpAddr, chain: Option<&ClientChain>, trusted_proxies: &[IpNet]) -> Self {
        let sender = Self {
            address: address.to_string().into(),
            is_trusted: Cell::new(false),
            is_proxy: Cell::new(false),
            identity: chain.and_then(Identity::new),
            logins: PrivateConnections::default(),
        };
        sender.judge(address, trusted_proxies);
        sender
    }

    /// Whether its requests may be those of many users.
    pub fn is_proxy(&self) -> bool {
        self.is_trusted.get() || self.is_proxy.get()
    }

    /// Decides anew whether it is trusted.
    pub fn judge(&self, address: IpAddr, trusted_proxies: &[IpNet]) {
        let mut networks = trusted_proxies.iter();
        self.is_trusted
            .set(networks.any(|network| network.contains(&address)));
    }
}

/// Makes `request` what the backend is to see. Only a site that asks for certificates vouches for one.
pub fn prepare_request(
    request: &mut Request,
    rules: &Rules,
    sender: &Sender,
    asks_for_certificate: bool,
) {
    let (address, is_trusted) = (&sender.address, sender.is_trusted.get());
    let fields = &mut request.fields;
    fields.remove_where(|name| {
        if !is_forwarding(name) {
            return is_identity(name);
        }
        sender.is_proxy.set(true);
        !is_trusted || is_lookalike(name)
    });
    if let Some(identity) = sender.identity.as_ref().filter(|_| asks_for_certificate) {
        identity.add_to(fields);
    }
    if rules.adds_forwarding {
        append(fields, "X-Forwarded-For", address);
        if !is_trusted || fields.get("x-forwarded-proto").is_none() {
            fields.push("X-Forwarded-Proto", "https");
        }
    }
    if rules.adds_via {
        let via = match request.version {
            Version::Http10 => "1.0 manyshake",
            Version::Http11 => "1.1 manyshake",
            Version::Http2 => "2 manyshake",
            Version::Http3 => "3 manyshake",
        };
        append(fields, "Via", via);
    }
    rules.request.apply(fields);
    if let Some(host) = &rules.host {
        request.host.clone_from(host);
    }
}

/// Adds to a list, and keeps it on one line, since many applications read only one.
fn append(fields: &mut Fields, name: &str, member: &str) {
    let Some(earlier) = fields.joined(name, ", ") else {
        return fields.push(name, member);
    };
    fields.remove(name);
    fields.push(name, [&earlier[..], b", ", member.as_bytes()].concat());
}

/// Whether a backend may take this field for a proxy's word.
fn is_forwarding(name: &[u8]) -> bool {
    starts_as(name, "x-forwarded-") || reads_as(name, "forwarded") || reads_as(name, "x-real-ip")
}

/// Whether a backend may take this field for one that we write, though we would not. A trusted
/// proxy passes those on from its own clients.
fn is_lookalike(name: &[u8]) -> bool {
    let mimics = |own: &str| reads_as(name, own) && !name.eq_ignore_ascii_case(own.as_bytes());
    mimics("x-forwarded-for") || mimics("x-forwarded-proto")
}
