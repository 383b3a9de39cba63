//! Finds the connection that a client's stateless reset is for. That has none of our IDs, and may
//! come to any worker (RFC 9000, section 10.3.1).

use crate::cids::ConnectionHandle;
use manyshake_quic_proto::ResetToken;
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Only a connection that has moved on from the client's first ID is here.
#[derive(Default)]
pub(crate) struct ResetRoutes {
    /// Tokens are looked up by a keyed hash, so that the time taken tells nothing of them.
    hasher: RandomState,
    routes: Mutex<HashMap<u64, ConnectionHandle>>,
    has_any: AtomicBool,
}

impl ResetRoutes {
    /// Has `handle` found by `new` in place of `old`.
    pub(crate) fn replace(
        &self,
        handle: ConnectionHandle,
        old: Option<(SocketAddr, ResetToken)>,
        new: Option<(SocketAddr, ResetToken)>,
    ) {
        let [old, new] = [old, new].map(|route| route.map(|it| self.hasher.hash_one(it)));
        let mut routes = self.lock();
        if let Some(old) = old.filter(|old| routes.get(old) == Some(&handle)) {
            routes.remove(&old);
        }
        routes.extend(new.map(|new| (new, handle)));
        self.has_any.store(!routes.is_empty(), Relaxed);
    }

    pub(crate) fn find(&self, peer: SocketAddr, datagram: &[u8]) -> Option<ConnectionHandle> {
        let token: ResetToken = *datagram
            .last_chunk()
            .filter(|_| self.has_any.load(Relaxed))?;
        let key = self.hasher.hash_one((peer, token));
        self.lock().get(&key).copied()
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<u64, ConnectionHandle>> {
        self.routes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
