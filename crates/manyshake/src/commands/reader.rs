//! `manyshake reader`: stays root, and opens for the server what only root may read.
//!
//! It believes its own command line, and a configuration that only root can have written.

use anyhow::{Context, Result, bail};
use clap::Args;
use manyshake_config::{Included, ServeFlags, named_files};
use manyshake_os::files::Stat;
use manyshake_os::process::{self, Account};
use manyshake_os::reader::{self, Found, Grant, Reader, Writers};
use std::collections::HashMap;
use std::io::ErrorKind;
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
        versions: Vec::new(),
        distrust: None,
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
    /// The files and folders of the configuration that was read last, as they were then.
    versions: Vec<(PathBuf, Option<Stat>)>,
    /// Why one of those that it includes was left out.
    distrust: Option<String>,
}

impl Grants {
    fn get(&mut self, path: &Path) -> Result<Grant, String> {
        let update = match self.paths.get(path) {
            // A folder may have new files, and what was missing may have come.
            None | Some(Grant::Listing) => self.update(),
            Some(_) => Ok(()),
        };
        match (self.paths.get(path), update, &self.distrust) {
            (Some(grant), ..) => Ok(*grant),
            (None, Err(error), _) => Err(format!("{error:#}")),
            (None, Ok(()), Some(why)) => Err(format!("it cannot trust an included file: {why}")),
            (None, Ok(()), None) => Err("its configuration does not name that path".into()),
        }
    }

    fn update(&mut self) -> Result<()> {
        let Some(config) = self.config.clone() else {
            return Ok(());
        };
        let found = reader::open_guarded(&config, Writers::Root);
        let Found::File(_) = found.context("it cannot trust the configuration")? else {
            bail!("the configuration is not a regular file");
        };
        let is_current = |(path, then): &(PathBuf, _)| version(path) == *then;
        if !self.versions.is_empty()
            && self.distrust.is_none()
            && self.versions.iter().all(is_current)
        {
            return Ok(());
        }
        let mut versions = vec![(config.clone(), version(&config))];
        (self.versions, self.distrust) = (Vec::new(), None);
        self.grant(config.clone(), Grant::File);
        // Only root can change where each path leads, so it is safe to open it again.
        let named = named_files(&config, &mut |included| {
            let (path, grant) = match included {
                Included::File(path) => (path, Grant::File),
                Included::Folder(path) => (path, Grant::Listing),
            };
            versions.push((path.into(), version(path)));
            self.admit(path, grant)
        })?;
        named
            .into_iter()
            .for_each(|(path, grant)| self.grant(path, grant));
        self.versions = versions;
        Ok(())
    }

    /// Whether `path`, which `include` leads to, is there and can be believed.
    fn admit(&mut self, path: &Path, grant: Grant) -> bool {
        let found = reader::open_guarded(path, Writers::Root);
        match &found {
            Err(error)
                if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                self.distrust.get_or_insert(error.to_string());
            }
            // The server is to hear that it is missing.
            Err(_) => self.grant(path.into(), Grant::Listing),
            Ok(_) => self.grant(path.into(), grant),
        }
        matches!(
            (found, grant),
            (Ok(Found::File(_)), Grant::File) | (Ok(Found::Folder(_)), Grant::Listing)
        )
    }

    fn grant(&mut self, path: PathBuf, grant: Grant) {
        let known = self.paths.entry(path).or_insert(grant);
        *known = grant.max(*known);
    }
}

fn version(path: &Path) -> Option<Stat> {
    Some(Stat::from(&path.metadata().ok()?))
}
