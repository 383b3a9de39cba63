//! `manyshake check`.

use crate::cli::ServeFlags;
use anyhow::Result;
use std::io::Write;

pub fn check(flags: ServeFlags) -> Result<()> {
    let config = super::configure(flags)?;
    let loaded = super::load(&config)?;
    let out = &mut std::io::stdout().lock();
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
    writeln!(out, "aes-gcm  {}", loaded.ciphers.name())?;
    for key in loaded.ech_keys.describe() {
        writeln!(out, "ech      {key}")?;
    }

    let sites = loaded
        .summaries
        .iter()
        .zip(&loaded.server.services)
        .zip(&config.sites);
    for (number, ((summary, service), site)) in sites.enumerate() {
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
        let alpn: Vec<_> = site
            .get_ref()
            .alpn
            .0
            .iter()
            .map(|protocol| protocol.0.as_str())
            .collect();
        if !alpn.is_empty() {
            writeln!(out, "  alpn   {}", alpn.join(", "))?;
        }
        for line in loaded.describe_tls(number) {
            writeln!(out, "  {line}")?;
        }
        let (routes, rest) = service.describe();
        for route in routes {
            writeln!(out, "  route  {route}")?;
        }
        writeln!(out, "  to     {rest}")?;
    }
    Ok(())
}
