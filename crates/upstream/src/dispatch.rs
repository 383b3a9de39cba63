//! Gets a request onto an HTTP connection to a backend, pooled or new.

use crate::affinity::cookie;
use crate::balancer::Balancer;
use crate::connection::BackendConnection;
use crate::endpoint::BackendEndpoint;
use crate::group::Upstream;
use crate::health::HealthStatus;
use crate::lease::{ConnectionHistory, Lease, Requirements};
use crate::pool::Pool;
use crate::record::{Tries, connect_cause, failure_cause};
use crate::settings::ConnectOptions;
use crate::url::Scheme;
use crate::worker_pools::Pools;
use manyshake_http::{Cause, Error, Request};
use std::io::{self, ErrorKind};
use std::time::Instant;
use tokio::time::timeout;

impl Upstream {
    /// Gives the head of `request` to the backend that its client is bound to, or else to the one
    /// whose turn it is, or the next that can be reached. The error is the status for the client, and why.
    pub async fn lease(
        &self,
        pools: &Pools,
        request: &mut Request,
        wanted: &mut Requirements<'_>,
    ) -> Result<Lease, (u16, Cause)> {
        if let Some(login) = &mut wanted.login {
            let private = wanted.requester.private;
            Box::pin(private.await_turn(&pools.private, login, request.version)).await;
        }
        wanted.criteria.tried.clear();
        let mut failure = (502, Cause::BackendUnreachable);
        loop {
            let balancer = pools.balancer(self);
            let (bound, signed_in) = take_signed_in(&balancer, request, wanted).unzip();
            wanted.criteria.bound =
                bound.or_else(|| self.named_by_cookie(&balancer, request, wanted));
            let selection = match self
                .select(pools, balancer, &wanted.criteria, wanted.site)
                .await
            {
                Ok(selection) => selection,
                Err(None) => return Err(failure),
                Err(Some(cause @ Cause::BackendUnresolved)) => return Err((502, cause)),
                Err(Some(cause)) => return Err((503, cause)),
            };
            let (pool, endpoint) = (&*selection.in_flight.pool, selection.endpoint());
            (wanted.tries.iter_mut()).for_each(|tries| tries.note_chosen(pool));
            let signed_in = signed_in.filter(|_| bound == Some(endpoint.number));
            let has_login = signed_in.is_some() || wanted.login.is_some();
            let pooled = signed_in.or_else(|| take_pooled(pool, request, wanted));
            let history = ConnectionHistory {
                is_reused: pooled.is_some(),
                has_login,
            };
            let connection = match pooled {
                Some(connection) => Ok(connection),
                // Boxed, since connecting is rare and its state is large.
                None => {
                    Box::pin(selection.attempt(open(pool, self.connect, request, wanted))).await
                }
            };
            if request.host.is_empty() && connection.is_ok() {
                request.host = endpoint.service.url.authority().into();
            }
            match connection.map(|connection| connection.start(request)) {
                Ok(Ok(active)) => {
                    wanted.tries.iter_mut().for_each(Tries::note_connected);
                    return Ok(Lease::new(
                        (active, history),
                        selection,
                        self,
                        request,
                        wanted,
                    ));
                }
                // It is valid HTTP/1.1 that HTTP/2 cannot express.
                Ok(Err(Error::Malformed(_))) => return Err((400, Cause::BadRequest)),
                Ok(Err(Error::TooLarge)) => return Err((431, Cause::HeadTooLarge)),
                Ok(Err(error)) => {
                    failure = (502, failure_cause(&error));
                    endpoint.report_failure(failure.1, error);
                }
                Err(error) if error.kind() == ErrorKind::TimedOut => {
                    failure = (504, connect_cause(&error))
                }
                Err(error) => failure = (502, connect_cause(&error)),
            }
            wanted.tries.iter_mut().for_each(Tries::note_unreachable);
            wanted.criteria.tried.push(endpoint.number);
        }
    }

    /// The address that the sticky cookie of `request` names, if that is in use.
    fn named_by_cookie(
        &self,
        balancer: &Balancer,
        request: &Request,
        wanted: &Requirements<'_>,
    ) -> Option<usize> {
        let value = cookie(request, &self.settings.sticky_cookie.as_ref()?.name)?;
        let mut peers = balancer.peers.iter();
        let peer = peers.find(|it| it.cookie.as_ref().is_some_and(|it| it.as_bytes() == value))?;
        let now = Instant::now();
        let is_up = peer.health().status(now) == HealthStatus::Up;
        let is_avoided = wanted.criteria.avoided.contains(&peer.number());
        (is_up && !is_avoided && !balancer.is_on_standby(peer, now)).then(|| peer.number())
    }
}

/// The connection on which the client has signed in, and the number of its address.
fn take_signed_in(
    balancer: &Balancer,
    request: &Request,
    wanted: &Requirements<'_>,
) -> Option<(usize, BackendConnection)> {
    let (requester, peers) = (&wanted.requester, &balancer.peers);
    let fit = |endpoint: &BackendEndpoint, connection: &BackendConnection| {
        let is_ours = peers.iter().any(|peer| peer.number() == endpoint.number);
        let is_up = peers.len() == 1 || endpoint.health.status(Instant::now()) == HealthStatus::Up;
        (is_ours && fits(endpoint, connection, request, wanted)).then_some(is_up)
    };
    (requester.private).take_signed_in(
        wanted.login.as_deref(),
        requester.is_proxy,
        &wanted.proxy_header,
        fit,
    )
}

fn fits(
    endpoint: &BackendEndpoint,
    connection: &BackendConnection,
    request: &Request,
    wanted: &Requirements<'_>,
) -> bool {
    let is_h2 = matches!(connection, BackendConnection::H2(_));
    wanted.may_reuse && (!is_h2 || endpoint.service.connector.may_use_h2(request, wanted.http1))
}

fn take_pooled(
    pool: &Pool,
    request: &Request,
    wanted: &Requirements<'_>,
) -> Option<BackendConnection> {
    if !wanted.may_reuse {
        return None;
    } else if pool.endpoint.service.connector.scheme == Scheme::FastCgi {
        pool.catch_up();
        return pool.fastcgi.take(request).map(BackendConnection::FastCgi);
    }
    let may_use_h2 = (pool.endpoint.service.connector).may_use_h2(request, wanted.http1);
    // An idle connection may be left from a request that needed HTTP/1.1, and gRPC fails on it.
    let needs_h2 = may_use_h2 && pool.prefers_h2.get();
    if !wanted.proxy_header.is_empty() {
        let fit = |is_h2| if is_h2 { may_use_h2 } else { !needs_h2 };
        return (wanted.requester.private).take_anonymous(
            &pool.endpoint,
            &wanted.proxy_header,
            fit,
        );
    }
    pool.catch_up();
    let shared = (may_use_h2 && wanted.may_share()).then(|| pool.find_shared());
    match shared.flatten() {
        None if !needs_h2 => pool.take_idle().map(BackendConnection::H1),
        shared => shared.map(BackendConnection::H2),
    }
}

async fn open(
    pool: &Pool,
    mut options: ConnectOptions,
    request: &Request,
    wanted: &Requirements<'_>,
) -> io::Result<BackendConnection> {
    let (address, connector) = (&pool.endpoint.address, &pool.endpoint.service.connector);
    options.timeout = wanted.connect_timeout.unwrap_or(options.timeout);
    let mut _turn = None;
    if connector.scheme == Scheme::H2c && wanted.may_reuse && wanted.may_share() {
        _turn = Some(timeout(options.timeout, pool.connecting.lock()).await?);
        if let Some(connection) = pool.find_shared() {
            return Ok(BackendConnection::H2(connection));
        }
    }
    let offers_h2 = connector.may_use_h2(request, wanted.http1);
    let connection = connector.open(address, &options, offers_h2, &wanted.proxy_header);
    let waiting = &pool.endpoint.waiting;
    let waiting = (connector.scheme == Scheme::FastCgi).then(|| waiting.join(Instant::now()));
    let mut connection = connection.await?;
    if let BackendConnection::FastCgi(connection) = &mut connection {
        connection.waiting = waiting;
    }
    if offers_h2 {
        (pool.prefers_h2).set(matches!(connection, BackendConnection::H2(_)));
    }
    if let BackendConnection::H2(connection) = &connection
        && wanted.may_share()
    {
        pool.put_shared(connection.clone());
    }
    Ok(connection)
}
