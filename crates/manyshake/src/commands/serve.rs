//! `manyshake serve`: binds, drops privileges, starts the workers, and waits for a signal.

use crate::cli::ServeFlags;
use crate::config::Config;
use crate::metrics::Metrics;
use crate::server::Loaded;
use crate::web::redirect::Redirect;
use crate::worker::{self, Phase, Setup};
use crate::{admin, upstream};
use anyhow::{Context, Result, anyhow};
use manyshake_os::listen::{self, Bound, Listener, Options};
use manyshake_os::process;
use std::io::{ErrorKind, Write};
use std::net::{IpAddr, SocketAddr};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::task::spawn_local;

pub fn serve(flags: ServeFlags) -> Result<()> {
    let descriptors =
        process::raise_descriptor_limit().context("cannot read the descriptor limit")?;
    let (config, loaded) = super::load(flags)?;
    // A GPU's driver and a token's module keep some open.
    let descriptors = descriptors.saturating_sub(process::descriptors_beyond_stdio());
    let (mut addresses, mut lines) = (Vec::<SocketAddr>::new(), Vec::new());
    let mut sockets: Vec<Vec<_>> = (0..config.workers.0).map(|_| Vec::new()).collect();
    for (position, address) in config.all_listeners().enumerate() {
        let (address, bound) = bind(&config, address, sockets.len())?;
        let redirect = (position >= config.listen.0.len()).then(|| Redirect(addresses[0].port()));
        sockets
            .iter_mut()
            .zip(bound)
            .for_each(|(own, socket)| own.push((socket, redirect)));
        lines.push(format!(
            "{} on {address}",
            if redirect.is_some() {
                "redirecting"
            } else {
                "listening"
            }
        ));
        addresses.push(address);
    }
    let admin = config
        .admin
        .map(|address| bind(&config, address.0, 1))
        .transpose()?;
    match &loaded.account {
        Some(account) => {
            let failure = || {
                format!(
                    "cannot become the user {}; start as root, or remove `user`",
                    account.name()
                )
            };
            account.switch_to().with_context(failure)?;
            crate::keys::confirm_tokens(&loaded.summaries, account.name())?;
        }
        None if process::is_root() => {
            tracing::warn!("running as root; set `user` in the configuration file")
        }
        None => {}
    }

    lines.extend(
        admin
            .as_ref()
            .map(|(address, _)| format!("admin on {address}")),
    );
    let greeting = format!(
        "{}\n{}",
        lines.join("\n"),
        invitation(&loaded, addresses[0])
    );
    let server = Arc::new(loaded.server);
    let room = Arc::new(Semaphore::new(connection_limit(&config, descriptors)));
    let metrics: Arc<[Arc<Metrics>]> = sockets.iter().map(|_| Arc::default()).collect();
    let phase = watch::Sender::new(Phase::Serving);
    worker::runtime()?.block_on(async {
        let (report, reports) = mpsc::unbounded_channel();
        let supervision = supervise(&phase, reports)?;
        for (number, (sockets, metrics)) in
            sockets.into_iter().zip(metrics.iter().cloned()).enumerate()
        {
            let setup = Setup {
                server: server.clone(),
                metrics,
                sockets,
                room: room.clone(),
                phase: phase.subscribe(),
            };
            start_worker(number, setup, report.clone())?;
        }
        drop(report);
        upstream::watch(&server);
        for socket in admin.into_iter().flat_map(|(_, sockets)| sockets) {
            spawn_local(admin::run(Listener::new(socket)?, metrics.clone()));
        }
        // Serving does not depend on anyone reading this.
        let _ = std::io::stdout().write_all(greeting.as_bytes());
        supervision.await
    })
}

fn bind(config: &Config, address: SocketAddr, count: usize) -> Result<(SocketAddr, Vec<Bound>)> {
    // `[::]` takes IPv4 too, unless that has a listener of its own.
    let is_twin = |other: SocketAddr| other.is_ipv4() && other.port() == address.port();
    let only_v6 = address.port() != 0 && config.all_listeners().any(is_twin);
    let options = Options {
        only_v6,
        keepalive: config.timeouts.keepalive.0,
    };
    listen::bind(address, count, options).map_err(|error| {
        let advice = match error.kind() {
            ErrorKind::AddrInUse => "; stop the program that has this port, or choose another",
            ErrorKind::PermissionDenied => "; ports below 1024 need root or CAP_NET_BIND_SERVICE",
            ErrorKind::AddrNotAvailable => "; this machine does not have that address",
            _ => "",
        };
        anyhow!("cannot listen on {address}: {error}{advice}")
    })
}

/// A connection takes two descriptors, and the process needs some for itself.
fn connection_limit(config: &Config, descriptors: u64) -> usize {
    const FOR_A_RUNTIME: usize = 4;
    const FOR_STDIO_AND_SIGNALS: usize = 5;
    // Each listening socket may hold one accepted connection that waits for room.
    let for_a_worker = FOR_A_RUNTIME + 2 * config.all_listeners().count();
    let for_admin = config.admin.map_or(0, |_| 1 + admin::MOST_CONNECTIONS);
    let own = FOR_STDIO_AND_SIGNALS + FOR_A_RUNTIME + for_admin + config.workers.0 * for_a_worker;
    let descriptors = usize::try_from(descriptors).unwrap_or(usize::MAX);
    (descriptors.saturating_sub(own) / 2).clamp(1, Semaphore::MAX_PERMITS)
}

fn start_worker(
    number: usize,
    setup: Setup,
    report: mpsc::UnboundedSender<Result<()>>,
) -> Result<()> {
    let work = move || {
        let result = catch_unwind(AssertUnwindSafe(|| {
            worker::run(setup).map_err(anyhow::Error::new)
        }));
        let result = result.unwrap_or_else(|_| Err(anyhow!("it panicked")));
        let _ = report.send(result.with_context(|| format!("worker {number} failed")));
    };
    let thread = std::thread::Builder::new().name(format!("worker-{number}"));
    thread
        .spawn(work)
        .map(drop)
        .context("cannot start a worker")
}

/// Catches signals from now on. The future ends when every worker has, or when one fails, since
/// its share of the connections would otherwise wait for ever.
fn supervise(
    phase: &watch::Sender<Phase>,
    mut reports: mpsc::UnboundedReceiver<Result<()>>,
) -> Result<impl Future<Output = Result<()>>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        loop {
            tokio::select! {
                report = reports.recv() => match report {
                    Some(result) => result?,
                    None => return Ok(()),
                },
                _ = terminate.recv() => phase.send_modify(|phase| {
                    *phase = if *phase == Phase::Serving { Phase::Draining } else { Phase::Stopping };
                }),
                _ = interrupt.recv() => phase.send_modify(|phase| *phase = Phase::Stopping),
                _ = hangup.recv() => tracing::warn!("SIGHUP is ignored: restart to load new settings"),
            }
        }
    })
}

/// How to try the first site at `address`.
fn invitation(loaded: &Loaded, address: SocketAddr) -> String {
    let (site, (routes, destination)) =
        (&loaded.summaries[0], loaded.server.services[0].describe());
    let name = site.names.first().map_or("localhost".into(), |name| {
        name.to_string().replace('*', "www")
    });
    let url = format!("https://{name}:{}/", address.port());
    let host = match address.ip() {
        ip if ip.is_unspecified() => "localhost".into(),
        IpAddr::V4(ip) => ip.to_string(),
        IpAddr::V6(ip) => format!("[{ip}]"),
    };
    let is_direct = name == "localhost" && (host == "localhost" || host == "127.0.0.1");
    let detour = if is_direct {
        String::new()
    } else {
        format!(" --connect-to '::{host}:'")
    };
    let source = if routes.is_empty() {
        &destination
    } else {
        "its routes"
    };
    let (insecure, note) = match site.is_made_up {
        true => (" --insecure", ", with a made-up certificate"),
        false => ("", ""),
    };
    format!("serving {url} from {source}{note}\ntry: curl{insecure}{detour} {url}\n")
}
