//! What the phases and handlers of a request may use of their worker.

use crate::script::Interpreters;
use ipnet::IpNet;
use manyshake_net::Context;
use manyshake_upstream::Pools;
use std::cell::RefCell;
use std::net::IpAddr;
use std::num::NonZeroU16;
use std::rc::Rc;
use std::time::Duration;

pub struct WebContext {
    pub net: Rc<Context>,
    pub pools: Rc<Pools>,
    /// Those in force, which must be given back before anything is awaited.
    pub settings: RefCell<HttpSettings>,
    pub interpreters: Interpreters,
}

/// What holds for every site.
#[derive(Clone)]
#[allow(missing_docs, reason = "named as in the manual")]
pub struct HttpSettings {
    pub timeouts: RequestTimeouts,
    pub trusted_proxies: Vec<IpNet>,
    pub accept_proxy_from: Vec<IpNet>,
    pub http3_port: Option<NonZeroU16>,
}

/// The `timeouts` that bound a request once its head has come.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "named as in the manual")]
pub struct RequestTimeouts {
    pub request_body: Duration,
    pub first_byte: Duration,
    pub idle: Duration,
}

/// Those that a site or a route sets in place of the server's.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs, reason = "named as in the manual")]
pub struct RouteTimeouts {
    pub connect: Option<Duration>,
    pub request_body: Option<Duration>,
    pub first_byte: Option<Duration>,
    pub idle: Option<Duration>,
}

impl WebContext {
    /// Those in force for a request of a route.
    pub fn timeouts(&self, route: &RouteTimeouts) -> RequestTimeouts {
        let server = self.settings.borrow().timeouts;
        RequestTimeouts {
            request_body: route.request_body.unwrap_or(server.request_body),
            first_byte: route.first_byte.unwrap_or(server.first_byte),
            idle: route.idle.unwrap_or(server.idle),
        }
    }
}

impl HttpSettings {
    /// Whether `peer` is a proxy whose word on earlier hops counts.
    pub(crate) fn trusts(&self, peer: IpAddr) -> bool {
        self.trusted_proxies.iter().any(|it| it.contains(&peer))
    }
}
