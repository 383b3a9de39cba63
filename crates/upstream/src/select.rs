//! Finds the address for a request or a TCP connection, and waits for one if need be.

use crate::balancer::{Balancer, Criteria, Granted, Peer, Unavailable};
use crate::connector::connect;
use crate::endpoint::{BackendEndpoint, warn};
use crate::group::Upstream;
use crate::limiter::Waiter;
use crate::pool::InFlight;
use crate::record::{Tries, connect_cause};
use crate::settings::Balance;
use crate::watchdog::Watched;
use crate::worker_pools::Pools;
use manyshake_http::{Cause, Request};
use manyshake_metrics::SiteCounters;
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

/// Why a request gets no address. `None` if each has been tried.
type NoBackend = Option<Cause>;

impl Upstream {
    /// Connects to the backend whose turn it is, or else to the next that answers.
    pub async fn connect(
        &self,
        pools: &Pools,
        client: IpAddr,
        writes_at_once: bool,
        timeout: Option<Duration>,
        (site, tries): (Option<&SiteCounters>, &mut Option<Tries>),
    ) -> Result<(Stream, InFlight), Cause> {
        let mut options = self.connect;
        options.timeout = timeout.unwrap_or(options.timeout);
        let mut criteria = self.criteria(client, None);
        let mut failure = Cause::BackendUnreachable;
        loop {
            let selection = self
                .select(pools, pools.balancer(self), &criteria, site)
                .await;
            let mut selection = selection.map_err(|cause| cause.unwrap_or(failure))?;
            (tries.iter_mut()).for_each(|tries| tries.note_chosen(&selection.in_flight.pool));
            let connect = connect(&selection.endpoint().address, &options, writes_at_once);
            match selection.attempt(connect).await {
                Ok(stream) => {
                    selection.hear();
                    selection.endpoint().succeed();
                    selection.in_flight.status = Some(200);
                    if let Some(tries) = tries {
                        tries.note_connected();
                        tries.note_progress(&selection.in_flight, false);
                    }
                    return Ok((stream, selection.in_flight));
                }
                Err(error) => failure = connect_cause(&error),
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
        site: Option<&SiteCounters>,
    ) -> Result<Selection, NoBackend> {
        match self.try_select(balancer, criteria, None) {
            Ok(selection) => Ok(selection),
            Err(reason) => Box::pin(self.wait_to_select(pools, criteria, site, reason)).await,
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
        site: Option<&SiteCounters>,
        mut reason: Unavailable,
    ) -> Result<Selection, NoBackend> {
        let began = Instant::now();
        loop {
            let granted = match reason {
                Unavailable::Full(full) => {
                    let _queued = site.map(SiteCounters::enter_queue);
                    self.queue(&full, criteria.client, began).await?
                }
                Unavailable::Unchecked if began.elapsed() < self.connect.timeout => {
                    sleep(CHECK_POLL_INTERVAL).await;
                    None
                }
                _ if !criteria.tried.is_empty() => return Err(None),
                _ => return Err(Some(self.report_none_left())),
            };
            match self.try_select(pools.balancer(self), criteria, granted) {
                Ok(selection) => {
                    selection
                        .in_flight
                        .pool
                        .traffic()
                        .add_queue_time(began.elapsed());
                    return Ok(selection);
                }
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
        let (cause, why) = match timeout(longest.saturating_sub(began.elapsed()), first).await {
            Ok(Some(granted)) => return Ok(Some(granted)),
            Ok(None) => (Cause::BackendQueueFull, "the queue is full"),
            Err(_) => (
                Cause::BackendQueueTimeout,
                "it has waited for `queue_timeout`",
            ),
        };
        warn(format_args!("a request for {self} is turned away: {why}"));
        Err(Some(cause))
    }

    fn report_none_left(&self) -> Cause {
        let Some(unresolved) = self.backends.iter().find(|it| !it.is_resolved()) else {
            warn(format_args!("no backend is in use among {self}"));
            return Cause::NoBackend;
        };
        let (service, cause) = (&unresolved.service, "its name does not resolve");
        let url = &service.url;
        service.count_failure(format_args!("cannot connect to the backend {url}: {cause}"));
        Cause::BackendUnresolved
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
