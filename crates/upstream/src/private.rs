//! The backend connections that belong to one client's connection.
//!
//! NTLM and Negotiate sign in a connection, not a request (RFC 4559, section 6). So one that has
//! carried such a login never goes back to the worker's pool. It is kept here between requests,
//! carries one at a time on HTTP/2 too, and closes with its client's connection. So does one that
//! has begun with a PROXY header, which names that client.

mod credentials;

pub use credentials::{Leg, is_challenge, is_credentials};

use crate::connection::BackendConnection;
use crate::endpoint::BackendEndpoint;
use manyshake_http::{Request, Version};
use std::cell::{OnceCell, RefCell};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::Notify;
use tokio::time::timeout;

/// The idle connections of one client, and so its logins under way.
const MOST_FOR_A_CLIENT: usize = 8;
/// A worker's idle connections beyond each client's first.
const MOST_EXTRA: usize = 512;
/// A challenge that has had no answer for this long gives way to a login that waits.
const ANSWER_TIME: Duration = Duration::from_secs(2);

/// Those of one client's connection. It allocates nothing until there is one.
#[derive(Default)]
pub struct PrivateConnections(OnceCell<Rc<PrivatePool>>);

#[derive(Default)]
struct PrivatePool {
    /// The most recently used last.
    idle: RefCell<Vec<IdleConnection>>,
    pending: Rc<PendingLogins>,
}

struct IdleConnection {
    endpoint: Arc<BackendEndpoint>,
    generation: usize,
    connection: BackendConnection,
    /// What it began with. That can differ between the sites that one client's connection reaches.
    proxy_header: Vec<u8>,
    since: Instant,
    has_login: bool,
    /// The login whose next leg it waits for.
    challenged: Option<Login>,
    _extra: Option<Rc<()>>,
}

/// A request that carries a login.
pub struct Login {
    leg: Leg,
    /// No leg names its challenge, but a client repeats the request that got it. This is its hash.
    key: u64,
    turn: Option<LoginGuard>,
}

/// The keys of the NTLM logins under way. Two with one key could not be told apart.
#[derive(Default)]
struct PendingLogins {
    keys: RefCell<Vec<u64>>,
    changed: Notify,
}

struct LoginGuard(u64, Rc<PendingLogins>);

impl Drop for LoginGuard {
    fn drop(&mut self) {
        self.1.keys.borrow_mut().retain(|&key| key != self.0);
        self.1.changed.notify_waiters();
    }
}

impl Login {
    pub(crate) fn of(request: &Request) -> Option<Self> {
        let leg = Leg::of(&request.fields)?;
        let mut hasher = DefaultHasher::new();
        let user = request.fields.get("x-forwarded-for");
        (&request.method, &request.host, &request.target, user).hash(&mut hasher);
        Some(Self {
            leg,
            key: hasher.finish(),
            turn: None,
        })
    }
}

impl PrivateConnections {
    fn private(&self, pools: &PrivatePools) -> &PrivatePool {
        self.0.get_or_init(|| {
            let private = Rc::default();
            (pools.clients.borrow_mut()).push(Rc::downgrade(&private));
            private
        })
    }

    /// Waits until `login` cannot be mixed up with another of this client's.
    pub(crate) async fn await_turn(
        &self,
        pools: &PrivatePools,
        login: &mut Login,
        version: Version,
    ) {
        if login.turn.is_some() {
            return;
        }
        let private = self.private(pools);
        let (pending, key) = (&private.pending, login.key);
        // On HTTP/1 no other request is under way that could bring an answer.
        let patience = match version {
            Version::Http10 | Version::Http11 => Duration::ZERO,
            Version::Http2 | Version::Http3 => ANSWER_TIME,
        };
        let must_wait = || {
            let keys = pending.keys.borrow();
            match login.leg {
                Leg::Opening => keys.contains(&key) || keys.len() >= MOST_FOR_A_CLIENT,
                // The client may answer a challenge before the end of its response.
                _ => keys.contains(&key) && !private.idle.borrow().iter().any(|it| it.awaits(key)),
            }
        };
        while must_wait() {
            if login.leg == Leg::Opening {
                for idle in private.idle.borrow_mut().iter_mut() {
                    (idle.challenged).take_if(|_| idle.since.elapsed() >= patience);
                }
            }
            if must_wait() {
                let _ = timeout(ANSWER_TIME / 4, pending.changed.notified()).await;
            }
        }
        if login.leg == Leg::Opening {
            pending.keys.borrow_mut().push(key);
            login.turn = Some(LoginGuard(key, pending.clone()));
        }
    }

    /// The signed-in connection that a request should have, and the number of its address. Of
    /// those that could serve, `fit` tells whether the address is in use. If the client
    /// `is_proxy`, its requests may be any user's, so only a challenge's answer gets one.
    pub(crate) fn take_signed_in(
        &self,
        login: Option<&Login>,
        is_proxy: bool,
        proxy_header: &[u8],
        fit: impl Fn(&BackendEndpoint, &BackendConnection) -> Option<bool>,
    ) -> Option<(usize, BackendConnection)> {
        let idle = &mut *self.0.get()?.idle.borrow_mut();
        idle.retain_mut(IdleConnection::is_usable);
        let rank = |(position, idle): (usize, &IdleConnection)| {
            let may_serve = idle.has_login && idle.proxy_header == proxy_header;
            let is_in_use = fit(&idle.endpoint, &idle.connection).filter(|_| may_serve)?;
            let rank = match (login, &idle.challenged) {
                (Some(login), _) if login.leg != Leg::Opening && idle.awaits(login.key) => 2,
                _ if is_proxy => return None,
                (Some(login), Some(_)) if login.leg == Leg::Answer => 1,
                (_, None) if is_in_use => 0,
                _ => return None,
            };
            Some((rank, position))
        };
        let (_, position) = idle.iter().enumerate().filter_map(rank).max()?;
        let taken = idle.remove(position);
        Some((taken.endpoint.number, taken.connection))
    }

    /// One to `endpoint` that has carried no login. `fit` is told whether it is HTTP/2.
    pub(crate) fn take_anonymous(
        &self,
        endpoint: &BackendEndpoint,
        proxy_header: &[u8],
        fit: impl Fn(bool) -> bool,
    ) -> Option<BackendConnection> {
        let idle = &mut *self.0.get()?.idle.borrow_mut();
        let position = idle.iter_mut().rposition(|it| {
            let is_h2 = matches!(it.connection, BackendConnection::H2(_));
            let is_alike = it.endpoint.number == endpoint.number && it.proxy_header == proxy_header;
            is_alike && !it.has_login && fit(is_h2) && it.is_usable()
        })?;
        Some(idle.remove(position).connection)
    }

    pub(crate) fn put(
        &self,
        pools: &PrivatePools,
        endpoint: &Arc<BackendEndpoint>,
        (connection, proxy_header): (BackendConnection, Vec<u8>),
        has_login: bool,
        challenged: Option<Login>,
    ) {
        let private = self.private(pools);
        let (idle, extra) = (&mut *private.idle.borrow_mut(), &pools.extra);
        let is_full = idle.len() >= MOST_FOR_A_CLIENT || Rc::strong_count(extra) > MOST_EXTRA;
        if is_full && !idle.is_empty() {
            match idle.iter().position(|idle| idle.challenged.is_none()) {
                Some(oldest) => drop(idle.remove(oldest)),
                None if challenged.is_some() => drop(idle.remove(0)),
                None => return,
            }
        }
        idle.push(IdleConnection {
            endpoint: endpoint.clone(),
            generation: endpoint.health.generation(),
            has_login,
            connection,
            proxy_header,
            since: Instant::now(),
            challenged,
            _extra: (!idle.is_empty()).then(|| extra.clone()),
        });
        private.pending.changed.notify_waiters();
    }
}

impl IdleConnection {
    fn awaits(&self, key: u64) -> bool {
        (self.challenged.as_ref()).is_some_and(|login| login.key == key)
    }

    fn is_usable(&mut self) -> bool {
        let is_current = self.endpoint.health.generation() == self.generation;
        is_current && !self.endpoint.is_withdrawn() && self.connection.is_reusable()
    }
}

/// A worker's clients that have had such a connection.
#[derive(Default)]
pub(crate) struct PrivatePools {
    clients: RefCell<Vec<Weak<PrivatePool>>>,
    /// Each connection that counts towards [`MOST_EXTRA`] holds a clone.
    extra: Rc<()>,
}

impl PrivatePools {
    /// As [`crate::Pools::sweep`].
    pub(crate) fn sweep(&self, now: Instant, limit: Duration) {
        let sweep = |private: Rc<PrivatePool>| {
            let idle = &mut *private.idle.borrow_mut();
            idle.retain_mut(|idle| now - idle.since < limit && idle.is_usable());
        };
        (self.clients.borrow_mut()).retain(|client| client.upgrade().map(sweep).is_some());
    }
}
