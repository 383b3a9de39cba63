//! Takes a request through its route's script, and does the script's I/O.

use super::ScriptSettings;
use crate::access::{ambiguous_path, may_mislead};
use crate::context::WebContext;
use crate::filters::FilteredClient;
use crate::handlers::RouteHandler;
use crate::headers::{self, CopiedHeaders, Downstream, client_address, spelling};
use crate::subrequest::{Subrequest, SubrequestError};
use anyhow::Result;
use manyshake_http::{Cause, Client, Request, Response};
use manyshake_metrics::log_limits::{SCRIPT_FAILURES, SCRIPT_LINES};
use manyshake_net::ConnectionInfo;
use manyshake_script::{
    BackendChoice, BackendName, Fetch, FetchResult, Host, Interpreter, RequestState, Script,
    ScriptError, Step,
};
use manyshake_upstream::{BackendUrl, Upstream};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

/// A script that has compiled, with its backends.
pub struct RouteScript {
    script: Arc<Script>,
    backends: Vec<Arc<Upstream>>,
}

impl RouteScript {
    /// Compiles `source`, and runs its top level once.
    pub fn new(settings: ScriptSettings, source: Arc<String>) -> Result<Self> {
        let (names, backends) = settings.backends.into_iter().unzip();
        let script = Arc::new(Script {
            path: settings.file,
            source,
            time_limit: settings.time_limit,
            memory_limit: settings.memory_limit,
            backends: names,
            host: Box::new(SiteHost(settings.copied)),
        });
        Interpreter::new(&script)?;
        Ok(Self { script, backends })
    }

    /// `None` if `request` has been answered, or its client has left.
    pub(crate) async fn run(
        &self,
        handler: &RouteHandler,
        context: &WebContext,
        (info, downstream): (&ConnectionInfo, &Downstream),
        request: &mut Request,
        client: &mut FilteredClient<'_>,
    ) -> Option<()> {
        if may_mislead(request) {
            client.reply(ambiguous_path()).await;
            return None;
        }
        // A 0-RTT request may have a forged address, or be a replay.
        if let Some(handshake) = request.early.take() {
            Box::pin(handshake.completes()).await.then_some(())?;
        }
        headers::keep_what_is_vouched_for(&mut request.fields, client, downstream);
        let address = client_address(
            info.source,
            &request.fields,
            &context.settings.borrow().trusted_proxies,
        );
        let mut state = RequestState::new(address.unwrap_or(info.source));
        let error = 'call: {
            let interpreter = match context.interpreters.get(&self.script) {
                Ok(interpreter) => interpreter,
                Err(error) => break 'call error,
            };
            let mut step = interpreter.on_request(request, &mut state);
            loop {
                match step {
                    // As with `rewrite`, a client's `..` must not climb out of the script's path.
                    Ok(Step::Pass) if state.earlier_target.is_some() && may_mislead(request) => {
                        client.reply(ambiguous_path()).await;
                        return None;
                    }
                    Ok(Step::Pass) => break,
                    Ok(Step::Reply(mut reply)) => {
                        reply.0.cause = (reply.0.status >= 400).then_some(Cause::ScriptReply);
                        client.reply(*reply).await;
                        return None;
                    }
                    Ok(Step::Fetch(fetch, call)) => {
                        let result =
                            Box::pin(self.fetch(*fetch, context, (info, downstream), client))
                                .await?;
                        step = interpreter.resume(call, result, request, &mut state);
                    }
                    Err(error) => break 'call error,
                }
            }
            match self.pass_on(interpreter, state, handler, request, client) {
                Ok(()) => return Some(()),
                Err(error) => error,
            }
        };
        client.reply(Response::error(500, report(&error))).await;
        None
    }

    /// `None` if the client has left.
    async fn fetch(
        &self,
        fetch: Fetch,
        context: &WebContext,
        peer: (&ConnectionInfo, &Downstream),
        client: &mut dyn Client,
    ) -> Option<FetchResult> {
        let mut subrequest = Subrequest {
            upstream: &self.backends[fetch.backend],
            request: fetch.request,
            body: fetch.body,
            timeout: fetch.timeout,
        };
        match subrequest.send(context, peer, client).await {
            Ok(whole) => Some(Ok(whole)),
            Err(SubrequestError::Backend(_, cause)) => Some(Err(cause.meaning().into())),
            Err(SubrequestError::ClientLeft) => None,
        }
    }

    /// Hands what `on_request` has decided to the later phases.
    fn pass_on(
        &self,
        interpreter: Rc<Interpreter>,
        mut state: RequestState,
        handler: &RouteHandler,
        request: &mut Request,
        client: &mut FilteredClient<'_>,
    ) -> Result<(), ScriptError> {
        if let Some(choice) = &state.backend {
            client.state.get_or_insert_default().backend = Some(self.position(choice, handler)?);
        }
        if let Some(earlier) = state.earlier_target.take() {
            let target = std::mem::replace(&mut request.target, earlier);
            client.set_target(request, target);
        }
        if interpreter.sees_responses() {
            client.interceptor().script = Some(Box::new(ResponseScript {
                interpreter,
                request: request.clone(),
                state,
            }));
        }
        Ok(())
    }

    fn position(
        &self,
        choice: &BackendChoice,
        handler: &RouteHandler,
    ) -> Result<usize, ScriptError> {
        let fail = |message: &str| self.script.error(choice.line, message);
        let upstream = handler.upstream();
        let upstream =
            upstream.ok_or_else(|| fail("`request.backend` needs a route with a `to`"))?;
        let position = match &choice.name {
            BackendName::Position(number) => {
                (1..).zip(upstream.urls()).position(|it| it.0 == *number)
            }
            BackendName::Url(text) => {
                let wanted = text.parse::<BackendUrl>().ok();
                upstream.urls().position(|url| Some(url) == wanted.as_ref())
            }
        };
        position.ok_or_else(|| fail(&format!("`request.backend` is none of {upstream}")))
    }
}

impl fmt::Display for RouteScript {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "through the script {}", self.script.path.display())
    }
}

/// A call of `on_response` that is yet to come.
pub struct ResponseScript {
    interpreter: Rc<Interpreter>,
    /// As `on_request` left it.
    request: Request,
    state: RequestState,
}

impl ResponseScript {
    pub fn run(mut self, response: &mut Response) -> Result<(), Cause> {
        let status = response.status;
        let result = (self.interpreter).on_response(response, &mut self.request, &mut self.state);
        // An error of ours whose status has changed gets the page for the new one, if any.
        response
            .cause
            .take_if(|_| response.status != status && response.status < 400);
        result.map_err(|error| report(&error))
    }
}

/// One worker's, by their scripts, which they keep alive.
#[derive(Default)]
pub struct Interpreters(RefCell<FxHashMap<*const Script, Rc<Interpreter>>>);

impl Interpreters {
    /// Drops them all, but for those that requests still use.
    pub fn clear(&self) {
        self.0.take();
    }

    /// Each is made when it is first needed.
    fn get(&self, script: &Arc<Script>) -> Result<Rc<Interpreter>, ScriptError> {
        let (mut known, key) = (self.0.borrow_mut(), Arc::as_ptr(script));
        if let Some(interpreter) = known.get(&key).filter(|it| !it.is_full()) {
            return Ok(interpreter.clone());
        }
        if known.remove(&key).is_some() && SCRIPT_FAILURES.allows() {
            let path = script.path.display();
            tracing::warn!(
                "{path}: its globals have filled its `memory_limit`, so it is loaded afresh"
            );
        }
        let interpreter = Rc::new(Interpreter::new(script)?);
        known.insert(key, interpreter.clone());
        Ok(interpreter)
    }
}

struct SiteHost(CopiedHeaders);

impl Host for SiteHost {
    fn is_protected(&self, name: &str) -> bool {
        headers::is_our_word(name.as_bytes(), &self.0)
    }

    fn reads_as(&self, name: &[u8], other: &str) -> bool {
        spelling::reads_as(name, other)
    }

    fn print(&self, line: &str) {
        if SCRIPT_LINES.allows() {
            tracing::info!("{line}");
        }
    }
}

fn report(error: &ScriptError) -> Cause {
    if SCRIPT_FAILURES.allows() {
        tracing::warn!("{error}");
    }
    match error.is_limit {
        true => Cause::ScriptLimit,
        false => Cause::ScriptError,
    }
}
