//! What a route does to the messages between a client and whichever handler answers it. Each
//! filter has a file of its own, and a line in [`each_filter`].

mod alt_svc;
mod body_limit;
pub mod buffers;
pub mod compression;
pub mod error_pages;
mod interceptor;
mod output;
mod server_timing;

pub use body_limit::BodyLimit;
pub use buffers::BodyBuffers;
pub use interceptor::Withheld;

use crate::access::MatchedRules;
use crate::headers::{HeaderPolicy, client_cert};
use crate::rewrite::MapBack;
use crate::scope::Groups;
use crate::variables::RequestState;
use alt_svc::AltSvc;
use bytes::Bytes;
use compression::Compression;
use error_pages::ErrorPageFilter;
use interceptor::Interceptor;
use manyshake_http::{
    Channel, Client, ClientStatus, Error, Piece, Request, RequestRecord, Response, SpliceEnd,
};
use manyshake_metrics::SiteCounters;
use manyshake_net::RequestPermit;
use output::Output;
use server_timing::ServerTiming;
use std::cell::OnceCell;
use std::num::NonZeroU16;
use std::task::{Context, Poll, ready};

/// A step that never waits. One that must wait stands between these and the client, as
/// [`BodyBuffers`] does.
trait Filter {
    /// Interim heads too.
    fn response_head(&mut self, _: &mut Response) {}

    fn response_body(&mut self, _: &mut Piece) {}

    fn request_body(&mut self, _: &mut Piece) -> Result<(), Error> {
        Ok(())
    }
}

/// Makes a call on each filter that is on, in order. One that is off costs a branch.
macro_rules! each_filter {
    ($client:ident, $filter:ident => $call:expr) => {{
        if let Some($filter) = &mut $client.body_limit {
            $call
        }
        if let Some($filter) = &mut $client.error_pages {
            $call
        }
        {
            let $filter = &mut AltSvc($client.site.http3_port);
            $call
        }
        {
            let $filter = &mut HeaderFilter($client.headers, $client.state.as_deref());
            $call
        }
        if let Some($filter) = &mut $client.server_timing {
            $call
        }
    }};
}

/// What a request's filters depend on besides its route.
#[derive(Clone, Copy)]
pub struct SiteFilters {
    /// To be advertised.
    pub http3_port: Option<NonZeroU16>,
    /// Whether the site does, so that a response may depend on it.
    pub asks_for_certificate: bool,
}

/// A client, seen through its route's filters.
pub struct FilteredClient<'a> {
    client: &'a mut dyn Client,
    pub site: SiteFilters,
    /// Those of its site, if requests are counted.
    pub metrics: Option<&'a SiteCounters>,
    pub body_limit: Option<BodyLimit<'a>>,
    pub headers: &'a HeaderPolicy,
    pub state: Option<Box<RequestState>>,
    /// Captured when a variable first needs one.
    pub groups: OnceCell<Box<Groups>>,
    /// The rules that the request has been put before.
    pub passed: MatchedRules<'a>,
    pub map_back: Option<Box<MapBack<'a>>>,
    pub interceptor: Option<Box<Interceptor>>,
    pub server_timing: Option<ServerTiming>,
    error_pages: Option<ErrorPageFilter<'a>>,
    compression: Option<Box<Compression<'a>>>,
    pub buffers: Option<Box<BodyBuffers>>,
    /// Whether the final head has been queued.
    pub has_responded: bool,
    permit: &'a RequestPermit<'a>,
    allows_hints: bool,
}

impl<'a> FilteredClient<'a> {
    pub fn new(
        client: &'a mut dyn Client,
        site: SiteFilters,
        headers: &'a HeaderPolicy,
        request: &Request,
        permit: &'a RequestPermit<'a>,
    ) -> Self {
        Self {
            client,
            site,
            metrics: None,
            body_limit: None,
            buffers: None,
            headers,
            state: None,
            groups: OnceCell::new(),
            passed: MatchedRules::default(),
            map_back: None,
            interceptor: None,
            server_timing: headers.server_timing.then(|| ServerTiming::new(request)),
            error_pages: headers.error_pages.filter(request),
            compression: (headers.compress.as_ref()).map(|it| Compression::new(it, request)),
            has_responded: false,
            permit,
            allows_hints: headers.allows_hints(request),
        }
    }

    /// Starts afresh on the route that has `headers`, to which a backend has redirected `request`.
    /// Who the client is, and the rules that it has passed, carry over.
    pub fn enter(&mut self, headers: &'a HeaderPolicy, request: &Request) {
        let earlier = self.state.take().unwrap_or_default();
        self.state = Some(Box::new(RequestState {
            is_internal: true,
            user: earlier.user,
            has_copied_authorization: earlier.has_copied_authorization,
            ..RequestState::default()
        }));
        (self.headers, self.groups) = (headers, OnceCell::new());
        (self.map_back, self.buffers) = (None, None);
        self.server_timing.take_if(|_| !headers.server_timing);
        if headers.server_timing {
            self.server_timing
                .get_or_insert_with(|| ServerTiming::new(request));
        }
        self.error_pages = headers.error_pages.filter(request);
        self.compression = (headers.compress.as_ref()).map(|it| Compression::new(it, request));
        self.allows_hints = headers.allows_hints(request);
    }

    /// Whether a backend has sent the request to its present route.
    pub fn is_redirected(&self) -> bool {
        self.interceptor.as_ref().is_some_and(|it| it.redirects > 0)
    }

    /// Makes one, if the request has none yet.
    pub fn interceptor(&mut self) -> &mut Interceptor {
        self.interceptor.get_or_insert_default()
    }

    /// Ready once the client has taken all that was spooled for it.
    pub fn poll_drain(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        (self.buffers.as_mut()).map_or(Poll::Ready(Ok(())), |it| it.poll_drain(cx, self.client))
    }

    fn poll_output(&mut self, cx: &mut Context<'_>, is_flush: bool) -> Poll<Result<(), Error>> {
        if let Some(interceptor) = &self.interceptor {
            interceptor.check_dropped(is_flush)?;
        }
        let output = &mut Output::new(self.client, &mut self.buffers);
        match &mut self.compression {
            Some(compression) => compression.poll(cx, is_flush, output),
            None => output.poll_flush(cx),
        }
    }

    /// Sends a whole response.
    pub fn reply(&mut self, whole: (Response, Bytes)) -> impl Future<Output = ()> {
        <dyn Client>::reply(self, whole)
    }
}

impl Client for FilteredClient<'_> {
    fn respond(&mut self, mut response: Response) {
        if response.status == 103 && !self.allows_hints {
            return;
        }
        if let Some(map_back) = &self.map_back {
            map_back.apply(&mut response);
        }
        if (self.interceptor.as_mut()).is_some_and(|it| !it.passes_head(&mut response)) {
            return;
        }
        if let Some(buffers) = &mut self.buffers {
            buffers.note_head(&response);
        }
        // A tunnel may rightly stay for days.
        if response.status == 101 {
            self.permit.release();
            self.buffers = None;
        }
        self.has_responded |= !response.is_interim();
        if self.site.asks_for_certificate && !response.is_interim() {
            client_cert::hide_from_vary(&mut response.fields);
        }
        each_filter!(self, filter => filter.response_head(&mut response));
        let output = &mut Output::new(self.client, &mut self.buffers);
        match &mut self.compression {
            Some(compression) => compression.respond(response, output),
            None => output.respond(response),
        }
    }

    fn presence(&mut self, cx: &mut Context<'_>) -> ClientStatus {
        self.client.presence(cx)
    }

    fn note_user(&mut self, name: &[u8]) {
        self.state.get_or_insert_default().user = Some(name.into());
        self.client.note_user(name);
    }

    fn record(&mut self) -> Option<&mut RequestRecord> {
        self.client.record()
    }
}

impl Channel for FilteredClient<'_> {
    fn poll_receive(
        &mut self,
        cx: &mut Context<'_>,
        read_size_hint: usize,
    ) -> Poll<Result<Piece, Error>> {
        if (self.interceptor.as_ref()).is_some_and(|it| it.hides_upload()) {
            return Poll::Ready(Ok(Piece::last(Bytes::new())));
        }
        // That has been through the filters.
        if let Some(body) = self
            .buffers
            .as_mut()
            .and_then(|it| it.poll_request(cx, read_size_hint))
        {
            return body;
        }
        let mut piece = ready!(self.client.poll_receive(cx, read_size_hint))?;
        each_filter!(self, filter => filter.request_body(&mut piece)?);
        Poll::Ready(Ok(piece))
    }

    fn send(&mut self, mut piece: Piece) {
        if (self.interceptor.as_mut()).is_some_and(|it| !it.passes_piece(&piece)) {
            return;
        }
        each_filter!(self, filter => filter.response_body(&mut piece));
        let output = &mut Output::new(self.client, &mut self.buffers);
        match &mut self.compression {
            Some(compression) => compression.send(piece, output),
            None => output.send(piece),
        }
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.poll_output(cx, true)
    }

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.poll_output(cx, false)
    }

    fn read_size_hint(&self) -> usize {
        self.client.read_size_hint()
    }

    fn splice_target(&mut self) -> Option<(&SpliceEnd, u64)> {
        // The other filters leave the data of a backend's response alone.
        let is_untouched = self.has_responded
            && self.buffers.is_none()
            && (self.compression.as_ref()).is_none_or(|it| it.is_passing());
        self.client.splice_target().filter(|_| is_untouched)
    }

    fn note_spliced_to(&mut self, len: usize) {
        self.client.note_spliced_to(len);
    }
}

/// Interim responses and trailers lose what a head would, and gain nothing.
struct HeaderFilter<'a>(&'a HeaderPolicy, Option<&'a RequestState>);

impl Filter for HeaderFilter<'_> {
    fn response_head(&mut self, response: &mut Response) {
        let (edits, is_error) = (&self.0.response, response.status >= 400);
        let rendered = self.1.map_or(&[][..], |state| &state.response_values);
        if let Some(cookies) = &self.0.cookies {
            cookies.apply(&mut response.fields);
        }
        match response.is_interim() {
            true => edits.apply_removals(&mut response.fields),
            false => edits.apply(&mut response.fields, rendered, is_error),
        }
    }

    fn response_body(&mut self, piece: &mut Piece) {
        if let Some(trailers) = piece.end.as_mut().filter(|trailers| !trailers.is_empty()) {
            self.0.response.apply_removals(trailers);
        }
    }

    fn request_body(&mut self, piece: &mut Piece) -> Result<(), Error> {
        if let Some(trailers) = piece.end.as_mut().filter(|trailers| !trailers.is_empty()) {
            self.0.filter_request_trailers(trailers);
        }
        Ok(())
    }
}
