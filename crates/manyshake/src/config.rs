//! What to serve: the configuration file, with the flags laid over it.

mod key;
mod providers;
mod source;
pub mod values;

pub use key::KeySource;
pub use source::{Source, unknown_name};

use crate::cli::ServeFlags;
use anyhow::Result;
use clap::error::ErrorKind;
use serde::Deserialize;
use std::path::{Path, PathBuf};
use std::time::Duration;
use toml::Spanned;
use values::{
    Address, AesGcm, List, LogLevel, Name, Network, Protocol, ProviderChoice, ProxyVersion, Target,
    Time, Workers,
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub listen: List<Address>,
    pub workers: Workers,
    pub user: Option<Spanned<String>>,
    pub admin: Option<Address>,
    pub provider: ProviderChoice,
    pub providers: providers::Providers,
    pub aes_gcm: AesGcm,
    pub tickets: Option<bool>,
    pub accept_proxy_from: List<Network>,
    pub timeouts: Timeouts,
    pub log: Log,
    /// Never empty once loaded.
    #[serde(rename = "site")]
    pub sites: Vec<Spanned<Site>>,
    #[serde(skip)]
    pub source: Source,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Timeouts {
    pub handshake: Time,
    pub connect: Time,
    pub idle: Time,
    pub keepalive: Time,
}

impl Default for Timeouts {
    fn default() -> Self {
        let seconds = |seconds| Time(Duration::from_secs(seconds));
        Self {
            handshake: seconds(10),
            connect: seconds(5),
            idle: seconds(600),
            keepalive: seconds(60),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    pub level: LogLevel,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Site {
    pub names: List<Name>,
    pub cert: List<PathBuf>,
    pub key: List<KeySource>,
    pub key_password_file: Option<PathBuf>,
    pub to: List<Target>,
    pub alpn: List<Protocol>,
    pub send_proxy: Option<ProxyVersion>,
}

impl Config {
    pub fn load(flags: ServeFlags) -> Result<Self> {
        let mut config = match &flags.config {
            Some(path) => Self::read(path)?,
            None => Self::default(),
        };
        if !flags.listen.is_empty() {
            config.listen = List(flags.listen);
        }
        if config.listen.0.is_empty() {
            config.listen.0.push(Address(([127, 0, 0, 1], 8443).into()));
        }
        config.workers = flags.workers.unwrap_or(config.workers);
        config.admin = flags.admin.or(config.admin);
        config.provider = flags.provider.unwrap_or(config.provider);
        config.aes_gcm = flags.aes_gcm.unwrap_or(config.aes_gcm);
        if flags.no_tickets {
            config.tickets = Some(false);
        }

        if config.sites.is_empty() {
            let site = Site {
                cert: List(flags.cert),
                key: List(flags.key),
                key_password_file: flags.key_password_file,
                to: List(flags.to),
                ..Site::default()
            };
            config.sites.push(Spanned::new(0..0, site));
        } else if !flags.cert.is_empty() || !flags.to.is_empty() {
            let message = "--to and --cert describe a site, but the configuration file has its own; \
                           set `to` and `cert` in its [[site]]\n";
            return Err(clap::Error::raw(ErrorKind::ArgumentConflict, message).into());
        }
        Ok(config)
    }

    fn read(path: &Path) -> Result<Self> {
        let source = Source::read(path)?;
        let mut config: Self = source.parse()?;
        let folder = path.parent().unwrap_or(Path::new(""));
        for site in &mut config.sites {
            let Site {
                cert,
                key,
                key_password_file,
                to,
                ..
            } = site.get_mut();
            let sockets = to.0.iter_mut().filter_map(Target::path_mut);
            for path in cert
                .0
                .iter_mut()
                .chain(key.0.iter_mut().map(KeySource::path_mut))
                .chain(key_password_file)
                .chain(sockets)
            {
                *path = folder.join(&*path);
            }
        }
        Ok(Self { source, ..config })
    }
}
