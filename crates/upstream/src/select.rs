//! Finds the address for a request or a TCP connection, and waits for one if need be.

use crate::balancer::{Balancer, Criteria, Granted, Peer, Unavailable};
use crate::connector::connect;
use crate::endpoint::{BackendEndpoint, warn};
use crate::group::Upstream;
use crate::limiter::Waiter;
use crate::pool::InFlight;
use crate::settings::Balance;
use crate::watchdog::Watched;
use crate::worker_pools::Pools;
use manyshake_http::Request;
use manyshake_os::stream::Stream;
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};
use tokio::time::{sleep, timeout};

/// Between looks at whether the first required check is over.
const CHECK_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// An address that has been given a request or a connection.
pub(crate) struct Selection {
    balancer: Rc<Balancer>,
    position: usize,
    pub(crate) in_flight: InFlight,
    /// Until it answers, if another could take over.
    watched: Option<Watched>,
}

/// Why a request gets no address.
pub(crate) enum NoBackend {
    /// Each has been tried, or has no address.
    Unreachable,
    /// Each is full, drained, or fails its required checks.
    Unavailable,
}

impl Upstream {
    /// Connects to the backend whose turn it is, or else to the next that answers.
    pub async fn connect(
        &self,
        pools: &Pools,
        client: IpAddr,
        writes_at_once: bool,
        timeout: Option<Duration>,
    ) -> Option<(Stream, InFlight)> {
        let mut options = self.connect;
        options.timeout = timeout.unwrap_or(options.timeout);
        let mut criteria = self.criteria(client, None);
        loop {
            let balancer = pools.balancer(self);
            let mut selection = self.select(pools, balancer, &criteria).await.ok()?;
            let connect = connect(&selection.endpoint().address, &options, writes_at_once);
            if let Ok(stream) = selection.attempt(connect).await {
                selection.hear();
                selection.endpoint().health.succeed(Instant::now);
                return Some((stream, selection.in_flight));
            }
            criteria.tried.push(selection.endpoint().number);
        }
    }

    pub(crate) fn criteria(&self, client: IpAddr, request: Option<&Request>) -> Criteria {
        Criteria {
            client,
            hash: match &self.settings.balance {
                Balance::Hash(key) => key.hash(client, request),
                Balance::RoundRobin | Balance::LeastConnections => None,
            },
            member: None,
            bound: None,
            tried: Vec::new(),
            avoided: Vec::new(),
        }
    }

    pub(crate) async fn select(
        &self,
        pools: &Pools,
        balancer: Rc<Balancer>,
        criteria: &Criteria,
    ) -> Result<Selection, NoBackend> {
        match self.try_select(balancer, criteria, None) {
            Ok(selection) => Ok(selection),
            Err(reason) => Box::pin(self.wait_to_select(pools, criteria, reason)).await,
        }
    }

    fn try_select(
        &self,
        balancer: Rc<Balancer>,
        criteria: &Criteria,
        granted: Granted,
    ) -> Result<Selection, Unavailable> {
        let (position, in_flight) = balancer.choose(criteria, granted)?;
        let (pool, other) = (&in_flight.pool, balancer.alternatives(position).next());
        Ok(Selection {
            watched: other.map(|_| pool.watchdog.watch(&pool.endpoint, self.connect)),
            balancer,
            position,
            in_flight,
        })
    }

    /// The choice is made again after each wait, since a backend may have gone down meanwhile.
    async fn wait_to_select(
        &self,
        pools: &Pools,
        criteria: &Criteria,
        mut reason: Unavailable,
    ) -> Result<Selection, NoBackend> {
        let began = Instant::now();
        loop {
            let granted = match reason {
                Unavailable::Full(full) => self.queue(&full, criteria.client, began).await?,
                Unavailable::Unchecked if began.elapsed() < self.connect.timeout => {
                    sleep(CHECK_POLL_INTERVAL).await;
                    None
                }
                _ if !criteria.tried.is_empty() => return Err(NoBackend::Unreachable),
                _ => return Err(self.report_none_left()),
            };
            match self.try_select(pools.balancer(self), criteria, granted) {
                Ok(selection) => return Ok(selection),
                Err(next) => reason = next,
            }
        }
    }

    /// Waits at all of the backends at `positions`, for the first that has room.
    async fn queue(
        &self,
        positions: &[usize],
        client: IpAddr,
        began: Instant,
    ) -> Result<Granted, NoBackend> {
        let (mut waiters, mut longest) = (Vec::<(usize, Waiter)>::new(), Duration::ZERO);
        for &position in positions {
            if let Some(limiter) = &self.backends[position].service.limiter {
                waiters.push((position, limiter.acquire(client)));
                longest = longest.max(limiter.limit.queue_timeout);
            }
        }
        let first = poll_fn(|cx| {
            let mut granted = None;
            waiters.retain_mut(|(position, waiter)| match Pin::new(waiter).poll(cx) {
                Poll::Ready(permit) => {
                    granted = granted.take().or(permit.map(|permit| (*position, permit)));
                    false
                }
                Poll::Pending => true,
            });
            match granted.is_some() || waiters.is_empty() {
                true => Poll::Ready(granted),
                false => Poll::Pending,
            }
        });
        let cause = match timeout(longest.saturating_sub(began.elapsed()), first).await {
            Ok(Some(granted)) => return Ok(Some(granted)),
            Ok(None) => "the queue is full",
            Err(_) => "it has waited for `queue_timeout`",
        };
        warn(format_args!("a request for {self} is turned away: {cause}"));
        Err(NoBackend::Unavailable)
    }

    fn report_none_left(&self) -> NoBackend {
        let Some(unresolved) = self.backends.iter().find(|it| !it.is_resolved()) else {
            warn(format_args!("no backend is in use among {self}"));
            return NoBackend::Unavailable;
        };
        let (service, cause) = (&unresolved.service, "its name does not resolve");
        let url = &service.url;
        service.count_failure(format_args!("cannot connect to the backend {url}: {cause}"));
        NoBackend::Unreachable
    }
}

impl Selection {
    pub(crate) fn endpoint(&self) -> &BackendEndpoint {
        &self.in_flight.pool.endpoint
    }

    pub(crate) fn peer(&self) -> &Peer {
        &self.balancer.peers[self.position]
    }

    /// The other addresses that are up, and under no suspicion.
    pub(crate) fn healthy_alternatives(&self) -> impl Iterator<Item = &Peer> {
        let now = Instant::now();
        (self.balancer.alternatives(self.position)).filter(move |it| it.health().is_trusted(now))
    }

    /// Ready if the address has stopped answering, and a healthy one could take over.
    pub(crate) fn poll_stalled(&self, cx: &Context<'_>) -> Poll<io::Error> {
        let Some(watched) = &self.watched else {
            return Poll::Pending;
        };
        ready!(watched.poll_stalled(cx, self.peer().health(), || {
            self.healthy_alternatives().next().is_some()
        }));
        Poll::Ready(io::Error::new(
            ErrorKind::TimedOut,
            "it has stopped answering",
        ))
    }

    /// Connects, unless the address is found stalled first. A failure is reported.
    pub(crate) async fn attempt<T>(
        &self,
        connect: impl Future<Output = io::Result<T>>,
    ) -> io::Result<T> {
        let mut connect = pin!(connect);
        let result = poll_fn(|cx| match connect.as_mut().poll(cx) {
            Poll::Pending => self.poll_stalled(cx).map(Err),
            ready => ready,
        });
        result.await.inspect_err(|error| {
            let mut others = self.healthy_alternatives();
            let has_stand_in = others.any(|other| other.member == self.peer().member);
            self.endpoint().report_unreachable(error, has_stand_in);
        })
    }

    /// The address has answered.
    pub(crate) fn hear(&mut self) {
        self.watched = None;
        self.in_flight.pool.watchdog.hear();
        self.endpoint().hear();
    }
}
