//! What a route does to the headers that pass through it.

pub mod client_cert;
pub mod cookies;
mod copied;
mod edits;
mod forwarded;
pub mod spelling;

pub use cookies::CookieFlags;
pub use copied::CopiedHeaders;
pub(crate) use copied::for_auth_service;
pub use edits::HeaderEdits;
pub(crate) use forwarded::client_address;
pub(crate) use spelling::reads_as;

use crate::filters::FilteredClient;
use crate::scope::Conditions;
use crate::variables::Variables;
use crate::{CompressionSettings, ErrorPages};
use client_cert::{ClientCertHeaders, is_identity};
use manyshake_http::{Fields, Request, Response, Version, is_authority};
use manyshake_template::{Place, Template};
use manyshake_tls::ClientChain;
use manyshake_upstream::{PrivateConnections, is_credentials};
use spelling::starts_as;
use std::cell::Cell;
use std::net::IpAddr;
use std::sync::Arc;

/// A route's options, laid over its site's.
#[allow(missing_docs, reason = "named as in the manual")]
pub struct HeaderPolicy {
    pub request: HeaderEdits,
    pub response: HeaderEdits,
    /// What `request_headers.set` makes of `Host`.
    pub host: Option<Template>,
    /// The first of its site's `names`.
    pub server_name: Option<Box<str>>,
    /// Whether the route has `request_headers` that its site has not.
    pub has_own_request_edits: bool,
    /// The route's `when`, whose groups are variables.
    pub conditions: Option<Arc<Conditions>>,
    pub cookies: Option<CookieFlags>,
    pub copied: CopiedHeaders,
    pub forwarding_headers: bool,
    pub via: bool,
    pub early_hints: Vec<String>,
    pub early_hints_http1: bool,
    pub server_timing: bool,
    pub compress: Option<Box<CompressionSettings>>,
    pub error_pages: ErrorPages,
}

impl Default for HeaderPolicy {
    fn default() -> Self {
        Self {
            request: HeaderEdits::for_requests(),
            response: HeaderEdits::for_responses(),
            host: None,
            server_name: None,
            has_own_request_edits: false,
            conditions: None,
            cookies: None,
            copied: CopiedHeaders::default(),
            forwarding_headers: true,
            via: false,
            early_hints: Vec::new(),
            early_hints_http1: false,
            server_timing: false,
            compress: None,
            error_pages: ErrorPages::default(),
        }
    }
}

impl HeaderPolicy {
    /// Some HTTP/1.1 clients take a 103 for the final response (RFC 8297, section 3).
    pub(crate) fn allows_hints(&self, request: &Request) -> bool {
        matches!(request.version, Version::Http2 | Version::Http3) || self.early_hints_http1
    }

    /// The 103 to send before the backend has been asked.
    pub(crate) fn early_hints(&self, request: &Request) -> Option<Response> {
        (!self.early_hints.is_empty() && self.allows_hints(request)).then(|| {
            let mut response = Response::new(103);
            self.early_hints
                .iter()
                .for_each(|link| response.fields.push("Link", link));
            response
        })
    }

    /// Whether [`Self::render_request`] has anything to do.
    pub(crate) fn has_request_variables(&self) -> bool {
        let is_fixed = |host: &Template| host.as_literal().is_some();
        self.request.has_variables() || !self.host.as_ref().is_none_or(is_fixed)
    }

    /// The lines for `request`, and then the host. `None` if variables make that no host.
    pub(crate) fn render_request(&self, variables: &Variables<'_>) -> Option<Vec<u8>> {
        let mut lines = self.request.render(variables);
        if let Some(host) = self.host.as_ref().filter(|it| it.as_literal().is_none()) {
            let start = lines.len();
            host.render(variables, Place::Header, &mut lines);
            (str::from_utf8(&lines[start..]).ok()).filter(|host| is_authority(host))?;
        }
        Some(lines)
    }

    /// Some backends merge trailers into the headers.
    pub(crate) fn filter_request_trailers(&self, trailers: &mut Fields) {
        trailers.remove_where(|name| {
            is_forwarding(name)
                || is_identity(name)
                || is_credentials(name)
                || self.copied.has(name)
        });
        self.request.apply_removals(trailers);
    }
}

/// Where a connection's requests come from.
pub struct Downstream {
    pub address: Box<str>,
    /// It is a proxy whose word on earlier hops counts.
    pub is_trusted: Cell<bool>,
    /// It has no TLS.
    pub is_plain: bool,
    /// It has sent what proxies send.
    is_proxy: Cell<bool>,
    pub certificate: Option<Box<ClientCertHeaders>>,
    pub private_connections: PrivateConnections,
}

impl Downstream {
    /// `chain` must have been verified.
    pub fn new(address: IpAddr, chain: Option<&ClientChain>, is_trusted: bool) -> Self {
        Self {
            address: address.to_string().into(),
            is_trusted: is_trusted.into(),
            is_plain: false,
            is_proxy: Cell::new(false),
            certificate: chain.and_then(ClientCertHeaders::new),
            private_connections: PrivateConnections::default(),
        }
    }

    /// Whether its requests may be those of many users.
    pub fn is_proxy(&self) -> bool {
        self.is_trusted.get() || self.is_proxy.get()
    }
}

/// Makes `request` what the backend is to see.
pub fn prepare_request(
    request: &mut Request,
    client: &FilteredClient<'_>,
    downstream: &Downstream,
) {
    let policy = client.headers;
    let (address, is_trusted) = (&downstream.address, downstream.is_trusted.get());
    let fields = &mut request.fields;
    keep_what_is_vouched_for(fields, client, downstream);
    policy.copied.remove_credentials(fields, client);
    if policy.forwarding_headers {
        append(fields, "X-Forwarded-For", address);
        if !is_trusted || fields.get("x-forwarded-proto").is_none() {
            fields.push(
                "X-Forwarded-Proto",
                if downstream.is_plain { "http" } else { "https" },
            );
        }
    }
    if policy.via {
        let via = match request.version {
            Version::Http10 => "1.0 manyshake",
            Version::Http11 => "1.1 manyshake",
            Version::Http2 => "2 manyshake",
            Version::Http3 => "3 manyshake",
        };
        append(fields, "Via", via);
    }
    let rendered = (client.state.as_ref()).map_or(&[][..], |state| &state.request_values);
    policy.request.apply(fields, rendered, false);
    if let Some(host) = &policy.host {
        let last_line = || str::from_utf8(rendered.rsplit(|&byte| byte == b'\n').next()?).ok();
        if let Some(host) = host.as_literal().or_else(last_line) {
            host.clone_into(&mut request.host);
        }
    }
}

/// Of what a backend takes for our word, leaves only that which is. Only a site that asks for
/// certificates vouches for one.
#[inline]
pub fn keep_what_is_vouched_for(
    fields: &mut Fields,
    client: &FilteredClient<'_>,
    downstream: &Downstream,
) {
    fields.remove_where(|name| {
        if !is_forwarding(name) {
            return is_identity(name);
        }
        downstream.is_proxy.set(true);
        (!downstream.is_trusted.get() || is_lookalike(name)) && !client.headers.copied.has(name)
    });
    if let Some(certificate) = downstream
        .certificate
        .as_ref()
        .filter(|_| client.site.asks_for_certificate)
    {
        certificate.add_to(fields);
    }
}

/// Whether a backend may take this field for our word, on a site that has `copied` ones.
#[cfg(feature = "lua")]
pub fn is_our_word(name: &[u8], copied: &CopiedHeaders) -> bool {
    is_forwarding(name) || is_identity(name) || copied.has(name)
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
