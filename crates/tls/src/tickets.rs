//! Resumption: ties each ticket to the site and policy that it was made under.
//!
//! rustls resumes any session that opens and has the same server name. It does not look at the
//! client's certificate again, so that is done here, before rustls sees the session.

mod keys;
mod store;

pub use keys::TicketKey;
pub(crate) use {keys::Keys, store::Store};

use crate::clients::{ClientChain, Clients};
use crate::hello::Reader;
use crate::{Pattern, Policy, Transport, ech};
use rustls::pki_types::UnixTime;
use rustls::server::{ProducesTickets, StoresServerSessions};
use sha2::{Digest, Sha256};
use std::cell::Cell;
use std::sync::Arc;
use zeroize::Zeroizing;

/// For how many seconds a ticket is good.
const LIFETIME: u64 = 12 * 60 * 60;

/// A session holds the client's chain. A longer one gets no ticket, which must fit a ClientHello.
const MAX_SESSION_LEN: usize = 12 << 10;

thread_local! {
    /// The [`tls12_secret`] of the last session that this thread resumed.
    static RESUMED: Cell<Option<[u8; 32]>> = const { Cell::new(None) };
}

/// What a ticket is good for: a hash of the site, its policy and the transport.
type Scope = [u8; 32];

/// One site's view of the ticket [`Keys`], or of the [`Store`].
#[derive(Debug)]
pub(crate) struct Bound<T> {
    shared: Arc<T>,
    scope: Scope,
    clients: Option<Arc<Clients>>,
}

impl<T> Bound<T> {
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
            && !clients.admits(Some(&client_chain(&session)?))
        {
            return None;
        }
        Some(std::mem::take(&mut session))
    }
}

impl ProducesTickets for Bound<Keys> {
    fn enabled(&self) -> bool {
        true
    }

    fn lifetime(&self) -> u32 {
        LIFETIME as u32
    }

    fn encrypt(&self, session: &[u8]) -> Option<Vec<u8>> {
        // rustls renews a TLS 1.2 ticket in the step that opened it, before the client has proved
        // anything. Whoever saw the hello could so keep its secret under a live key for ever. The
        // client gets an empty ticket, and keeps its own (RFC 5077, section 3.3).
        if RESUMED
            .take()
            .is_some_and(|resumed| Some(resumed) == tls12_secret(session))
        {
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
        RESUMED.set(tls12_secret(&session));
        self.admit(session)
    }
}

impl StoresServerSessions for Bound<Store> {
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

/// Finds the chain, which may be empty, in rustls's encoding of a session. rustls does not promise
/// that encoding, so all of it is read: if it changes, guarded sites stop resuming, and tests fail.
fn client_chain(session: &[u8]) -> Option<ClientChain> {
    let session = &mut Reader(session);
    let _server_name = optional::<1>(session)?;
    let _version_and_suite = session.take(4)?;
    let _secret = session.vector::<1>()?;
    let _is_extended = session.take(1)?;
    let mut certificates = optional::<3>(session)?;
    let _protocol = optional::<1>(session)?;
    let _application_data = session.vector::<2>()?;
    let _time_and_age_offset = session.take(12)?;
    let mut chain = Vec::new();
    while !certificates.0.is_empty() {
        chain.push(certificates.vector::<3>()?.0.to_vec().into());
    }
    session.0.is_empty().then_some(ClientChain(chain))
}

/// A hash of the master secret, if `session` is one of TLS 1.2.
fn tls12_secret(session: &[u8]) -> Option<[u8; 32]> {
    let session = &mut Reader(session);
    let _server_name = optional::<1>(session)?;
    let [3, 3, ..] = session.take(4)? else {
        return None;
    };
    Some(Sha256::digest(session.vector::<1>()?.0).into())
}

fn optional<'a, const LENGTH_BYTES: usize>(reader: &mut Reader<'a>) -> Option<Reader<'a>> {
    match reader.number::<1>()? {
        0 => Some(Reader(&[])),
        1 => reader.vector::<LENGTH_BYTES>(),
        _ => None,
    }
}

#[cfg(test)]
mod tests;
