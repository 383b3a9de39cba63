//! Gives each listener its view of the sites, and an ID that outlasts reloads.

use super::Loading;
use anyhow::{Result, anyhow};
use manyshake_config::listeners::{Listener, ListenerKind};
use manyshake_config::tls::TlsMode;
use manyshake_net::ListenerId;
use manyshake_tls::{Pattern, Sites};
use manyshake_web::ListenerSites;
use std::collections::HashMap;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

/// The names that one listener answers, each with the position of its site.
pub type NameTable = Rc<[(Pattern, usize)]>;

/// What a connection needs of its listener before it has a site.
#[derive(Clone)]
pub struct ListenerState {
    key: Key,
    is_top_level: bool,
    /// It is in `listen_http` and has no site. Its clients are redirected even once it is gone.
    only_redirects: bool,
    /// Their positions.
    pub sites: Vec<usize>,
    /// Whether one of them gets its bytes undecrypted.
    pub passes_tls: bool,
    /// If so, it has UDP sockets too.
    pub serves_http3: bool,
}

/// What makes a listener the same in two configurations. The number counts the earlier ones that
/// are alike, as those on port 0 can be.
type Key = (SocketAddr, ListenerKind, usize);

/// Every listener that this process has had, by its ID, since connections outlive theirs.
pub struct ListenerTable {
    states: Vec<ListenerState>,
    /// Those of the configuration's listeners, in their order.
    pub ids: Vec<ListenerId>,
}

impl ListenerTable {
    /// `names` has a member for each of the configuration's listeners, and `http3` for each site.
    pub(super) fn load(
        loading: &Loading<'_>,
        all: &Sites,
        names: &[NameTable],
        http3: &[bool],
    ) -> Result<(Self, Vec<ListenerSites>)> {
        let config = loading.config;
        let site = |position: &usize| config.sites[*position].get_ref();
        let earlier = loading
            .previous
            .map_or(&[][..], |old| &old.server.listeners.states);
        let mut states: Vec<_> = earlier.iter().map(ListenerState::retired).collect();
        let known: HashMap<_, _> = earlier.iter().map(|state| state.key).zip(0..).collect();
        let retired = ListenerSites::retired(all);
        let after = |state: &ListenerState| ListenerSites {
            redirects: state.only_redirects,
            ..retired.clone()
        };
        let mut views: Vec<_> = states.iter().map(after).collect();
        let (mut ids, mut alike, mut subsets) = (Vec::new(), HashMap::new(), HashMap::new());
        for (listener, names) in config.listeners.iter().zip(names) {
            let count = alike.entry((listener.address, listener.kind));
            let key = (
                listener.address,
                listener.kind,
                *count.and_modify(|it| *it += 1).or_default(),
            );
            let state = ListenerState {
                key,
                is_top_level: listener.is_top_level,
                only_redirects: listener.only_redirects(),
                sites: listener.sites.clone(),
                passes_tls: (listener.sites.iter()).any(|it| site(it).tls == TlsMode::Passthrough),
                serves_http3: listener.sites.iter().any(|&it| http3[it]),
            };
            let number = known.get(&key).copied().unwrap_or(states.len());
            if number == states.len() {
                states.push(state.clone());
                views.push(retired.clone());
            }
            let subset = subsets.entry((&listener.sites, listener.redirects));
            let subset =
                subset.or_insert_with(|| Arc::new(subset_for(listener, names, all, loading)));
            views[number] = ListenerSites {
                sites: subset.clone(),
                is_top_level: listener.is_top_level,
                redirects: listener.redirects,
            };
            states[number] = state;
            let id = number.try_into().map(ListenerId);
            ids.push(
                id.map_err(|_| anyhow!("one process can have only 65,536 addresses in its life"))?,
            );
        }
        // The clients of an address that has left the top-level `listen` keep the sites of that.
        // They must not gain a site that has named another of its addresses.
        let can_inherit = |state: &ListenerState| {
            state.is_top_level && state.sites.iter().all(|it| site(it).listen.is_none())
        };
        if let Some(heir) = (ids.iter()).find(|id| can_inherit(&states[id.index()])) {
            let heir = views[heir.index()].clone();
            for (view, state) in views.iter_mut().zip(&states) {
                if state.is_top_level && Arc::ptr_eq(&view.sites, &retired.sites) {
                    *view = heir.clone();
                }
            }
        }
        Ok((Self { states, ids }, views))
    }

    pub fn get(&self, id: ListenerId) -> &ListenerState {
        &self.states[id.index()]
    }
}

impl ListenerState {
    fn retired(&self) -> Self {
        Self {
            key: self.key,
            is_top_level: self.is_top_level,
            only_redirects: self.only_redirects,
            sites: Vec::new(),
            passes_tls: false,
            serves_http3: false,
        }
    }
}

fn subset_for(listener: &Listener, names: &NameTable, all: &Sites, loading: &Loading<'_>) -> Sites {
    let config = loading.config;
    let default = config.default_site(listener);
    let takes_all = listener.kind == ListenerKind::PlainTcp
        || default.is_some_and(|site| config.sites[site].get_ref().is_catch_all());
    let names = names.iter().map(|(name, site)| (name, *site));
    all.subset(names, default, config.refuse_unknown_names && !takes_all)
}
