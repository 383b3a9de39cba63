//! Resumption: ties each ticket to the site and policy that it was made under.
//!
//! rustls resumes any session that opens and has the same server name. It does not look at the
//! client's certificate again, so that is done here, before rustls sees the session.

mod cache;
mod keys;

pub use keys::TicketKey;
pub(crate) use {cache::SessionCache, keys::TicketKeys};

use crate::client_auth::ClientVerifier;
use crate::rustls_internals::resumption;
use crate::{Pattern, Policy, Transport, ech};
use rustls::pki_types::UnixTime;
use rustls::server::{ProducesTickets, StoresServerSessions};
use sha2::{Digest, Sha256};
use std::sync::Arc;
use zeroize::Zeroizing;

/// For how many seconds a ticket is good.
const LIFETIME: u64 = 12 * 60 * 60;

/// A session holds the client's chain. A longer one gets no ticket, which must fit a ClientHello.
const MAX_SESSION_LEN: usize = 12 << 10;

/// What a ticket is good for: a hash of the site, its policy and the transport.
type Scope = [u8; 32];

/// One site's view of the ticket [`TicketKeys`], or of the [`SessionCache`].
#[derive(Debug)]
pub(crate) struct Scoped<T> {
    shared: Arc<T>,
    scope: Scope,
    clients: Option<Arc<ClientVerifier>>,
}

impl<T> Scoped<T> {
    /// A site is known by its first name, which other servers and later configurations share.
    pub(crate) fn new(
        shared: &Arc<T>,
        first_name: Option<&Pattern>,
        policy: &Policy,
        transport: Transport,
    ) -> Arc<Self> {
        let mut scope = Sha256::new_with_prefix([transport as u8]);
        scope.update(first_name.map(Pattern::to_string).unwrap_or_default());
        scope.update([0]);
        policy.hash(&mut scope);
        Arc::new(Self {
            shared: shared.clone(),
            scope: scope.finalize().into(),
            clients: policy.clients.clone(),
        })
    }

    fn admit(&self, mut session: Zeroizing<Vec<u8>>) -> Option<Vec<u8>> {
        if let Some(clients) = &self.clients
            && !clients.admits(Some(&resumption::client_chain(&session)?))
        {
            return None;
        }
        Some(std::mem::take(&mut session))
    }
}

impl ProducesTickets for Scoped<TicketKeys> {
    fn enabled(&self) -> bool {
        true
    }

    fn lifetime(&self) -> u32 {
        LIFETIME as u32
    }

    fn encrypt(&self, session: &[u8]) -> Option<Vec<u8>> {
        // Whoever saw the hello could keep its secret under a live key for ever, by renewals. The
        // client gets an empty ticket, and keeps its own (RFC 5077, section 3.3).
        if resumption::is_unproved_renewal(session) {
            return None;
        }
        let padded = ech::pad_session(session);
        let session = padded.as_ref().map_or(session, |padded| padded);
        self.shared.seal(&self.scope, session, now())
    }

    fn decrypt(&self, ticket: &[u8]) -> Option<Vec<u8>> {
        // A ticket forged with a stolen key must not be traded for one under the next.
        let mut session = match self.clients {
            Some(_) => self.shared.open_current(&self.scope, ticket, now()),
            None => self.shared.open(&self.scope, ticket, now()),
        }?;
        ech::unpad_session(&mut session);
        resumption::note_opened(&session);
        self.admit(session)
    }
}

impl StoresServerSessions for Scoped<SessionCache> {
    fn put(&self, id: Vec<u8>, session: Vec<u8>) -> bool {
        self.shared.put(&self.scope, &id, session.into(), now())
    }

    /// Only TLS 1.2 reads a session without using it up.
    fn get(&self, _: &[u8]) -> Option<Vec<u8>> {
        None
    }

    fn take(&self, id: &[u8]) -> Option<Vec<u8>> {
        self.admit(self.shared.take(&self.scope, id, now())?)
    }

    fn can_cache(&self) -> bool {
        true
    }
}

pub(crate) fn now() -> u64 {
    UnixTime::now().as_secs()
}

#[cfg(test)]
mod tests;
