//! `forward_auth`: another service says whether a request may pass.

use super::{ambiguous_path, may_mislead};
use crate::context::WebContext;
use crate::filters::FilteredClient;
use crate::headers::{self, Downstream, HeaderEdits};
use crate::subrequest::{Subrequest, SubrequestError};
use crate::variables::Variables;
use bytes::Bytes;
use manyshake_http::{Cause, Client, Method, Request, Response, is_authority};
use manyshake_metrics::Event;
use manyshake_net::ConnectionInfo;
use manyshake_template::{Place, Template, UrlTemplate, Values, Variable};
use manyshake_tls::Pattern;
use manyshake_upstream::Upstream;
use std::sync::Arc;
use std::time::Duration;

/// A `forward_auth` rule.
pub struct ForwardAuth {
    /// The service.
    pub upstream: Arc<Upstream>,
    /// The path and the query of its URL.
    pub target: String,
    /// In place of the client's.
    pub host: Option<Template>,
    /// For the rest of `headers`.
    pub edits: HeaderEdits,
    /// The service's name for each header that is copied, and the backend's.
    pub copied: Vec<(String, String)>,
    /// What becomes of a 401.
    pub sign_in: Option<SignIn>,
    /// For each wait.
    pub timeout: Duration,
    /// The `names` of its site, which may have none.
    pub site_names: Vec<Pattern>,
}

/// Where a client that has not signed in is sent.
pub enum SignIn {
    /// The `Location` of the 401, if it has one.
    Given,
    /// A URL of the operator's.
    Url(Box<UrlTemplate>),
}

impl ForwardAuth {
    /// `None` if `request` is refused, which its client has been told if it is still there.
    pub(super) async fn admit(
        &self,
        context: &WebContext,
        peer: (&ConnectionInfo, &Downstream),
        request: &mut Request,
        client: &mut FilteredClient<'_>,
    ) -> Option<()> {
        let refusal = 'ask: {
            let mut subrequest =
                match self.subrequest(client.variables(context, peer, request), peer.1, client) {
                    Ok(subrequest) => subrequest,
                    Err(refusal) => break 'ask *refusal,
                };
            match subrequest.send(context, peer, client).await {
                Ok((answer, _)) if answer.status < 300 => {
                    self.grant(&answer, request, client);
                    return Some(());
                }
                Ok(answer) => {
                    context.net.metrics.count(Event::RefusedForwardAuth);
                    client.note_cause(Cause::ForwardAuthDenied);
                    self.refusal(answer, client.variables(context, peer, request))
                }
                Err(SubrequestError::Backend(status, cause @ Cause::OutOfResources)) => {
                    Response::error(status, cause)
                }
                Err(SubrequestError::Backend(status, _)) => {
                    Response::error(status, Cause::ForwardAuthFailed)
                }
                Err(SubrequestError::ClientLeft) => return None,
            }
        };
        client.reply(refusal).await;
        None
    }

    /// The service has rules of its own by host and path, so it is not asked about a request that it
    /// could take for another than the backend does.
    fn subrequest(
        &self,
        variables: Variables<'_>,
        downstream: &Downstream,
        client: &FilteredClient<'_>,
    ) -> Result<Subrequest<'_>, Box<(Response, Bytes)>> {
        let request = variables.request;
        if may_mislead(request) {
            return Err(ambiguous_path().into());
        } else if !self.is_own_host(request.host_name()) {
            return Err(Response::error(421, Cause::Misdirected).into());
        }
        let host = self
            .host(&variables)
            .ok_or_else(|| Response::error(400, Cause::BadRequest))?;
        let mut own = Request::new(Method::GET, self.target.clone(), host);
        (own.id, own.fields) = (
            request.id,
            headers::for_auth_service(request, client, downstream),
        );
        let mut address = Vec::new();
        variables.write(&Variable::ClientAddress, &mut address);
        let is_trusted = downstream.is_trusted.get();
        let scheme = request
            .fields
            .get("x-forwarded-proto")
            .filter(|it| is_trusted && matches!(*it, b"http" | b"https"));
        for (name, value) in [
            ("X-Forwarded-Method", request.method.as_str().as_bytes()),
            (
                "X-Forwarded-Proto",
                scheme.unwrap_or(variables.scheme().as_bytes()),
            ),
            ("X-Forwarded-Host", request.host.as_bytes()),
            ("X-Forwarded-Uri", request.target.as_bytes()),
            ("X-Forwarded-For", &address),
            ("X-Real-IP", &address),
        ] {
            own.fields.push(name, value);
        }
        // A service may read the URL from one of these, in place of `X-Forwarded-Uri`.
        let values = self
            .edits
            .has_variables()
            .then(|| self.edits.render(&variables.rewritten()));
        (self.edits).apply(&mut own.fields, &values.unwrap_or_default(), false);
        Ok(Subrequest {
            upstream: &self.upstream,
            request: own,
            body: Bytes::new(),
            timeout: self.timeout,
        })
    }

    /// The first site also gets the names that no site has.
    fn is_own_host(&self, host: &str) -> bool {
        self.site_names.is_empty()
            || Pattern::new(host)
                .is_ok_and(|host| self.site_names.iter().any(|it| it.covers(&host)))
    }

    /// `None` if variables make it no host.
    fn host(&self, variables: &Variables<'_>) -> Option<String> {
        let Some(template) = &self.host else {
            return Some(variables.request.host.clone());
        };
        let mut host = Vec::new();
        template.render(variables, Place::Header, &mut host);
        String::from_utf8(host).ok().filter(|it| is_authority(it))
    }

    fn grant(&self, answer: &Response, request: &mut Request, client: &mut FilteredClient<'_>) {
        // The rule of a file is met once the request has been put by for an `X-Accel-Redirect`.
        let put_by = (client.interceptor.as_mut()).and_then(|it| it.redirectable.as_deref_mut());
        for Request { fields, .. } in [request].into_iter().chain(put_by) {
            for (_, name) in &self.copied {
                fields.remove(name);
            }
            for (given, name) in &self.copied {
                (answer.fields.values(given)).for_each(|value| fields.push(name, value));
            }
        }
        if (self.copied.iter()).any(|(_, name)| name.eq_ignore_ascii_case("authorization")) {
            let state = client.state.get_or_insert_default();
            state.has_copied_authorization = true;
        }
        for cookie in answer.fields.values("set-cookie") {
            client.interceptor().add_cookie(cookie);
        }
    }

    /// What the client gets for an `answer` that is no 2xx.
    fn refusal(&self, answer: (Response, Bytes), variables: Variables<'_>) -> (Response, Bytes) {
        let (mut head, body) = answer;
        let location = match self.sign_in.as_ref().filter(|_| head.status == 401) {
            Some(SignIn::Given) => head.fields.get("location").map(Vec::from),
            Some(SignIn::Url(url)) => url.render(&variables, "", None).map(Vec::from),
            None => None,
        };
        let Some(location) = location else {
            head.length = head.has_body(false).then_some(body.len() as u64);
            return (head, body);
        };
        let mut redirect = Response::new(302);
        redirect.length = Some(0);
        redirect.fields.push("Location", location);
        redirect.fields.push("Cache-Control", "no-store");
        (head.fields.values("set-cookie")).for_each(|it| redirect.fields.push("Set-Cookie", it));
        (redirect, Bytes::new())
    }
}
