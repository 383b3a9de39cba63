//! `manyshake serve`: loads, binds, drops privileges, and hands over to the supervisor.

use crate::acme;
use crate::cli::ServeFlags;
use crate::listeners::Listeners;
use crate::server::Loaded;
use crate::supervisor::handover::Starter;
use crate::supervisor::{Requests, Supervisor};
use crate::worker;
use anyhow::{Context, Result};
use manyshake_os::process;
use manyshake_os::reader::Reader;
use std::io::Write;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

pub fn serve(mut flags: ServeFlags) -> Result<()> {
    let limit = process::raise_descriptor_limit().context("cannot read the descriptor limit")?;
    process::reserve_descriptors(limit);
    crate::log::limit_panics();
    let (mut starter, inherited) = Starter::find()?;
    let runtime = worker::runtime()?;
    let requests = runtime.block_on(async { Requests::catch() })?;
    let mut config = super::configure(flags.clone())?;
    starter.assign(&inherited, &mut flags, &mut config)?;
    let loaded = super::load(&config)?;
    let listeners = Listeners::inherited(inherited, &starter.activated)
        .rearranged(&config, !loaded.server.http3.is_empty())?;
    let log = loaded.server.log.as_ref();
    let owner = loaded.account.as_ref().filter(|_| process::is_root());
    let opened = log.map(|log| log.open(owner.map(|account| account.ids().0)));
    drop_privileges(&flags, &loaded)?;
    if let (Some(log), Some(Err(error))) = (log, opened) {
        // The user may follow a link that root must not.
        log.open(None).or(Err(error))?;
    }
    acme::confirm_store(&loaded)?;

    let lines = listeners.describe().join("\n");
    let greeting = format!("{lines}\n{}", invitation(&loaded, listeners.first()));
    // Serving does not depend on anyone reading this.
    let greet = || drop(std::io::stdout().write_all(greeting.as_bytes()));
    let supervisor = Supervisor {
        flags,
        starter,
        config: Arc::new(config),
        loaded: Arc::new(loaded),
        listeners,
    };
    let result = runtime.block_on(supervisor.run(requests, greet));
    crate::access::finish();
    // Dropping it would wait for a reload that is under way.
    runtime.shutdown_background();
    result
}

fn drop_privileges(flags: &ServeFlags, loaded: &Loaded) -> Result<()> {
    let Some(account) = &loaded.account else {
        if process::is_root() {
            tracing::warn!("running as root; set `user`, or give --user");
        }
        return Ok(());
    };
    let user = account.name();
    let failure = || format!("cannot become the user {user}; start as root, or remove `user`");
    acme::hand_store_to(account, loaded)?;
    let needs_reader = process::is_root() && account.ids().0 != 0 && Reader::installed().is_none();
    if needs_reader && let Err(error) = super::reader::start(flags, account) {
        tracing::warn!("cannot start the reader of root's files from /proc/self/exe: {error}");
    }
    account.switch_to().with_context(failure)?;
    if let Some((file, why)) = loaded.files.first_unreadable() {
        let file = file.display();
        tracing::warn!("the user {user} cannot read {file}, so it cannot be renewed: {why}");
    }
    crate::keys::confirm_tokens(&loaded.summaries, user)
}

/// How to try the first site at `address`.
fn invitation(loaded: &Loaded, address: SocketAddr) -> String {
    let (site, (routes, destination)) =
        (&loaded.summaries[0], loaded.server.services[0].describe());
    let name = site.names.first().map_or("localhost".into(), |name| {
        name.to_string().replace('*', "www")
    });
    let url = format!("https://{name}:{}/", address.port());
    let host = match address.ip() {
        ip if ip.is_unspecified() => "localhost".into(),
        IpAddr::V4(ip) => ip.to_string(),
        IpAddr::V6(ip) => format!("[{ip}]"),
    };
    let is_direct = name == "localhost" && (host == "localhost" || host == "127.0.0.1");
    let detour = if is_direct {
        String::new()
    } else {
        format!(" --connect-to '::{host}:'")
    };
    let source = if routes.is_empty() {
        &destination
    } else {
        "its routes"
    };
    let (insecure, note) = match site.is_made_up {
        true => (" --insecure", ", with a made-up certificate"),
        false => ("", ""),
    };
    format!("serving {url} from {source}{note}\ntry: curl{insecure}{detour} {url}\n")
}
