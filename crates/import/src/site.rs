//! Which sites answer on which addresses.

mod hosts;
mod listen;
mod names;
mod tls;
mod trust;

pub use listen::{Listener, listeners};
pub use names::names;
pub use tls::tls_settings;
pub use trust::Trust;

use crate::document::{Section, Settings, Value};
use crate::notes::{Notes, Origin, Problem};
use crate::scope::Context;
use crate::syntax::Directive;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

/// A site that lacks only its `listen` and `names`.
pub struct Draft {
    pub section: Section,
    pub listeners: Vec<Listener>,
    pub names: Vec<String>,
    pub origin: Origin,
    /// See [`hosts::missed_hosts`].
    missed_hosts: Vec<Option<String>>,
}

impl Draft {
    /// A site that cannot be translated keeps its addresses and names, and refuses everybody.
    pub fn new(
        context: &Context<'_>,
        server: &Directive,
        section: Result<Section, Problem>,
        has_tls: bool,
        listeners: Vec<Listener>,
        names: Vec<String>,
    ) -> Self {
        let refused = |why| server.problem(format!("manyshake refuses its translation: {why}"));
        let checked = section.and_then(|it| it.check().map(|()| it).map_err(refused));
        let mut section = checked.unwrap_or_else(|problem| closed(problem, has_tls, context.notes));
        let is_stream = (context.main.all("stream"))
            .any(|it| it.all("server").any(|it| std::ptr::eq(it, server)));
        let missed_hosts = match is_stream {
            true => Vec::new(),
            false => hosts::missed_hosts(server, &context.patterns),
        };
        section
            .comments
            .insert(0, format!("server ({})", server.origin));
        Self {
            section,
            listeners,
            names,
            origin: server.origin.clone(),
            missed_hosts,
        }
    }
}

fn closed(problem: Problem, has_tls: bool, notes: &Notes) -> Section {
    let comments = vec![format!("CLOSED: {problem}")];
    notes.error(problem);
    Section {
        comments,
        settings: Settings::one("tls", has_tls).and("deny", "all"),
        routes: Vec::new(),
    }
}

/// The routes by which the default server, at `position`, refuses the hosts of others on `addresses`.
fn refusals(drafts: &[Draft], position: usize, addresses: &[SocketAddr]) -> Vec<Section> {
    let (own, mut seen) = (&drafts[position], HashSet::new());
    let mut routes = Vec::new();
    for (at, draft) in drafts.iter().enumerate() {
        let is_beside = draft
            .listeners
            .iter()
            .any(|it| addresses.contains(&it.address));
        for host in draft.missed_hosts.iter().filter(|_| is_beside) {
            // Of servers with one name, nginx uses the first.
            if seen.insert(host) && at != position {
                routes.push(hosts::refusal(host.as_deref(), &own.names, &draft.origin));
            }
        }
    }
    routes
}

/// A site for each set of addresses on which a server has the same names. Defaults come first.
pub fn arrange(mut drafts: Vec<Draft>, notes: &Notes) -> Vec<Section> {
    drop_covered(&mut drafts, notes);
    let mut defaults = HashMap::new();
    let all = || {
        drafts
            .iter()
            .enumerate()
            .flat_map(|(at, it)| it.listeners.iter().map(move |listener| (at, listener)))
    };
    for (position, listener) in all().filter(|(_, it)| it.is_default).chain(all()) {
        defaults.entry(listener.address).or_insert(position);
    }
    let (mut taken, mut sites) = (HashSet::new(), Vec::new());
    for (position, draft) in drafts.iter().enumerate() {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for Listener { address, .. } in &draft.listeners {
            // Of servers with one name, nginx uses the first.
            let names = draft
                .names
                .iter()
                .filter(|name| taken.insert((*address, *name)));
            let key = (
                defaults[address] != position,
                names.map(String::as_str).collect::<Vec<_>>(),
            );
            groups.entry(key).or_default().push(*address);
        }
        for ((is_named_only, names), addresses) in groups {
            let mut section = draft.section.clone();
            if !is_named_only && section.settings.get("deny") != Some(&"all".into()) {
                section
                    .routes
                    .extend(refusals(&drafts, position, &addresses));
            }
            let addresses: Vec<_> = addresses.iter().map(SocketAddr::to_string).collect();
            if is_named_only && names.is_empty() {
                let text = format!(
                    "on {}, this server has no name of its own and is not the default",
                    addresses.join(" and ")
                );
                notes.missing(draft.origin.problem(text));
                continue;
            } else if !names.is_empty() {
                section.settings.set("names", Value::several(names));
            }
            section.settings.set("listen", Value::several(addresses));
            sites.push((is_named_only, section));
        }
    }
    sites.sort_by_key(|(is_named_only, _)| *is_named_only);
    let mut closed: Vec<_> = all()
        .map(|(_, it)| it)
        .filter(|it| needs_closed_twin(it, &defaults))
        .collect();
    closed.sort_by_key(|it| it.address);
    closed.dedup_by_key(|it| it.address);
    sites
        .into_iter()
        .map(|(_, section)| section)
        .chain(closed.into_iter().map(closed_twin))
        .collect()
}

/// nginx keeps the clients of one address from the servers on `*`, and we bind a port only once.
fn drop_covered(drafts: &mut [Draft], notes: &Notes) {
    let addresses = drafts
        .iter()
        .flat_map(|it| &it.listeners)
        .map(|it| it.address);
    let wide: HashSet<_> = addresses
        .filter(|it| it.ip().is_unspecified())
        .map(|it| (it.is_ipv4(), it.port()))
        .collect();
    // Whoever reaches an address on loopback can reach the port by another too.
    let narrow = drafts
        .iter()
        .flat_map(|it| &it.listeners)
        .filter(|it| !it.address.ip().is_unspecified() && !it.address.ip().is_loopback());
    let narrow: Vec<_> = narrow.cloned().collect();
    for draft in drafts {
        let has = |address| draft.listeners.iter().any(|it| it.address == address);
        if let Some(other) = narrow
            .iter()
            .find(|it| has(on_all_addresses(it.address)) && !has(it.address))
        {
            let text = format!(
                "this server would answer on {} too, which nginx kept for another ({})",
                other.address, other.origin
            );
            let has_tls = draft.section.settings.get("tls") != Some(&false.into());
            draft.section = closed(draft.origin.problem(text), has_tls, notes);
        }
        let is_own = |address, all: &[Listener]| {
            all.iter().any(|it| it.address == on_all_addresses(address))
        };
        let all = draft.listeners.clone();
        draft.listeners.retain(
            |Listener {
                 address, origin, ..
             }| {
                let is_covered = !address.ip().is_unspecified()
                    && wide.contains(&(address.is_ipv4(), address.port()));
                if is_covered && !is_own(*address, &all) {
                    notes.error(origin.problem(format!(
                        "{address} cannot be served apart from the same port on all addresses"
                    )));
                }
                !is_covered
            },
        );
    }
}

fn on_all_addresses(address: SocketAddr) -> SocketAddr {
    match address {
        SocketAddr::V4(it) => (Ipv4Addr::UNSPECIFIED, it.port()).into(),
        SocketAddr::V6(it) => (Ipv6Addr::UNSPECIFIED, it.port()).into(),
    }
}

/// Our `[::]` takes IPv4 too, unless IPv4 has an address of its own on that port.
fn needs_closed_twin(listener: &Listener, all: &HashMap<SocketAddr, usize>) -> bool {
    let port = listener.address.port();
    listener.is_only_ipv6 && !all.keys().any(|it| it.is_ipv4() && it.port() == port)
}

fn closed_twin(listener: &Listener) -> Section {
    let address = SocketAddr::from((Ipv4Addr::UNSPECIFIED, listener.address.port()));
    Section {
        comments: vec![format!(
            "nginx took only IPv6 on this port ({}). Remove this site to serve IPv4 too.",
            listener.origin
        )],
        settings: Settings::one("listen", address.to_string())
            .and("tls", false)
            .and("deny", "all"),
        routes: Vec::new(),
    }
}
