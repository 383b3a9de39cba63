//! What to serve: the configuration file, with the flags laid over it.

#![forbid(unsafe_code)]
#![allow(
    missing_docs,
    reason = "a field is a setting, which docs/reference.md describes"
)]

pub mod acme;
pub mod backend;
pub mod compress;
pub mod environment;
pub mod error_pages;
mod explain;
pub mod files;
mod flags;
mod forms;
pub mod forward_auth;
pub mod limits;
pub mod listeners;
mod log;
mod named;
mod providers;
pub mod rewrite;
pub mod rules;
pub mod script;
pub mod site;
mod source;
mod text;
pub mod tls;
pub mod values;
pub mod when;

pub use flags::ServeFlags;
pub use forms::{one_of, unknown_name};
pub use named::named_files;
pub use site::Site;
pub use source::{Included, Source};

use anyhow::Result;
use clap::error::ErrorKind;
use serde::Deserialize;
use std::collections::HashSet;
use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::time::Duration;
use toml::Spanned;
use values::{
    Address, AesGcm, Delay, HeadLimit, Key, List, Network, ProviderChoice, Time, Workers,
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// [`Source`] has followed it.
    pub include: List<String>,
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
    pub http3_congestion_control: values::Congestion,
    pub http3_migration: Option<bool>,
    pub early_data: bool,
    pub accept_proxy_from: List<Network>,
    pub trusted_proxies: List<Network>,
    pub buffer_folder: Option<PathBuf>,
    pub max_header_bytes: HeadLimit,
    pub max_streams: values::StreamLimit,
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
    /// The file has set `listen`.
    #[serde(skip)]
    has_listen_in_file: bool,
    /// Never empty once loaded.
    #[serde(skip)]
    pub listeners: Vec<listeners::Listener>,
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
    pub first_request: Time,
    pub request_head: Time,
    pub request_body: Time,
    pub first_byte: Time,
    send: Time,
    pub idle: Time,
    pub backend_idle: Time,
    pub keepalive: Time,
    pub drain_delay: Delay,
    pub shutdown: Time,
}

impl Timeouts {
    /// For a client that takes nothing of what waits for it.
    pub fn send(&self) -> Duration {
        self.send.0.min(self.idle.0)
    }
}

impl Default for Timeouts {
    fn default() -> Self {
        let seconds = |seconds| Time(Duration::from_secs(seconds));
        Self {
            handshake: seconds(10),
            connect: seconds(5),
            first_request: seconds(60),
            request_head: seconds(10),
            request_body: seconds(60),
            first_byte: seconds(60),
            send: seconds(60),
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
        config.take_server_flags(flags.clone());
        config.take_site_flags(flags)?;
        config.roots = config.find_roots();
        config.plan_listeners()?;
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

    /// Whether the authority is to issue the certificates of `site`.
    pub fn orders_for(&self, site: &Site) -> bool {
        let has_own = !site.cert.0.is_empty() || !site.key.0.is_empty();
        self.acme.is_some() && site.tls.ends_tls() && !has_own && !site.names.0.is_empty()
    }

    /// Whether files in `folder`, which need not exist yet, could be downloaded.
    pub fn would_serve(&self, folder: &Path) -> bool {
        let folder = std::path::absolute(folder).unwrap_or_default();
        let is_hidden = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(b".");
        for path in folder.ancestors() {
            if let Ok(real) = path.canonicalize() {
                return self.roots.contains(&real) || self.serves(&real);
            } else if path.file_name().is_some_and(is_hidden) {
                break;
            }
        }
        false
    }

    /// The addresses of `listeners`.
    pub fn all_listeners(&self) -> impl Iterator<Item = SocketAddr> {
        self.listeners.iter().map(|listener| listener.address)
    }

    fn take_server_flags(&mut self, flags: ServeFlags) {
        self.has_listen_in_file = !self.listen.0.is_empty();
        if !flags.listen.is_empty() {
            self.listen = List(flags.listen);
        }
        self.has_default_listen = self.listen.0.is_empty();
        if self.has_default_listen {
            self.listen.0.push(Address(([127, 0, 0, 1], 8443).into()));
        }
        if !flags.listen_http.is_empty() {
            self.listen_http = List(flags.listen_http);
        }
        if !flags.ech_key.is_empty() {
            self.ech_key = List(flags.ech_key);
        }
        self.workers = flags.workers.unwrap_or(self.workers);
        if let Some(user) = flags.user {
            self.user = Some(Spanned::new(0..0, user));
        }
        self.admin = flags.admin.or(self.admin);
        self.provider = flags.provider.unwrap_or(self.provider);
        self.aes_gcm = flags.aes_gcm.unwrap_or(self.aes_gcm);
        let ticket_key = self.ticket_key.as_ref().map(|path| self.folder.join(path));
        self.ticket_key = flags.ticket_key.or(ticket_key);
        self.log.locate(&self.folder, flags.access_log);
        if flags.no_tickets {
            self.tickets = Some(false);
        }
    }

    /// They make the one site, if the file has none.
    fn take_site_flags(&mut self, flags: ServeFlags) -> Result<()> {
        if self.sites.is_empty() {
            let site = Site {
                cert: List(flags.cert),
                key: List(flags.key.into_iter().map(Key).collect()),
                key_password_file: flags.key_password_file,
                to: List(flags.to.into_iter().map(Into::into).collect()),
                root: flags.root,
                ..Site::default()
            };
            self.sites.push(Spanned::new(0..0, site));
            self.folder = PathBuf::new();
        } else if !flags.cert.is_empty() || !flags.to.is_empty() || flags.root.is_some() {
            let message = "--to, --root and --cert describe a site, but the configuration file has \
                           its own; set `to`, `root` and `cert` in its [[site]]\n";
            return Err(clap::Error::raw(ErrorKind::ArgumentConflict, message).into());
        }
        Ok(())
    }

    fn find_roots(&self) -> HashSet<PathBuf> {
        let roots = self.sites.iter().map(Spanned::get_ref).flat_map(|site| {
            let of_routes = site.routes.iter().flat_map(|route| &route.get_ref().root);
            of_routes.chain(&site.root)
        });
        let real = |root| self.folder.join(root).canonicalize();
        roots.flat_map(real).collect()
    }

    fn read(path: &Path) -> Result<Self> {
        let mut source = Source::read(path, &mut |_| true)?;
        let mut config: Self = source.parse()?;
        let folder = path.parent().unwrap_or(Path::new(""));
        for path in &mut config.ech_key.0 {
            *path = folder.join(&*path);
        }
        for site in &mut config.sites {
            let span = site.span();
            let anchored = site.get_mut().anchor_keys(folder);
            anchored.map_err(|why| source.error(&span, why))?;
        }
        Ok(Self {
            source,
            folder: folder.into(),
            ..config
        })
    }
}
