//! `X-Accel-Redirect`: a backend has an `internal` route answer in its place.

use crate::context::WebContext;
use crate::filters::FilteredClient;
use crate::headers::Downstream;
use crate::route::Route;
use crate::router::HttpRouter;
use manyshake_http::{Cause, Length, Method, Request, Response, path};
use manyshake_metrics::log_limits::BACKEND_FAILURES;
use manyshake_net::ConnectionInfo;
use manyshake_template::percent_encode;

/// In a row, as in nginx.
const MAX_REDIRECTS: u8 = 10;

/// `request` is as it was before it went to the backend that has named `target`. Returns as
/// [`Route::serve`] does.
pub async fn follow<'a>(
    target: &[u8],
    context: &'a WebContext,
    router: &'a HttpRouter,
    peer: (&ConnectionInfo, &Downstream),
    request: &mut Request,
    client: &mut FilteredClient<'a>,
) -> Option<u16> {
    client.interceptor().redirects += 1;
    // Backends write a file's name with escapes, or as it is.
    (request.target, request.raw_target) = (percent_encode(target, b"#"), None);
    if request.method != Method::HEAD {
        request.method = Method::GET;
    }
    // A tunnel would begin with what is left of the body.
    if request.has_body() {
        request.upgrade = None;
    }
    request.length = Length::Absent;
    for name in ["expect", "content-type", "content-encoding"] {
        request.fields.remove(name);
    }
    match destination(router, request, client.interceptor().redirects) {
        Ok(route) => {
            client.enter(&route.headers, request);
            route.serve(context, router, peer, request, client).await
        }
        Err(why) => {
            if BACKEND_FAILURES.allows() {
                let target = &request.target;
                tracing::warn!(
                    "cannot follow a backend's X-Accel-Redirect to {target:.200}: {why}"
                );
            }
            client
                .reply(Response::error(502, Cause::BadAccelRedirect))
                .await;
            None
        }
    }
}

fn destination<'a>(
    router: &'a HttpRouter,
    request: &Request,
    redirects: u8,
) -> Result<&'a Route, &'static str> {
    if redirects > MAX_REDIRECTS {
        return Err("there have been 10 in a row");
    } else if !request.target.starts_with('/') {
        return Err("it does not start with a slash");
    } else if path::has_dot_segment(request.path().as_bytes()) {
        return Err("it has a segment such as `..`");
    }
    let route = router
        .choose(request)
        .ok_or("it can be read as another route's")?;
    (route.is_internal().then_some(route)).ok_or("its route lacks `internal = true`")
}
