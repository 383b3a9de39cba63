//! Sessions that are kept on the server and resume once, so that early data cannot be replayed
//! (RFC 8446, section 8.1).

use super::{LIFETIME, MAX_SESSION_LEN, Scope};
use std::collections::HashMap;
use std::fmt;
use std::sync::{Mutex, MutexGuard};
use zeroize::Zeroizing;

const SHARDS: usize = 16;
/// What the whole store may take. The oldest sessions make way.
pub(super) const MAX_BYTES: usize = 32 << 20;
/// What an entry takes besides its session, in a table that has just doubled.
const ENTRY_BYTES: usize = 256;

/// rustls draws these at random.
type SessionId = [u8; 32];

/// One for the process: a client's next connection may reach any worker.
#[derive(Default)]
pub(crate) struct SessionCache([Mutex<Shard>; SHARDS]);

/// When `young` is full, `old` is dropped and `young` takes its place.
#[derive(Default)]
struct Shard {
    young: HashMap<SessionId, CachedSession>,
    young_bytes: usize,
    old: HashMap<SessionId, CachedSession>,
}

struct CachedSession {
    scope: Scope,
    expires: u64,
    session: Zeroizing<Vec<u8>>,
}

impl CachedSession {
    fn bytes(&self) -> usize {
        ENTRY_BYTES + self.session.capacity()
    }
}

impl SessionCache {
    pub(super) fn put(
        &self,
        scope: &Scope,
        id: &[u8],
        session: Zeroizing<Vec<u8>>,
        now: u64,
    ) -> bool {
        let Some((id, mut shard)) = self.shard(id).filter(|_| session.len() <= MAX_SESSION_LEN)
        else {
            return false;
        };
        let entry = CachedSession {
            scope: *scope,
            expires: now + LIFETIME,
            session,
        };
        if shard.young_bytes + entry.bytes() > MAX_BYTES / SHARDS / 2 {
            shard.old = std::mem::take(&mut shard.young);
            shard.young_bytes = 0;
        }
        shard.young_bytes += entry.bytes();
        shard.young.insert(id, entry);
        true
    }

    pub(super) fn take(&self, scope: &Scope, id: &[u8], now: u64) -> Option<Zeroizing<Vec<u8>>> {
        let (id, mut shard) = self.shard(id)?;
        let young = shard.young.remove(&id);
        shard.young_bytes -= young.as_ref().map_or(0, CachedSession::bytes);
        let entry = young.or_else(|| shard.old.remove(&id))?;
        (entry.scope == *scope && now < entry.expires).then_some(entry.session)
    }

    fn shard(&self, id: &[u8]) -> Option<(SessionId, MutexGuard<'_, Shard>)> {
        let id = SessionId::try_from(id).ok()?;
        Some((id, self.0[usize::from(id[0]) % SHARDS].lock().ok()?))
    }
}

impl fmt::Debug for SessionCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SessionCache")
    }
}
