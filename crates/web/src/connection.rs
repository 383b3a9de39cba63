//! A client's connection to an HTTP site, and the start of each of its requests.

mod site;

pub use site::SiteRef;

use crate::access::ambiguous_path;
use crate::filters::{FilteredClient, SiteFilters};
use crate::headers::{Downstream, client_address};
use crate::log::LoggedClient;
use crate::server::HttpServer;
use manyshake_http::{Cause, Client, Handler, InvalidRequest, PendingHandshake, Request, Response};
use manyshake_net::{ConnectionInfo, Context, Owner};
use std::cell::Cell;
use std::num::NonZeroU16;
use std::pin::pin;

/// Answers the requests of one connection.
pub struct HttpConnection<'a> {
    server: &'a HttpServer,
    /// Who the client is, and what its handshake agreed on.
    pub info: ConnectionInfo,
    /// `None` once a reload has left the connection without a site.
    site: Cell<Option<SiteRef>>,
    /// It is to close, since its client's certificate nears its end.
    is_expiring: Cell<bool>,
    downstream: Downstream,
    /// On TCP, if the connection began with early data.
    handshake: Option<Box<PendingHandshake>>,
}

impl<'a> HttpConnection<'a> {
    /// `site` is the one that the handshake chose.
    pub fn new(server: &'a HttpServer, site: SiteRef, info: ConnectionInfo) -> Self {
        let chain = info.negotiated().and_then(|tls| tls.client.as_deref());
        let is_trusted = server.context.settings.borrow().trusts(info.source);
        let mut downstream = Downstream::new(info.source, chain, is_trusted);
        downstream.is_plain = info.tls.is_none();
        Self {
            server,
            site: Cell::new(Some(site)),
            is_expiring: Cell::new(false),
            downstream,
            handshake: None,
            info,
        }
    }

    /// Treats requests as early data until `handshake` is complete.
    pub fn ahead_of(mut self, handshake: PendingHandshake) -> Self {
        self.handshake = Some(Box::new(handshake));
        self
    }

    /// That of its worker.
    pub fn context(&self) -> &'a Context {
        &self.server.context.net
    }

    /// Has the connection take no more requests.
    pub fn stop_accepting(&self) {
        self.site.set(None);
    }

    /// Whose share `request` counts against.
    fn client(&self, request: &Request) -> Owner {
        let source = self.info.source;
        if !self.downstream.is_trusted.get() {
            return Owner::client(source);
        }
        let proxies = &self.server.context.settings.borrow().trusted_proxies;
        Owner::client(client_address(source, &request.fields, proxies).unwrap_or(source))
    }

    fn site_filters(&self, site: usize) -> SiteFilters {
        let sites = self.server.sites();
        let is_told = sites.http3[site] && self.info.tls.as_ref().is_some_and(|it| it.may_use_quic);
        let own_port = NonZeroU16::new(self.info.port).filter(|_| is_told);
        let is_top_level = |_: &_| sites.listener(self.info.listener).is_top_level;
        SiteFilters {
            http3_port: own_port.map(|own| {
                sites
                    .settings
                    .http3_port
                    .filter(is_top_level)
                    .unwrap_or(own)
            }),
            asks_for_certificate: sites.tls.is_guarded(site),
        }
    }
}

impl Handler for HttpConnection<'_> {
    fn is_closing(&self) -> bool {
        self.server.context.net.is_closing() || self.site.get().is_none() || self.is_expiring.get()
    }

    async fn refuse(&self, refused: InvalidRequest, client: &mut dyn Client) {
        let router = self.own_router();
        let site = router.as_ref().map(|it| &*it.metrics);
        LoggedClient::refuse(&self.server.context, &self.info, site, refused, client).await;
    }

    #[expect(
        clippy::manual_async_fn,
        reason = "that would have room for the request twice"
    )]
    fn handle(
        &self,
        mut request: Box<Request>,
        client: &mut dyn Client,
    ) -> impl Future<Output = ()> {
        async move {
            let pending = self.handshake.as_deref().filter(|it| it.is_pending());
            if let Some(handshake) = request.mark_early(pending.cloned())
                && !Box::pin(handshake.completes()).await
            {
                return;
            }
            let context = &self.server.context;
            let choice = self.choose_site(&request);
            let (mut logged, mut began, mut metrics) = (None, None, None);
            let client: &mut dyn Client = if context.net.settings().is_observed {
                let logged =
                    logged.insert(LoggedClient::new(context, &self.info, &request, client));
                metrics = (choice.as_ref()).map(|it| logged.note_site(&it.router.metrics));
                began = Some(logged.read_at);
                logged
            } else {
                client
            };
            let Some(choice) = &choice else {
                let response = match self.info.tls {
                    Some(_) => Response::plain(421, None),
                    None => self.server.answer_plain(self.info.listener, &request),
                };
                return client.reply(response).await;
            };
            choice.router.remove_forged_headers(&mut request);
            let Some(route) = choice.router.choose(&request) else {
                let pages = choice.router.error_pages();
                return client.reply(pages.apply(&request, ambiguous_path())).await;
            };
            if metrics.is_some()
                && let Some(record) = client.record()
            {
                record.route = Some(choice.router.position(route));
            }
            let owner = self.client(&request).at_site(choice.site);
            let Some(permit) = context
                .net
                .begin_request(owner.at_backend(route.backend_id()))
            else {
                let error = Response::error(503, Cause::TooManyRequests);
                return client
                    .reply(route.headers.error_pages.apply(&request, error))
                    .await;
            };
            let outcome = {
                let site = self.site_filters(choice.site);
                let mut client =
                    FilteredClient::new(client, site, &route.headers, &request, &permit);
                client.metrics = metrics;
                let (peer, id) = ((&self.info, &self.downstream), request.id);
                let outcome = {
                    let phases =
                        pin!(route.serve(context, &choice.router, peer, &mut request, &mut client));
                    self.while_admitted(choice, route, &permit, (id, began), phases)
                        .await
                };
                match outcome {
                    Err(503) if !client.has_responded => {
                        return client.reply(Response::error(503, Cause::Evicted)).await;
                    }
                    Err(403) => client.note_cause(Cause::RefusedByReload),
                    Err(_) => client.note_cause(Cause::Evicted),
                    Ok(_) => {}
                }
                outcome.unwrap_or_else(Some)
            };
            if let (Some(status), Some(logged)) = (outcome, &mut logged) {
                logged.note_cut(status);
            }
        }
    }
}
