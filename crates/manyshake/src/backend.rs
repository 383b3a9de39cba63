//! A site's backends, and connecting to one that answers.

use crate::config::values::{ProxyVersion, Target};
use crate::metrics::Event;
use crate::page;
use crate::worker::Worker;
use anyhow::{Context, Result};
use manyshake_os::stream::Stream;
use socket2::SockAddr;
use std::io::{self, ErrorKind};
use std::net::ToSocketAddrs;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tokio::time::timeout;

pub struct Backend {
    /// Each with the addresses that its name has. With none, the built-in page answers.
    targets: Vec<(Target, Vec<SockAddr>)>,
    turn: AtomicUsize,
    pub send_proxy: Option<ProxyVersion>,
}

impl Backend {
    pub fn resolve(targets: &[Target], send_proxy: Option<ProxyVersion>) -> Result<Self> {
        let resolve = |target: &Target| {
            let addresses = match target {
                Target::Tcp(authority) => authority
                    .to_socket_addrs()
                    .map(|all| all.map(Into::into).collect()),
                Target::Unix(path) => SockAddr::unix(path).map(|address| vec![address]),
            };
            Ok((
                target.clone(),
                addresses.with_context(|| format!("cannot use the backend {target}"))?,
            ))
        };
        Ok(Self {
            targets: targets.iter().map(resolve).collect::<Result<_>>()?,
            turn: AtomicUsize::new(0),
            send_proxy: send_proxy.filter(|_| !targets.is_empty()),
        })
    }

    pub fn describe(&self) -> String {
        let targets: Vec<_> = self
            .targets
            .iter()
            .map(|(target, _)| target.to_string())
            .collect();
        match (targets.join(", "), self.send_proxy) {
            (all, _) if all.is_empty() => "the built-in page".into(),
            (all, Some(version)) => format!("{all}, with PROXY protocol {}", version as u8),
            (all, None) => all,
        }
    }

    /// Connects to the target whose turn it is, or else to the next that answers.
    pub async fn connect(&self, worker: &Worker, writes_at_once: bool) -> Option<Stream> {
        let first = match self.targets.len() {
            0 => return page::start().ok(),
            1 => 0,
            count => self.turn.fetch_add(1, Relaxed) % count,
        };
        let timeouts = &worker.server.timeouts;
        for (target, addresses) in self.targets[first..].iter().chain(&self.targets[..first]) {
            let mut failure = io::Error::from(ErrorKind::NotFound);
            for address in addresses {
                let connect = Stream::connect(address, timeouts.keepalive.0, writes_at_once);
                match timeout(timeouts.connect.0, connect).await {
                    Ok(Ok(stream)) => return Some(stream),
                    Ok(Err(error)) => failure = error,
                    Err(_) => failure = ErrorKind::TimedOut.into(),
                }
            }
            worker.metrics.count(Event::BackendFailure);
            if crate::log::BACKEND_FAILURES.allows() {
                tracing::warn!("cannot connect to the backend {target}: {failure}");
            }
        }
        None
    }
}
