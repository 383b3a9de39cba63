//! Tells an address that has gone silent from one that is slow.
//!
//! No single request shows which it is. So when requests wait, and none has been answered for a
//! second, the address gets a probe. It is silent if neither that nor anything else is answered in
//! two more. Even then no request fails: those that are safe to repeat go elsewhere.

use crate::check::probe;
use crate::endpoint::BackendEndpoint;
use crate::health::{Health, Suspicion};
use crate::settings::ConnectOptions;
use slab::Slab;
use std::cell::{Cell, RefCell};
use std::io::ErrorKind;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

const TICK: Duration = Duration::from_millis(250);
/// Without an answer, before a probe.
const QUIET_TICKS: u32 = 4;
/// Between probes while only the same requests wait, as long polls do.
const LONG_POLL_TICKS: u32 = 40;
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
/// A silent address gets a new probe after this, since TCP may have all but given up on the last.
const PROBE_RENEWAL: Duration = Duration::from_secs(5);
/// After this it is left to [`crate::recovery`], like any that is down.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

/// One worker's requests that wait for one address.
#[derive(Default)]
pub(crate) struct Watchdog {
    /// With a waker for each that would go elsewhere.
    waiting: RefCell<Slab<Option<Waker>>>,
    quiet: Cell<QuietTimer>,
    is_running: Cell<bool>,
}

/// Counts as waiting until it is dropped.
pub(crate) struct Watched(Rc<Watchdog>, usize);

impl Watchdog {
    pub(crate) fn watch(
        self: &Rc<Self>,
        endpoint: &Arc<BackendEndpoint>,
        options: ConnectOptions,
    ) -> Watched {
        if !self.is_running.replace(true) {
            self.hear();
            spawn_local(self.clone().run(endpoint.clone(), options));
        }
        self.quiet.update(QuietTimer::with_new_request);
        Watched(self.clone(), self.waiting.borrow_mut().insert(None))
    }

    /// One of them has been answered.
    pub(crate) fn hear(&self) {
        self.quiet.take();
    }

    fn is_stalled(&self, health: &Health) -> bool {
        health.is_silent() || (health.fails_checks() && self.quiet.get().is_long())
    }

    async fn run(self: Rc<Self>, endpoint: Arc<BackendEndpoint>, options: ConnectOptions) {
        let health = &endpoint.health;
        loop {
            sleep(TICK).await;
            if self.waiting.borrow().is_empty() {
                return self.is_running.set(false);
            }
            let mut quiet = self.quiet.get().tick();
            if quiet.wants_probe()
                && let Some(suspicion) = health.suspect(Instant::now())
            {
                quiet = quiet.with_probe();
                spawn_local(investigate(endpoint.clone(), suspicion, options));
            }
            self.quiet.set(quiet);
            if self.is_stalled(health) {
                let waiting = &mut *self.waiting.borrow_mut();
                (waiting.iter_mut().filter_map(|(_, waker)| waker.take())).for_each(Waker::wake);
            }
        }
    }
}

impl Watched {
    /// Ready if the address is stalled, and the caller `has_alternative`.
    pub(crate) fn poll_stalled(
        &self,
        cx: &Context<'_>,
        health: &Health,
        has_alternative: impl FnOnce() -> bool,
    ) -> Poll<()> {
        if self.0.is_stalled(health) && has_alternative() {
            return Poll::Ready(());
        }
        let waker = &mut self.0.waiting.borrow_mut()[self.1];
        if !waker.as_ref().is_some_and(|it| it.will_wake(cx.waker())) {
            *waker = Some(cx.waker().clone());
        }
        Poll::Pending
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.0.waiting.borrow_mut().remove(self.1);
    }
}

/// In ticks since the last answer.
#[derive(Clone, Copy)]
struct QuietTimer {
    now: u32,
    probe_at: u32,
}

impl Default for QuietTimer {
    fn default() -> Self {
        let (now, probe_at) = (0, QUIET_TICKS);
        Self { now, probe_at }
    }
}

impl QuietTimer {
    fn tick(self) -> Self {
        let now = self.now + 1;
        Self { now, ..self }
    }

    fn with_new_request(self) -> Self {
        let probe_at = self.probe_at.min(self.now + QUIET_TICKS);
        Self { probe_at, ..self }
    }

    fn with_probe(self) -> Self {
        let probe_at = self.now + LONG_POLL_TICKS;
        Self { probe_at, ..self }
    }

    fn wants_probe(self) -> bool {
        self.now >= self.probe_at
    }

    fn is_long(self) -> bool {
        self.now >= QUIET_TICKS
    }
}

/// Probes a suspect address until it gives a sign of life.
async fn investigate(
    endpoint: Arc<BackendEndpoint>,
    suspicion: Suspicion,
    options: ConnectOptions,
) {
    use ErrorKind::{ConnectionRefused, HostUnreachable, NetworkUnreachable, TimedOut};
    let (health, began) = (&endpoint.health, Instant::now());
    // Returns whether there is still no sign of life.
    let miss = || {
        endpoint.miss_probe(suspicion);
        health.holds(suspicion)
    };
    while health.holds(suspicion) {
        if began.elapsed() > LONGEST_SILENCE {
            health.fail_to_connect(Instant::now());
            health.hear(Instant::now);
            return;
        }
        // It does not wait for `max_requests`, or a backend that is only full would look silent.
        let mut probe = pin!(probe(&endpoint, &options, None));
        let result = match timeout(PROBE_TIMEOUT, &mut probe).await {
            Err(_) if miss() => timeout(PROBE_RENEWAL - PROBE_TIMEOUT, probe).await,
            result => result,
        };
        match result {
            Ok(Err(error))
                if [TimedOut, HostUnreachable, NetworkUnreachable].contains(&error.kind()) =>
            {
                miss();
                sleep(PROBE_TIMEOUT).await;
            }
            // One that is shutting down refuses it, and may still finish its requests.
            Ok(Err(error)) if error.kind() == ConnectionRefused => {
                endpoint.fail_to_connect(&error);
                health.hear(Instant::now);
            }
            Ok(_) => endpoint.hear(),
            Err(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_poll_is_probed_seldom_and_a_new_request_soon() {
        let (mut quiet, mut probes) = (QuietTimer::default(), Vec::new());
        for tick in 1..=60 {
            quiet = quiet.tick();
            if [2, 50, 51].contains(&tick) {
                quiet = quiet.with_new_request();
            }
            if quiet.wants_probe() {
                quiet = quiet.with_probe();
                probes.push(tick);
            }
        }
        assert_eq!(probes, [4, 44, 54]);
    }
}
