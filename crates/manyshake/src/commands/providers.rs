//! `manyshake providers`.

use anyhow::Result;
use clap::Args;
use manyshake_batch::{Algorithm, DeviceInfo, ProviderId, gpu, pkcs11};
use manyshake_tls::cipher::{Cipher, Ciphers};
use serde::Serialize;
use std::io::Write;
use std::path::{Path, PathBuf};

#[derive(Args)]
pub struct ProvidersFlags {
    /// List the tokens of this PKCS#11 module too; repeatable
    #[arg(long, value_name = "FILE")]
    module: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    provider: Entry,
    description: &'static str,
    devices: Vec<Entry>,
}

/// A provider or a device.
#[derive(Serialize)]
struct Entry {
    name: String,
    usable: bool,
    /// Why it cannot sign here.
    reason: Option<String>,
    algorithms: Vec<&'static str>,
}

pub fn providers(flags: &ProvidersFlags) -> Result<()> {
    let rows = ProviderId::ALL.map(|id| row(id, &flags.module));
    let out = &mut std::io::stdout().lock();
    if flags.json {
        return Ok(writeln!(out, "{}", serde_json::to_string_pretty(&rows)?)?);
    }
    for row in rows {
        let (name, state) = (&row.provider.name, row.provider.state());
        let mut lines = vec![row.description.into(), row.provider.algorithms.join(" ")];
        for device in &row.devices {
            let state = match device.usable && device.algorithms != row.provider.algorithms {
                true => format!("usable for {}", device.algorithms.join(" ")),
                false => device.state(),
            };
            lines.push(format!("device {}: {state}", device.name));
        }
        if row.devices.is_empty() && name == ProviderId::Pkcs11.name() {
            lines.push("--module FILE lists the tokens of a module".into());
        }
        writeln!(out, "{name:8}{state}")?;
        for line in lines {
            writeln!(out, "{:8}{line}", "")?;
        }
    }
    Ok(())
}

fn row(id: ProviderId, modules: &[PathBuf]) -> Row {
    let widest = Ciphers::available()[0];
    let has_cipher = |&cipher: &Cipher| {
        id == ProviderId::Scalar || (id == ProviderId::Simd && widest.is_ours(cipher))
    };
    let on_its_own = |name| {
        let mut entry = Entry::new(name, id.why_unusable().map(Into::into), id.algorithms());
        let ciphers = Cipher::ALL.into_iter().filter(has_cipher);
        entry.algorithms.extend(ciphers.map(Cipher::name));
        entry
    };
    Row {
        provider: on_its_own(id.name().into()),
        description: id.description(),
        devices: match id {
            ProviderId::Scalar | ProviderId::Simd => vec![on_its_own(cpu_name())],
            ProviderId::Gpu => gpu::devices().into_iter().map(Entry::from).collect(),
            ProviderId::Pkcs11 => modules.iter().flat_map(|path| tokens(path)).collect(),
        },
    }
}

/// A module that offers no token gets an entry that says why.
fn tokens(module: &Path) -> Vec<Entry> {
    let why = match pkcs11::devices(module) {
        Ok(devices) if devices.is_empty() => "it offers no token to this user".into(),
        Ok(devices) => return devices.into_iter().map(Entry::from).collect(),
        Err(error) => crate::redact::message(error.to_string()),
    };
    let name = crate::redact::message(module.display().to_string());
    vec![Entry::new(name, Some(why), &[])]
}

fn cpu_name() -> String {
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = info.lines().find(|line| line.starts_with("model name"));
    let model = model.and_then(|line| line.split_once(':'));
    model.map_or("CPU", |(_, name)| name.trim()).into()
}

impl Entry {
    fn new(name: String, reason: Option<String>, algorithms: &[Algorithm]) -> Self {
        Self {
            name,
            usable: reason.is_none(),
            reason,
            algorithms: algorithms.iter().map(|a| a.name()).collect(),
        }
    }

    fn state(&self) -> String {
        let reason = self.reason.as_ref();
        reason.map_or("usable".into(), |reason| format!("unusable: {reason}"))
    }
}

impl From<DeviceInfo> for Entry {
    fn from(device: DeviceInfo) -> Self {
        Self::new(device.name, device.why_unusable, &device.algorithms)
    }
}
