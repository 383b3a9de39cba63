//! `manyshake serve`: loads, binds, drops privileges, and hands over to the supervisor.

use crate::listeners::Listeners;
use crate::load::{self, Loaded};
use crate::supervisor::handover::{FailureReport, Launcher};
use crate::supervisor::{Signals, Supervisor};
use crate::{event_loop, log};
use anyhow::{Context, Result};
use manyshake_config::listeners::ListenerKind;
use manyshake_config::{Config, ServeFlags};
use manyshake_os::process;
use manyshake_os::reader::Reader;
use std::io::Write;
use std::net::IpAddr;
use std::sync::Arc;

pub fn serve(flags: ServeFlags) -> Result<()> {
    let report = FailureReport::default();
    run(flags, &report).inspect_err(|error| report.send(error))
}

fn run(mut flags: ServeFlags, report: &FailureReport) -> Result<()> {
    let limit = process::raise_descriptor_limit().context("cannot read the descriptor limit")?;
    process::reserve_descriptors(limit);
    log::limit_panics();
    let (mut launcher, inherited) = Launcher::find()?;
    report.open();
    let runtime = event_loop::runtime()?;
    let signals = runtime.block_on(async { Signals::catch() })?;
    let mut config = super::configure(flags.clone())?;
    launcher.assign(&inherited, &mut flags, &mut config)?;
    let loaded = super::load(&config)?;
    let listeners =
        Listeners::inherited(inherited, &launcher.activated).updated(&config, &loaded.server)?;
    let access = loaded.server.log.as_ref();
    let owner = loaded.account.as_ref().filter(|_| process::is_root());
    let opened =
        access.map(|access| log::open_access_log(access, owner.map(|account| account.ids().0)));
    drop_privileges(&flags, &loaded)?;
    if let (Some(access), Some(Err(error))) = (access, opened) {
        // The user may follow a link that root must not.
        log::open_access_log(access, None).or(Err(error))?;
    }
    load::confirm_store(&loaded)?;

    let lines = listeners.describe().join("\n");
    let greeting = format!("{lines}\n{}", usage_hint(&config, &loaded, &listeners));
    // Serving does not depend on anyone reading this.
    let greet = || {
        report.close();
        drop(std::io::stdout().write_all(greeting.as_bytes()));
    };
    let supervisor = Supervisor {
        flags,
        launcher,
        config: Arc::new(config),
        loaded: Arc::new(loaded),
        listeners,
    };
    let result = runtime.block_on(supervisor.run(signals, greet));
    log::finish_access_log();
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
    load::hand_store_to(account, loaded)?;
    let needs_reader = process::is_root() && account.ids().0 != 0 && Reader::installed().is_none();
    if needs_reader && let Err(error) = super::reader::start(flags, account) {
        tracing::warn!("cannot start the reader of root's files from /proc/self/exe: {error}");
    }
    account.switch_to().with_context(failure)?;
    if let Some((file, why)) = loaded.files.first_unreadable() {
        let file = file.display();
        tracing::warn!("the user {user} cannot read {file}, so it cannot be renewed: {why}");
    }
    manyshake_credentials::confirm_tokens(&loaded.summaries, user)
}

/// How to try the first site.
fn usage_hint(config: &Config, loaded: &Loaded, listeners: &Listeners) -> String {
    let (site, (routes, destination)) =
        (&loaded.summaries[0], loaded.server.services[0].describe());
    let has_it = |&(id, _): &_| loaded.server.listeners.get(id).sites.first() == Some(&0);
    let Some((_, address)) = listeners.addresses().find(has_it) else {
        return String::new();
    };
    let name = site.names.first().map_or("localhost".into(), |name| {
        name.to_string().replace('*', "www")
    });
    let host = match address.ip() {
        ip if ip.is_unspecified() => "localhost".into(),
        IpAddr::V4(ip) => ip.to_string(),
        IpAddr::V6(ip) => format!("[{ip}]"),
    };
    let (port, ip) = (address.port(), host.trim_matches(['[', ']']));
    let relay = |command| format!("serving {address} from {destination}\ntry: {command}\n");
    let url = match config.sites[0].get_ref().listener_kind() {
        ListenerKind::Tls => format!("https://{name}:{port}/"),
        ListenerKind::PlainHttp => format!("http://{name}:{port}/"),
        ListenerKind::PlainTcp => return relay(format!("nc {ip} {port}")),
        ListenerKind::Postgres => {
            return relay(format!("psql 'host={ip} port={port} sslmode=require'"));
        }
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
