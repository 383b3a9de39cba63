//! Sockets and notices that pass between processes: from systemd, from the process that this one
//! replaces, and to the one that replaces it.
//!
//! Two releases speak the upgrade's protocol to each other, so it never changes. [`UPGRADE`] lists
//! open descriptors, with commas between. The first is a Unix socket, to which the new process
//! writes a byte once it serves, and then the QUIC datagrams that are not its own (see [`Endpoint`]). The
//! others are the listening sockets. [`ACTIVATED`] lists the addresses of those that systemd bound.
//! [`READER`] is the descriptor of the socket to the privileged reader, if there is one.
//! [`FAILURE`] is that of a socket to which the new process may write why it cannot start.

use crate::listeners::{Listeners, stands_for};
use anyhow::{Context, Result, anyhow, bail};
use manyshake_config::Config;
use manyshake_config::ServeFlags;
use manyshake_config::listeners::Listener;
use manyshake_config::values::Address;
use manyshake_os::inherit::Grandchild;
use manyshake_os::listen::{BoundSocket, Protocol};
use manyshake_os::reader::Reader;
use manyshake_os::{inherit, process};
use manyshake_quic::Endpoint;
use sd_notify::NotifyState;
use std::cell::Cell;
use std::ffi::OsString;
use std::io::{Read, Write};
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::AsyncReadExt;
use tokio::signal::unix::SignalKind;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

const UPGRADE: &str = "MANYSHAKE_UPGRADE";
const ACTIVATED: &str = "MANYSHAKE_ACTIVATED";
const READER: &str = "MANYSHAKE_READER";
const FAILURE: &str = "MANYSHAKE_FAILURE";
/// For a new process to load its keys and start serving.
const START_TIME: Duration = Duration::from_secs(120);
const SIGKILL: i32 = 9;

/// Whoever started this process, and how.
pub struct Launcher {
    /// The program, as it was named, and its arguments.
    command: Vec<OsString>,
    /// The process that this one replaces, until it has been told that we serve.
    predecessor: Option<UnixStream>,
    /// The addresses of the sockets that systemd bound, for this process or an earlier one.
    pub activated: Vec<SocketAddr>,
}

impl Launcher {
    /// Also returns the sockets that it passed.
    pub fn find() -> Result<(Self, Vec<BoundSocket>)> {
        let upgrade = std::env::var(UPGRADE).ok();
        let mut descriptors = match &upgrade {
            Some(list) => take_all(list.split(',').map(|number| number.parse().unwrap_or(-1))),
            None => take_all(activated()),
        }?;
        let predecessor = upgrade.map(|_| descriptors.remove(0).into());
        if let (Some(_), Ok(number)) = (&predecessor, std::env::var(READER)) {
            let socket = take_all([number.parse().unwrap_or(-1)].into_iter())?.remove(0);
            Reader::Running(socket.into()).install();
        }
        let sockets = descriptors.into_iter().map(BoundSocket::adopt);
        let sockets = sockets.collect::<Result<Vec<_>, _>>();
        let sockets = sockets.context("cannot use an inherited socket")?;
        let told = std::env::var(ACTIVATED).unwrap_or_default();
        let activated = match predecessor {
            Some(_) => told.split(',').flat_map(str::parse).collect(),
            None => sockets.iter().map(|socket| socket.address).collect(),
        };
        let launcher = Self {
            command: std::env::args_os().collect(),
            predecessor,
            activated,
        };
        Ok((launcher, sockets))
    }

    /// Sees that each TCP socket from systemd has a role. If no `listen` is set, they make it up.
    pub fn assign(
        &mut self,
        sockets: &[BoundSocket],
        flags: &mut ServeFlags,
        config: &mut Config,
    ) -> Result<()> {
        if self.predecessor.is_some() {
            return Ok(());
        }
        let is_named = |it: &&Listener| !(it.is_top_level && config.has_default_listen);
        let named = config
            .listeners
            .iter()
            .filter(is_named)
            .map(|it| it.address);
        let named: Vec<_> = named.chain(config.admin.map(|admin| admin.0)).collect();
        let is_used = config.listeners.iter().any(|it| it.is_top_level);
        for BoundSocket { address, .. } in sockets.iter().filter(|s| s.protocol == Protocol::Tcp) {
            let mut known = named.iter().chain(flags.listen.iter().map(|own| &own.0));
            if known.any(|asked| stands_for(*address, *asked)) {
                continue;
            } else if !is_used {
                bail!(
                    "systemd passed a socket on {address}, which no site uses; add it to a site's \
                     `listen`, or stop passing it"
                );
            } else if !config.has_default_listen {
                bail!(
                    "systemd passed a socket on {address}; add it to `listen`, or stop passing it"
                );
            }
            flags.listen.push(Address(*address));
            self.command.push(format!("--listen={address}").into());
            config.listen.0.clone_from(&flags.listen);
        }
        config.plan_listeners()
    }

    pub fn report_ready(&mut self, quic: &Arc<Endpoint>) {
        match self.predecessor.take() {
            // It tells systemd, which does not know this process yet.
            Some(mut predecessor) => {
                let _ = predecessor.write_all(b"1");
                let _ = predecessor.set_nonblocking(true);
                if let Ok(stream) = tokio::net::UnixStream::from_std(predecessor) {
                    spawn_local(quic.clone().feed_predecessor(stream));
                }
            }
            None => notify(&[NotifyState::Ready]),
        }
    }

    pub fn report_reloading(&self) {
        if let Ok(now) = NotifyState::monotonic_usec_now() {
            notify(&[NotifyState::Reloading, now]);
        }
    }

    pub fn report_stopping(&self) {
        notify(&[NotifyState::Stopping]);
    }

    /// Runs the command again, with the sockets. Returns the new process's ID once it serves.
    pub async fn upgrade(&self, listeners: &Listeners, quic: &Arc<Endpoint>) -> Result<u32> {
        if std::process::id() == 1 {
            bail!("this is a container's first process, whose end would end the new one too");
        }
        let (ours, theirs) = UnixStream::pair()?;
        let (mut failure, their_failure) = UnixStream::pair()?;
        failure.set_nonblocking(true)?;
        let mut child = self.spawn(theirs, their_failure, listeners)?;
        let id = child.id;
        let mut successor = Successor(Some(id));
        ours.set_nonblocking(true)?;
        let mut ours = tokio::net::UnixStream::from_std(ours)?;
        let outcome = match timeout(START_TIME, ours.read_u8()).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(_)) => Err(ending(&mut child).await),
            Err(_) => Err(kill(id, format!("did not serve within {START_TIME:?}"))),
        };
        successor.0 = None;
        outcome.map_err(|ending| {
            let mut cause = String::new();
            let _ = failure.read_to_string(&mut cause);
            let colon = if cause.is_empty() { "" } else { ": " };
            anyhow!("the new process {ending}{colon}{cause}")
        })?;
        // Below us, systemd could not wait for it.
        drop(child);
        spawn_local(quic.clone().heed_successor(ours));
        notify(&[NotifyState::MainPid(id), NotifyState::Ready]);
        Ok(id)
    }

    fn spawn(
        &self,
        report: UnixStream,
        failure: UnixStream,
        listeners: &Listeners,
    ) -> Result<Grandchild> {
        let sockets = listeners.sockets().map(AsFd::as_fd);
        let mut descriptors: Vec<_> = [report.as_fd()].into_iter().chain(sockets).collect();
        let numbers = descriptors.iter().map(|own| own.as_raw_fd().to_string());
        let activated = self.activated.iter().map(ToString::to_string);
        let (program, arguments) = self.command.split_first().context("it has no name")?;
        let mut command = Command::new(program);
        command
            .args(arguments)
            .env(UPGRADE, numbers.collect::<Vec<_>>().join(","))
            .env(ACTIVATED, activated.collect::<Vec<_>>().join(","))
            .env(FAILURE, failure.as_raw_fd().to_string())
            .env_remove("LISTEN_PID")
            .env_remove("LISTEN_FDS");
        descriptors.push(failure.as_fd());
        if let Some(Reader::Running(socket)) = Reader::installed() {
            command.env(READER, socket.as_raw_fd().to_string());
            descriptors.push(socket.as_fd());
        }
        Grandchild::spawn(command, &descriptors)
            .with_context(|| format!("cannot run {}", program.display()))
    }
}

/// Tells the process that this one was to replace why it cannot, for its log and status page.
#[derive(Default)]
pub struct FailureReport(Cell<Option<UnixStream>>);

impl FailureReport {
    /// After [`Launcher::find`], so that a stale number cannot take one of its descriptors.
    pub fn open(&self) {
        let number = std::env::var(UPGRADE).and(std::env::var(FAILURE)).ok();
        let socket = number.and_then(|number| inherit::take(number.parse().ok()?).ok());
        self.0.set(socket.map(Into::into));
    }

    /// This process serves.
    pub fn close(&self) {
        self.0.take();
    }

    pub fn send(&self, error: &anyhow::Error) {
        if let Some(mut socket) = self.0.take() {
            // It is read only once this process has ended, so it must fit the socket's buffer.
            let text = format!("{:.2000}", crate::redact::message(format!("{error:#}")));
            let _ = socket.write_all(text.as_bytes());
        }
    }
}

/// A new process has closed its end of the report, and may have yet to print why.
async fn ending(child: &mut Grandchild) -> String {
    for _ in 0..250 {
        if let Some(status) = child.try_wait() {
            return format!("ended with {status}");
        }
        sleep(Duration::from_millis(20)).await;
    }
    kill(child.id, "gave up before it served".into())
}

fn kill(id: u32, failure: String) -> String {
    let _ = process::signal(id, SIGKILL);
    failure
}

/// The ID of a new process that has neither taken over nor ended.
struct Successor(Option<u32>);

/// The upgrade is given up because we are to stop. One that has begun to serve finishes its
/// connections, and any other ends at once.
impl Drop for Successor {
    fn drop(&mut self) {
        if let Some(id) = self.0 {
            let _ = process::signal(id, SignalKind::terminate().as_raw_value());
        }
    }
}

/// The descriptors of socket activation (sd_listen_fds(3)). The library's function would mark
/// them as ours before they can be taken.
fn activated() -> impl Iterator<Item = RawFd> {
    const FIRST: RawFd = 3;
    let number = |name| std::env::var(name).ok()?.parse::<u32>().ok();
    let is_for_us = number("LISTEN_PID") == Some(std::process::id());
    let count = number("LISTEN_FDS").filter(|_| is_for_us).unwrap_or(0);
    (FIRST..).take(count as usize)
}

fn take_all(numbers: impl Iterator<Item = RawFd>) -> Result<Vec<OwnedFd>> {
    let take = |number| {
        inherit::take(number).map_err(|why| anyhow!("cannot use descriptor {number}: {why}"))
    };
    numbers.map(take).collect()
}

/// Does nothing unless systemd waits for it.
fn notify(states: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}
