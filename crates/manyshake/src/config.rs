//! What to serve: the configuration file, with the flags laid over it.

pub mod acme;
mod environment;
mod key;
pub mod limits;
mod log;
mod providers;
pub mod rules;
pub mod site;
mod source;
pub mod target;
pub mod tls;
pub mod values;

pub use key::KeySource;
pub use site::Site;
pub use source::{Source, unknown_name};

use crate::cli::ServeFlags;
use anyhow::Result;
use clap::error::ErrorKind;
use serde::Deserialize;
use std::collections::HashSet;
use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::time::Duration;
use toml::Spanned;
use values::{Address, AesGcm, Delay, HeadLimit, List, Network, ProviderChoice, Time, Workers};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub listen: List<Address>,
    pub listen_http: List<Address>,
    pub listen_nonlocal: bool,
    pub workers: Workers,
    pub user: Option<Spanned<String>>,
    pub admin: Option<Address>,
    pub provider: ProviderChoice,
    pub providers: providers::Providers,
    pub aes_gcm: AesGcm,
    pub tickets: Option<bool>,
    pub ticket_key: Option<PathBuf>,
    pub refuse_unknown_names: bool,
    pub ech_key: List<PathBuf>,
    pub http3: Option<bool>,
    pub http3_port: Option<NonZeroU16>,
    pub early_data: bool,
    pub accept_proxy_from: List<Network>,
    pub trusted_proxies: List<Network>,
    pub max_header_bytes: HeadLimit,
    pub resolve_interval: Option<Time>,
    pub acme: Option<Spanned<acme::Acme>>,
    pub timeouts: Timeouts,
    pub limits: limits::Limits,
    pub log: log::Log,
    /// Never empty once loaded.
    #[serde(rename = "site")]
    pub sites: Vec<Spanned<Site>>,
    /// Neither the file nor a flag has set `listen`.
    #[serde(skip)]
    pub has_default_listen: bool,
    #[serde(skip)]
    pub source: Source,
    /// Where the relative paths of sites and routes start.
    #[serde(skip)]
    pub folder: PathBuf,
    /// The real paths of the folders that are served.
    #[serde(skip)]
    roots: HashSet<PathBuf>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Timeouts {
    pub handshake: Time,
    pub connect: Time,
    pub request_head: Time,
    pub request_body: Time,
    pub first_byte: Time,
    pub idle: Time,
    pub backend_idle: Time,
    pub keepalive: Time,
    pub drain_delay: Delay,
    pub shutdown: Time,
}

impl Default for Timeouts {
    fn default() -> Self {
        let seconds = |seconds| Time(Duration::from_secs(seconds));
        Self {
            handshake: seconds(10),
            connect: seconds(5),
            request_head: seconds(10),
            request_body: seconds(60),
            first_byte: seconds(60),
            idle: seconds(600),
            backend_idle: seconds(30),
            keepalive: seconds(60),
            drain_delay: Delay(Duration::ZERO),
            shutdown: seconds(30),
        }
    }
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
        config.has_default_listen = config.listen.0.is_empty();
        if config.has_default_listen {
            config.listen.0.push(Address(([127, 0, 0, 1], 8443).into()));
        }
        if !flags.listen_http.is_empty() {
            config.listen_http = List(flags.listen_http);
        }
        if !flags.ech_key.is_empty() {
            config.ech_key = List(flags.ech_key);
        }
        config.workers = flags.workers.unwrap_or(config.workers);
        config.admin = flags.admin.or(config.admin);
        config.provider = flags.provider.unwrap_or(config.provider);
        config.aes_gcm = flags.aes_gcm.unwrap_or(config.aes_gcm);
        let ticket_key = config.ticket_key.map(|path| config.folder.join(path));
        config.ticket_key = flags.ticket_key.or(ticket_key);
        config.log.locate(&config.folder, flags.access_log);
        if flags.no_tickets {
            config.tickets = Some(false);
        }

        if config.sites.is_empty() {
            let site = Site {
                cert: List(flags.cert),
                key: List(flags.key),
                key_password_file: flags.key_password_file,
                to: List(flags.to.into_iter().map(Into::into).collect()),
                root: flags.root,
                ..Site::default()
            };
            config.sites.push(Spanned::new(0..0, site));
            config.folder = PathBuf::new();
        } else if !flags.cert.is_empty() || !flags.to.is_empty() || flags.root.is_some() {
            let message = "--to, --root and --cert describe a site, but the configuration file has \
                           its own; set `to`, `root` and `cert` in its [[site]]\n";
            return Err(clap::Error::raw(ErrorKind::ArgumentConflict, message).into());
        }
        for site in config.sites.iter().map(Spanned::get_ref) {
            let roots = site
                .routes
                .iter()
                .flat_map(|route| &route.get_ref().root)
                .chain(&site.root);
            config
                .roots
                .extend(roots.flat_map(|root| config.folder.join(root).canonicalize()));
        }
        Ok(config)
    }

    /// Puts back the settings that a running process cannot change, and names those that differed.
    pub fn keep_fixed_settings(&mut self, old: &Self) -> Vec<&'static str> {
        fn keep<T: Clone + PartialEq>(new: &mut T, old: &T) -> bool {
            std::mem::replace(new, old.clone()) != *old
        }
        let has_changed = [
            ("workers", keep(&mut self.workers.0, &old.workers.0)),
            ("user", keep(&mut self.user, &old.user)),
            ("provider", keep(&mut self.provider.0, &old.provider.0)),
            ("providers", keep(&mut self.providers.0, &old.providers.0)),
            ("aes_gcm", keep(&mut self.aes_gcm.0, &old.aes_gcm.0)),
        ];
        let changed = has_changed.into_iter().filter(|(_, differs)| *differs);
        changed.map(|(name, _)| name).collect()
    }

    /// Whether `file` lies in a folder that is served, under no hidden name.
    pub fn serves(&self, file: &Path) -> bool {
        let is_hidden = |path: &Path| {
            path.file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
        };
        let is_in_a_root = |file: PathBuf| {
            let visible = file.ancestors().take_while(|path| !is_hidden(path));
            visible
                .filter_map(Path::parent)
                .any(|folder| self.roots.contains(folder))
        };
        !self.roots.is_empty() && file.canonicalize().is_ok_and(is_in_a_root)
    }

    /// The addresses for TLS, and then those for plain HTTP.
    pub fn all_listeners(&self) -> impl Iterator<Item = SocketAddr> {
        self.listen
            .0
            .iter()
            .chain(&self.listen_http.0)
            .map(|address| address.0)
    }

    fn read(path: &Path) -> Result<Self> {
        let mut source = Source::read(path)?;
        let mut config: Self = source.parse()?;
        let folder = path.parent().unwrap_or(Path::new(""));
        for path in &mut config.ech_key.0 {
            *path = folder.join(&*path);
        }
        for site in &mut config.sites {
            let Site {
                cert,
                key,
                key_password_file,
                ..
            } = site.get_mut();
            let keys = key.0.iter_mut().map(KeySource::path_mut);
            for path in cert.0.iter_mut().chain(keys).chain(key_password_file) {
                *path = folder.join(&*path);
            }
        }
        Ok(Self {
            source,
            folder: folder.into(),
            ..config
        })
    }
}
