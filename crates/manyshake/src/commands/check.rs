//! `manyshake check`.

use crate::load::Loaded;
use anyhow::Result;
use manyshake_batch::Algorithm;
use manyshake_config::{Config, ServeFlags};
use std::io::Write;

pub fn check(flags: ServeFlags) -> Result<()> {
    let config = super::configure(flags)?;
    let loaded = super::load(&config)?;
    let out = &mut std::io::stdout().lock();
    print_server(out, &config, &loaded)?;
    (0..config.sites.len()).try_for_each(|number| print_site(out, &config, &loaded, number))
}

fn print_server(out: &mut impl Write, config: &Config, loaded: &Loaded) -> Result<()> {
    for address in &config.listen.0 {
        writeln!(out, "listen   {}", address.0)?;
    }
    for address in &config.listen_http.0 {
        writeln!(out, "redirect {}", address.0)?;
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
    writeln!(out, "workers  {}", config.workers.0)?;
    let capacity = loaded.server.capacity;
    writeln!(
        out,
        "limits   {} connections; for each worker, {} requests, {} handshakes and {} signatures",
        capacity.connections, capacity.requests, capacity.handshakes, capacity.signatures
    )?;
    writeln!(out, "memory   {} MiB", capacity.memory >> 20)?;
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

fn print_site(out: &mut impl Write, config: &Config, loaded: &Loaded, number: usize) -> Result<()> {
    let summary = &loaded.summaries[number];
    let mut names: Vec<_> = summary.names.iter().map(ToString::to_string).collect();
    names.extend((number == 0).then(|| "(default)".into()));
    writeln!(out, "\nsite     {}", names.join(" "))?;
    for identity in &summary.identities[..] {
        let (key, certificate) = (&identity.certificate.key, &identity.description);
        let (algorithm, provider) = (key.algorithm().name(), loaded.server.plan.describe(key));
        writeln!(
            out,
            "  cert   {algorithm}, {certificate}; signed by {provider}"
        )?;
    }
    let alpn = config.sites[number].get_ref().alpn.0.iter();
    let alpn: Vec<_> = alpn.map(|protocol| protocol.0.as_str()).collect();
    if !alpn.is_empty() {
        writeln!(out, "  alpn   {}", alpn.join(", "))?;
    }
    for line in loaded.describe_tls(number) {
        writeln!(out, "  {line}")?;
    }
    let (routes, rest) = loaded.server.services[number].describe();
    for route in routes {
        writeln!(out, "  route  {route}")?;
    }
    Ok(writeln!(out, "  to     {rest}")?)
}
