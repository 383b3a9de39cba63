//! The table of HTTP sites, and a worker's hold on the one in force.

use crate::context::{HttpSettings, WebContext};
use crate::router::HttpRouter;
use manyshake_net::Context;
use manyshake_tls::Sites;
use manyshake_upstream::Pools;
use std::cell::{Ref, RefCell};
use std::rc::Rc;
use std::sync::Arc;

/// The sites of one configuration, which all workers share.
pub struct HttpSites {
    /// Counts the loads.
    pub generation: u32,
    /// Their names and TLS policies.
    pub tls: Arc<Sites>,
    /// One for each site; `None` for a site that passes bytes through.
    pub routers: Vec<Option<Arc<HttpRouter>>>,
    /// Whether each site is served over HTTP/3.
    pub http3: Vec<bool>,
    /// What holds for all of them.
    pub settings: HttpSettings,
}

/// What one worker's HTTP connections share.
pub struct HttpServer {
    pub(crate) context: WebContext,
    sites: RefCell<Arc<HttpSites>>,
    routers: RefCell<Vec<Option<LocalRouter>>>,
}

/// Each request keeps its router alive, and to count that in the `Arc` would have all workers
/// write to one cache line.
#[allow(clippy::redundant_allocation)]
pub type LocalRouter = Rc<Arc<HttpRouter>>;

impl HttpServer {
    /// With `sites` in force.
    pub fn new(net: Rc<Context>, pools: Rc<Pools>, sites: Arc<HttpSites>) -> Self {
        let settings = sites.settings.clone().into();
        Self {
            context: WebContext {
                net,
                pools,
                settings,
            },
            routers: vec![None; sites.routers.len()].into(),
            sites: sites.into(),
        }
    }

    /// An open connection finds `sites` at its next request.
    pub fn reload(&self, sites: Arc<HttpSites>) {
        self.context.settings.replace(sites.settings.clone());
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
            *local = self.sites().routers[site].clone().map(Rc::new);
        }
        local.clone()
    }
}
