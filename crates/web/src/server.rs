//! The table of HTTP sites, and a worker's hold on the one in force.

use crate::context::{HttpSettings, WebContext};
use crate::router::HttpRouter;
use manyshake_metrics::{SiteEntry, SiteTable};
use manyshake_net::{Context, ListenerId};
use manyshake_tls::Sites;
use manyshake_upstream::Pools;
use std::cell::{Ref, RefCell};
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

/// The sites of one configuration, which all workers share.
pub struct HttpSites {
    /// Counts the loads.
    pub generation: u32,
    /// Their TLS policies.
    pub tls: Arc<Sites>,
    /// By their IDs.
    pub listeners: Vec<ListenerSites>,
    /// With ACME, answers http-01.
    pub challenge: Option<ChallengeLookup>,
    /// One for each site; `None` for a site that passes bytes through.
    pub routers: Vec<Option<Arc<HttpRouter>>>,
    /// Their counts.
    pub metrics: SiteTable,
    /// Whether each site is served over HTTP/3.
    pub http3: Vec<bool>,
    /// What holds for all of them.
    pub settings: HttpSettings,
}

/// The answer to the challenge for a host and a target, if one is under way.
pub type ChallengeLookup = fn(&str, &str) -> Option<String>;

/// What one listener answers.
#[derive(Clone)]
pub struct ListenerSites {
    /// Its sites, by their names.
    pub sites: Arc<Sites>,
    /// It is in the top-level `listen`, for which `http3_port` stands.
    pub is_top_level: bool,
    /// It sends to HTTPS what its sites do not take.
    pub redirects: bool,
}

impl ListenerSites {
    /// For one that a reload has removed, and so has none of `all`.
    pub fn retired(all: &Sites) -> Self {
        Self {
            sites: all.subset([], None, true).into(),
            is_top_level: false,
            redirects: false,
        }
    }
}

impl HttpSites {
    /// What `listener` answers.
    pub fn listener(&self, listener: ListenerId) -> &ListenerSites {
        &self.listeners[listener.index()]
    }
}

/// What one worker's HTTP connections share.
pub struct HttpServer {
    pub(crate) context: WebContext,
    sites: RefCell<Arc<HttpSites>>,
    routers: RefCell<Vec<Option<LocalRouter>>>,
    /// Where clients can be redirected to, the best first.
    pub(crate) https_ports: RefCell<Vec<(ListenerId, u16)>>,
}

/// Each request keeps its router alive, and to count that in the `Arc` would have all workers
/// write to one cache line.
pub type LocalRouter = Rc<CountedRouter>;

/// A site's routes, and its counts.
pub struct CountedRouter {
    router: Arc<HttpRouter>,
    pub metrics: Arc<SiteEntry>,
}

impl Deref for CountedRouter {
    type Target = HttpRouter;

    fn deref(&self) -> &HttpRouter {
        &self.router
    }
}

impl HttpServer {
    /// With `sites` in force.
    pub fn new(net: Rc<Context>, pools: Rc<Pools>, sites: Arc<HttpSites>) -> Self {
        let settings = sites.settings.clone().into();
        Self {
            context: WebContext {
                net,
                pools,
                settings,
                interpreters: Default::default(),
            },
            routers: vec![None; sites.routers.len()].into(),
            sites: sites.into(),
            https_ports: RefCell::default(),
        }
    }

    /// An open connection finds `sites` at its next request.
    pub fn reload(&self, sites: Arc<HttpSites>) {
        self.context.settings.replace(sites.settings.clone());
        self.context.interpreters.clear();
        self.routers.replace(vec![None; sites.routers.len()]);
        self.sites.replace(sites);
    }

    /// They must be given back before anything is awaited.
    pub(crate) fn sites(&self) -> Ref<'_, Arc<HttpSites>> {
        self.sites.borrow()
    }

    pub(crate) fn router(&self, site: usize) -> Option<LocalRouter> {
        let local = &mut self.routers.borrow_mut()[site];
        if local.is_none() {
            let sites = self.sites();
            *local = Some(Rc::new(CountedRouter {
                router: sites.routers[site].clone()?,
                metrics: sites.metrics.get(site)?.clone(),
            }));
        }
        local.clone()
    }
}
