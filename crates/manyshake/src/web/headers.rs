//! What a route does to the headers that pass through it.

use super::identity::{Identity, is_identity};
use crate::config::site::{HeaderRules, Options};
use crate::config::values::{FieldName, FieldValue, List};
use anyhow::{Result, bail};
use ipnet::IpNet;
use manyshake_http::{Fields, Request, Response, Version};
use manyshake_tls::ClientChain;
use std::cell::{Cell, RefCell};
use std::net::IpAddr;

/// A route's options, laid over its site's.
pub struct Rules {
    request: Vec<Edit>,
    response: Vec<Edit>,
    /// What `request_headers.set` makes of `Host`.
    host: Option<String>,
    adds_forwarding: bool,
    adds_via: bool,
    /// `Link` values.
    hints: Vec<String>,
    hints_on_http1: bool,
    pub server_timing: bool,
}

enum Edit {
    Remove(String),
    Add(String, String),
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
            request: Vec::new(),
            response: Vec::new(),
            host: None,
            adds_forwarding: flag(|layer| layer.forwarding_headers).unwrap_or(true),
            adds_via: flag(|layer| layer.via).unwrap_or(true),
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
            rules.request.extend(edits(request)?);
            rules
                .response
                .extend(edits(layer.response_headers.clone())?);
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
        apply(&self.response, fields);
    }

    /// For interim responses and trailers, which lose what a head would, and gain nothing.
    pub fn filter_response(&self, fields: &mut Fields) {
        apply(self.response.iter().filter(is_removal), fields);
    }

    /// Some backends merge trailers into the headers.
    pub fn filter_request_trailers(&self, trailers: &mut Fields) {
        trailers.remove_where(|name| is_forwarding(name) || is_identity(name));
        apply(self.request.iter().filter(is_removal), trailers);
    }
}

fn edits(rules: HeaderRules) -> Result<Vec<Edit>> {
    let mut names = rules
        .remove
        .0
        .iter()
        .chain(rules.set.keys())
        .chain(rules.add.keys());
    if let Some(name) = names.find(|name| !Fields::is_end_to_end(&name.0)) {
        bail!(
            "no rule can change `{}` here, since HTTP itself depends on it",
            name.0
        );
    }
    let add = |(name, values): (FieldName, List<FieldValue>)| {
        values
            .0
            .into_iter()
            .map(move |value| Edit::Add(name.0.clone(), value.0))
    };
    let removed: Vec<_> = rules
        .remove
        .0
        .iter()
        .chain(rules.set.keys())
        .map(|name| Edit::Remove(name.0.clone()))
        .collect();
    Ok(removed
        .into_iter()
        .chain(rules.set.into_iter().chain(rules.add).flat_map(add))
        .collect())
}

fn is_removal(edit: &&Edit) -> bool {
    matches!(edit, Edit::Remove(_))
}

fn apply<'a>(edits: impl IntoIterator<Item = &'a Edit>, fields: &mut Fields) {
    for edit in edits {
        match edit {
            Edit::Remove(name) => fields.remove(name),
            Edit::Add(name, value) => fields.push(name, value),
        }
    }
}

/// Where a connection's requests come from.
pub struct Sender {
    address: Box<str>,
    /// It is a proxy whose word on earlier hops counts.
    is_trusted: Cell<bool>,
    identity: RefCell<Option<Box<Identity>>>,
}

impl Sender {
    pub fn new(address: IpAddr, trusted_proxies: &[IpNet]) -> Self {
        let sender = Self {
            address: address.to_string().into(),
            is_trusted: Cell::new(false),
            identity: RefCell::new(None),
        };
        sender.judge(address, trusted_proxies);
        sender
    }

    /// Sets what backends are told of its certificate, which must have been verified.
    pub fn identify(&self, chain: Option<&ClientChain>) {
        self.identity.replace(chain.and_then(Identity::new));
    }

    /// Decides anew whether it is trusted.
    pub fn judge(&self, address: IpAddr, trusted_proxies: &[IpNet]) {
        let mut networks = trusted_proxies.iter();
        self.is_trusted
            .set(networks.any(|network| network.contains(&address)));
    }
}

/// Makes `request` what the backend is to see.
pub fn prepare_request(request: &mut Request, rules: &Rules, sender: &Sender) {
    let (address, is_trusted) = (&sender.address, sender.is_trusted.get());
    let fields = &mut request.fields;
    fields.remove_where(|name| is_identity(name) || (!is_trusted && is_forwarding(name)));
    if let Some(identity) = &*sender.identity.borrow() {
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
    apply(&rules.request, fields);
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

/// Whether a backend may take this field for a proxy's word. To CGI and its heirs, an underscore
/// is a hyphen.
fn is_forwarding(name: &[u8]) -> bool {
    let starts_with = |start: &str| {
        let is_same = |(&byte, wanted): (&u8, u8)| {
            byte.to_ascii_lowercase() == wanted || [byte, wanted] == *b"_-"
        };
        name.len() >= start.len() && name.iter().zip(start.bytes()).all(is_same)
    };
    let is = |whole: &str| name.len() == whole.len() && starts_with(whole);
    starts_with("x-forwarded-") || is("forwarded") || is("x-real-ip")
}
