//! The values of a request's variables.

pub mod lookup;

use crate::context::WebContext;
use crate::filters::FilteredClient;
use crate::headers::{Downstream, HeaderPolicy, client_address};
use crate::scope::Groups;
use manyshake_http::{Request, path};
use manyshake_net::ConnectionInfo;
use manyshake_template::{Form, Values, Variable};
use std::cell::OnceCell;
use std::io::Write;
use std::time::{SystemTime, UNIX_EPOCH};

/// What a request has to remember on its way through a route. Most have nothing.
#[derive(Default)]
pub struct RequestState {
    /// The target as it reached the route, once that has been changed.
    pub original_target: Option<String>,
    /// A backend has sent it here, so `internal` lets it in.
    pub is_internal: bool,
    /// Who has given a right password.
    pub user: Option<Box<[u8]>>,
    /// `Authorization` is that of a `forward_auth` service.
    pub has_copied_authorization: bool,
    /// The position of the backend that a script has picked.
    pub backend: Option<usize>,
    /// The values of the header rules with variables, a line each.
    pub request_values: Vec<u8>,
    pub response_values: Vec<u8>,
}

/// One request, as templates see it.
#[derive(Clone, Copy)]
pub struct Variables<'a> {
    context: &'a WebContext,
    info: &'a ConnectionInfo,
    downstream: &'a Downstream,
    pub request: &'a Request,
    /// What the path and the query are taken from.
    pub target: &'a str,
    state: Option<&'a RequestState>,
    groups: &'a OnceCell<Box<Groups>>,
    pub policy: &'a HeaderPolicy,
    asks_for_certificate: bool,
}

impl FilteredClient<'_> {
    /// They describe `request` as it reached its route.
    pub fn variables<'a>(
        &'a self,
        context: &'a WebContext,
        (info, downstream): (&'a ConnectionInfo, &'a Downstream),
        request: &'a Request,
    ) -> Variables<'a> {
        Variables {
            context,
            info,
            downstream,
            request,
            target: self.original_target(request),
            state: self.state.as_deref(),
            groups: &self.groups,
            policy: self.headers,
            asks_for_certificate: self.site.asks_for_certificate,
        }
    }

    /// That of `request` before any script or rewrite.
    pub fn original_target<'a>(&'a self, request: &'a Request) -> &'a str {
        let original = self
            .state
            .as_ref()
            .and_then(|it| it.original_target.as_ref());
        original.unwrap_or(&request.target)
    }

    /// Whether a script or a rewrite has changed the target.
    pub fn is_rewritten(&self) -> bool {
        (self.state.as_ref()).is_some_and(|it| it.original_target.is_some())
    }

    /// Gives `request` another target, which must be a valid one.
    pub fn set_target(&mut self, request: &mut Request, target: String) {
        crate::explain::note("rewrite", || format!("to {target}"));
        let earlier = std::mem::replace(&mut request.target, target);
        request.raw_target = None;
        (self.state.get_or_insert_default().original_target).get_or_insert(earlier);
    }

    /// Who has given a right password.
    pub fn user(&self) -> Option<&[u8]> {
        self.state.as_ref()?.user.as_deref()
    }
}

impl Variables<'_> {
    /// With the path and the query that the request has now.
    pub fn rewritten(self) -> Self {
        Self {
            target: &self.request.target,
            ..self
        }
    }

    /// `https` or `http`.
    pub fn scheme(&self) -> &'static str {
        match self.info.tls {
            Some(_) => "https",
            None => "http",
        }
    }

    fn write_client(&self, out: &mut Vec<u8>) {
        let proxies = &self.context.settings.borrow().trusted_proxies;
        let behind = client_address(self.info.source, &self.request.fields, proxies);
        match behind.filter(|&behind| behind != self.info.source) {
            Some(behind) => _ = write!(out, "{behind}"),
            None => out.extend_from_slice(self.downstream.address.as_bytes()),
        }
    }

    fn write_group(&self, name: &str, out: &mut Vec<u8>) -> Form {
        let Some(conditions) = &self.policy.conditions else {
            return Form::Text;
        };
        let original = self.state.and_then(|it| it.original_target.as_ref());
        let target = original.unwrap_or(&self.request.target);
        let capture = || Groups::capture(conditions, self.request, target).into();
        (self.groups.get_or_init(capture)).write(conditions, name, out)
    }

    fn write_header(&self, name: &str, out: &mut Vec<u8>) {
        let start = out.len();
        for line in lookup::header(self.request, name) {
            if out.len() > start {
                let is_cookie = name.eq_ignore_ascii_case("cookie");
                out.extend_from_slice(if is_cookie { b"; " } else { b", " });
            }
            out.extend_from_slice(&line);
        }
    }

    /// Those that are a word which is at hand.
    fn word(&self, variable: &Variable) -> Option<&[u8]> {
        use Variable::*;
        let tls = self.info.negotiated();
        let certificate = self.downstream.certificate.as_deref();
        let certificate = certificate.filter(|_| self.asks_for_certificate);
        let text = match variable {
            ClientPeer => &self.downstream.address,
            ClientUser => return self.state?.user.as_deref(),
            ServerName => (self.policy.server_name.as_deref()).unwrap_or(self.request.host_name()),
            RequestMethod => self.request.method.as_str(),
            RequestScheme => self.scheme(),
            RequestProtocol => self.request.version.name(),
            RequestAuthority => &self.request.host,
            Cookie(name) => return manyshake_upstream::cookie(self.request, name),
            TlsVersion => tls?.version.name(),
            TlsCipher => tls?.suite.name(),
            TlsGroup => tls?.group?.name(),
            TlsAlpn => return tls?.alpn.as_deref(),
            TlsServerName => self.info.server_name()?,
            TlsClientSubject => certificate?.subject(),
            TlsClientIssuer => certificate?.issuer(),
            TlsClientFingerprint => certificate?.fingerprint(),
            TlsClientCertificate => certificate?.encoded(),
            TlsClientVerify => tls.map(|_| certificate.map_or("NONE", |_| "SUCCESS"))?,
            _ => return None,
        };
        Some(text.as_bytes())
    }
}

impl Values for Variables<'_> {
    fn write(&self, variable: &Variable, out: &mut Vec<u8>) -> Form {
        use Variable::*;
        let (path, query) = lookup::split(self.target);
        let mut put = |value: &[u8], form| {
            out.extend_from_slice(value);
            form
        };
        match variable {
            RequestUrlPath if !path::has_dot_segment(path.as_bytes()) => {
                return put(path.as_bytes(), Form::Path);
            }
            RequestPath | RequestUrlPath => {
                return put(&path::normalize_encoded(path.as_bytes()), Form::Path);
            }
            RequestQuery => return put(query.as_bytes(), Form::Query),
            RequestUrl => return put(self.target.as_bytes(), Form::Url),
            Match(name) => return self.write_group(name, out),
            RequestId => out.extend_from_slice(&self.request.id.text()),
            RequestHost => {
                let name = self.request.host_name().trim_end_matches('.');
                out.extend(name.bytes().map(|byte| byte.to_ascii_lowercase()));
            }
            ClientAddress => self.write_client(out),
            ClientPort => _ = write!(out, "{}", self.info.source_port),
            ClientForwardedFor => {
                let start = out.len();
                if self.downstream.is_trusted.get() {
                    self.write_header("x-forwarded-for", out);
                }
                if out.len() > start {
                    out.extend_from_slice(b", ");
                }
                out.extend_from_slice(self.downstream.address.as_bytes());
            }
            ServerPort => _ = write!(out, "{}", self.info.port),
            Header(name) => self.write_header(name, out),
            Query(name) => {
                let mut arguments = lookup::arguments(query, &['&']);
                let found = arguments.find(|(its_name, _)| **its_name == *name.as_bytes());
                out.extend_from_slice(&found.unwrap_or_default().1);
            }
            TimeUnix => {
                let now = (SystemTime::now().duration_since(UNIX_EPOCH)).unwrap_or_default();
                _ = write!(out, "{}.{:03}", now.as_secs(), now.subsec_millis());
            }
            _ => out.extend_from_slice(self.word(variable).unwrap_or_default()),
        }
        Form::Text
    }
}
