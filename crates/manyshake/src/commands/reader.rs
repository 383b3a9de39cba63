//! `manyshake reader`: stays root, and opens for the server what only root may read.
//!
//! It believes its own command line, and a configuration that only root can have written.

use anyhow::{Context, Result, bail};
use clap::Args;
use manyshake_config::{ServeFlags, named_files};
use manyshake_os::files::Stat;
use manyshake_os::process::{self, Account};
use manyshake_os::reader::{self, Found, Grant, Reader, Writers};
use std::collections::HashMap;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Names a socket that starts a reader for each connection, as the packaged units have one.
const ADDRESS: &str = "MANYSHAKE_READER_SOCKET";

#[derive(Args)]
pub struct ReaderFlags {
    /// The account that the server runs as
    #[arg(long, value_name = "NAME")]
    user: String,
    /// Open this configuration, and the files that it names
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Further files to open, or folders whose files to open
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

pub fn reader(flags: ReaderFlags) -> Result<()> {
    process::keep_only_reading(c"manyshake-read").context("cannot give up privileges")?;
    let Some(account) = Account::find(&flags.user)? else {
        bail!("this system has no user `{}`", flags.user);
    };
    let paths = flags.paths.into_iter();
    let mut grants = Grants {
        config: flags.config,
        paths: paths.map(|path| (path, Grant::FileOrFolder)).collect(),
        version: None,
    };
    // Before it is edited. A fault is reported when a file is refused for it.
    let _ = grants.update();
    reader::serve(std::io::stdin().as_fd(), account.ids().0, |path| {
        grants.get(path)
    })
    .context("cannot serve standard input, which must be a Unix socket to a server")
}

/// Starts a reader for this process, which is about to become `account`, and for its successors.
pub(super) fn start(flags: &ServeFlags, account: &Account) -> Result<()> {
    let (ours, theirs) = UnixStream::pair()?;
    let keys = flags.key.iter().filter_map(|key| Some(key.named_file()?.0));
    let mut command = Command::new("/proc/self/exe");
    command
        .arg0("manyshake")
        .args(["reader", "--user", account.name()]);
    if let Some(config) = &flags.config {
        command.arg("--config").arg(config);
    }
    command
        .arg("--")
        .args(flags.cert.iter().chain(&flags.ech_key))
        .args(flags.key_password_file.iter().chain(&flags.ticket_key))
        .args(keys)
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null());
    manyshake_os::inherit::spawn_ignoring_signals(command)?;
    let reader = Reader::Running(ours);
    reader.wait_until_ready()?;
    reader.install();
    Ok(())
}

/// Uses the socket that the environment names, if it names one.
pub(super) fn find() {
    if let Some(address) = std::env::var_os(ADDRESS).filter(|address| !address.is_empty()) {
        Reader::OnDemand(address.into(), None.into()).install();
    }
}

struct Grants {
    config: Option<PathBuf>,
    /// None is ever taken back, since the server may still be on an earlier configuration.
    paths: HashMap<PathBuf, Grant>,
    /// Tells the configuration that was read last from any other.
    version: Option<Stat>,
}

impl Grants {
    fn get(&mut self, path: &Path) -> Result<Grant, String> {
        if !self.paths.contains_key(path) {
            self.update().map_err(|error| format!("{error:#}"))?;
        }
        let grant = self.paths.get(path).copied();
        grant.ok_or_else(|| "its configuration does not name that path".into())
    }

    fn update(&mut self) -> Result<()> {
        let Some(config) = &self.config else {
            return Ok(());
        };
        let found = reader::open_guarded(config, Writers::Root);
        let Found::File(file) = found.context("it cannot trust the configuration")? else {
            bail!("the configuration is not a regular file");
        };
        let version = Some(Stat::from(&file.metadata()?));
        if version != self.version {
            self.paths.entry(config.clone()).or_insert(Grant::File);
            // Only root can change where the path leads, so it is safe to open it again.
            for (path, grant) in named_files(config)? {
                let known = self.paths.entry(path).or_insert(grant);
                *known = grant.max(*known);
            }
            self.version = version;
        }
        Ok(())
    }
}
