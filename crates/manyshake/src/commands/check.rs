//! `manyshake check`.

mod details;

use crate::load::Loaded;
use anyhow::Result;
use manyshake_batch::Algorithm;
use manyshake_config::listeners::ListenerKind;
use manyshake_config::tls::TlsMode;
use manyshake_config::{Config, ServeFlags};
use std::io::Write;
use std::net::SocketAddr;

pub fn check(flags: ServeFlags) -> Result<()> {
    let config = super::configure(flags)?;
    let loaded = super::load(&config)?;
    let out = &mut std::io::stdout().lock();
    print_server(out, &config, &loaded)?;
    let mut listeners = vec![Vec::new(); config.sites.len()];
    for listener in &config.listeners {
        let default = config.default_site(listener);
        for &site in &listener.sites {
            listeners[site].push((listener.address, default == Some(site)));
        }
    }
    let mut sites = listeners.iter().enumerate();
    sites.try_for_each(|(number, own)| print_site(out, &config, &loaded, number, own))
}

fn print_server(out: &mut impl Write, config: &Config, loaded: &Loaded) -> Result<()> {
    for listener in &config.listeners {
        let (address, kind) = (listener.address, listener.kind);
        match kind {
            ListenerKind::Tls if listener.sites.is_empty() => {
                writeln!(out, "listen   {address} (only for ACME)")?
            }
            ListenerKind::Tls => writeln!(out, "listen   {address}")?,
            _ if listener.sites.is_empty() => {}
            _ => writeln!(out, "listen   {address} ({})", kind.name())?,
        }
        if listener.redirects {
            writeln!(out, "redirect {address}")?;
        }
    }
    if let Some(address) = config.admin {
        writeln!(out, "admin    {}", address.0)?;
    }
    if let Some(log) = &loaded.server.log {
        writeln!(out, "log      {}", log.destination)?;
    }
    if let Some(account) = &loaded.account {
        writeln!(out, "user     {}", account.name())?;
    }
    if let Some(acme) = &loaded.acme {
        writeln!(out, "acme     {acme}")?;
    }
    for (pattern, count) in &config.source.patterns {
        let (pattern, plural) = (
            config.source.conceal(pattern.clone()),
            if *count == 1 { "" } else { "s" },
        );
        writeln!(out, "include  {pattern} ({count} file{plural})")?;
    }
    writeln!(out, "workers  {}", config.workers.0)?;
    let capacity = loaded.server.capacity;
    writeln!(
        out,
        "limits   {} connections; for each worker, {} requests, {} handshakes and {} signatures",
        capacity.connections, capacity.requests, capacity.handshakes, capacity.signatures
    )?;
    writeln!(out, "memory   {} MiB", capacity.memory >> 20)?;
    writeln!(
        out,
        "timeouts {}",
        details::timeouts(&config.timeouts).join("\n         ")
    )?;
    writeln!(out, "aes-gcm  {}", loaded.ciphers.name())?;
    writeln!(out, "chacha20 {}", loaded.ciphers.chacha_name())?;
    for algorithm in Algorithm::ALL.into_iter().filter(|each| !each.signs()) {
        let provider = loaded.server.plan.describe_cpu(algorithm);
        writeln!(out, "{:8} {provider}", algorithm.name())?;
    }
    for key in loaded.ech_keys.describe() {
        writeln!(out, "ech      {key}")?;
    }
    Ok(())
}

/// `listeners` are the site's addresses, each with whether it is the default there.
fn print_site(
    out: &mut impl Write,
    config: &Config,
    loaded: &Loaded,
    number: usize,
    listeners: &[(SocketAddr, bool)],
) -> Result<()> {
    let summary = &loaded.summaries[number];
    let mut names: Vec<_> = summary.names.iter().map(ToString::to_string).collect();
    names.extend(
        listeners
            .iter()
            .any(|&(_, is_default)| is_default)
            .then(|| "(default)".into()),
    );
    writeln!(out, "\nsite     {}", names.join(" "))?;
    let site = config.sites[number].get_ref();
    if site.listen.is_some() {
        let differs = listeners.iter().any(|it| it.1 != listeners[0].1);
        let shown = listeners
            .iter()
            .map(|&(address, is_default)| match is_default && differs {
                true => format!("{address} (default)"),
                false => address.to_string(),
            });
        writeln!(out, "  listen {}", shown.collect::<Vec<_>>().join(", "))?;
    }
    match site.tls {
        TlsMode::On => {}
        TlsMode::Off => writeln!(out, "  tls    none")?,
        TlsMode::Passthrough => writeln!(out, "  tls    passed through undecrypted")?,
        TlsMode::Postgres => writeln!(out, "  tls    after PostgreSQL's SSLRequest, or direct")?,
    }
    for identity in &summary.identities[..] {
        let (key, certificate) = (&identity.certificate.key, &identity.description);
        let (algorithm, provider) = (key.algorithm().name(), loaded.server.plan.describe(key));
        writeln!(
            out,
            "  cert   {algorithm}, {certificate}; signed by {provider}"
        )?;
    }
    let alpn = site.alpn.0.iter();
    let alpn: Vec<_> = alpn.map(|protocol| protocol.0.as_str()).collect();
    if !alpn.is_empty() {
        writeln!(out, "  alpn   {}", alpn.join(", "))?;
    }
    for line in loaded.describe_tls(number) {
        writeln!(out, "  {line}")?;
    }
    let (routes, rest) = loaded.server.services[number].describe();
    let lines = routes
        .iter()
        .map(|route| ("route", route))
        .chain([("to", &rest)]);
    let details = details::of_each(&loaded.server.services[number], site.tls);
    for ((label, line), details) in lines.zip(details) {
        writeln!(out, "  {label:6} {line}")?;
        for detail in details {
            writeln!(out, "           {detail}")?;
        }
    }
    Ok(())
}
