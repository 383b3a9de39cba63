//! `manyshake providers`.

use anyhow::Result;
use manyshake_signer::ProviderId;
use manyshake_tls::cipher::{Cipher, Ciphers};
use serde::Serialize;
use std::io::Write;

#[derive(Serialize)]
struct Row {
    name: &'static str,
    description: &'static str,
    usable: bool,
    /// Why it cannot sign here.
    reason: Option<&'static str>,
    algorithms: Vec<&'static str>,
}

pub fn providers(json: bool) -> Result<()> {
    let widest = Ciphers::available()[0];
    let rows = ProviderId::ALL.map(|id| {
        let ciphers = Cipher::ALL
            .into_iter()
            .filter(|&cipher| id == ProviderId::Scalar || widest.is_ours(cipher));
        let signatures = id.algorithms().iter().map(|algorithm| algorithm.name());
        let reason = id.why_unusable();
        Row {
            name: id.name(),
            description: id.description(),
            usable: reason.is_none(),
            reason,
            algorithms: signatures.chain(ciphers.map(Cipher::name)).collect(),
        }
    });
    let out = &mut std::io::stdout().lock();
    if json {
        return Ok(writeln!(out, "{}", serde_json::to_string_pretty(&rows)?)?);
    }
    for Row {
        name,
        description,
        reason,
        algorithms,
        ..
    } in rows
    {
        let state = reason.map_or("usable".into(), |reason| format!("unusable: {reason}"));
        writeln!(
            out,
            "{name:8}{state}\n{:8}{description}\n{:8}{}",
            "",
            "",
            algorithms.join(" ")
        )?;
    }
    Ok(())
}
