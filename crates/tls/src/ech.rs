//! Encrypted Client Hello (RFC 9849), for a server that is both the client-facing one and the
//! backend.
//!
//! rustls has no such server, so it is added from outside. [`crate::Sites::open_ech`] replaces the outer hello
//! with the inner one, which chooses the site and is all that rustls sees. Three of rustls's
//! answers then need `edits`, made alike in its transcript and on the wire; the hooks for that
//! are in `rustls_internals`.

mod edits;
mod hello;
mod key;
mod tickets;

pub(crate) use edits::{ENCRYPTED_EXTENSIONS, MessageEdits};
pub(crate) use key::MAX_CONFIGS_LEN;
pub use key::{EchKey, EchKeyError};
pub(crate) use tickets::{pad_session, unpad_session};

use crate::ClientHello;
use crate::record::Alert;
use hello::{EchOffer, OuterHello};
use manyshake_os::fiber;
use rustls::crypto::hpke::HpkeOpener;
use std::sync::Arc;

/// The keys that are live, of which there is at least one.
pub(crate) struct EchKeys {
    keys: Vec<Arc<EchKey>>,
    retry_configs: Arc<[u8]>,
    /// The most that any site sends of certificates, and of what goes with them.
    credentials_len: usize,
}

impl EchKeys {
    /// The first key is the one offered to clients that have none of these.
    pub(crate) fn new(keys: &[Arc<EchKey>], credentials_len: usize) -> Option<Self> {
        Some(Self {
            retry_configs: keys.first()?.config_list().into(),
            keys: keys.into(),
            credentials_len,
        })
    }

    /// If `hello` has an inner one that a key opens, puts that in its place. `None` if it does not
    /// offer ECH (section 7.1).
    pub(crate) fn open(&self, hello: &mut ClientHello) -> Result<Option<Ech>, Alert> {
        let Some(outer) = OuterHello::parse(hello.message())? else {
            return Ok(None);
        };
        let Some((opener, encoded)) = self.decrypt(&outer) else {
            return Ok(Some(Ech {
                context: None,
                edits: Some(Box::new(MessageEdits::rejected(self.retry_configs.clone()))),
            }));
        };
        let EchOffer {
            suite, config_id, ..
        } = outer.offer;
        *hello = outer.inner(&encoded)?;
        Ok(Some(Ech {
            context: Some(HpkeContext {
                opener,
                suite,
                config_id,
            }),
            edits: Some(Box::new(MessageEdits::accepted(
                hello,
                self.credentials_len,
            ))),
        }))
    }

    /// Identifiers may collide, so every configuration that has the client's is tried.
    fn decrypt(&self, outer: &OuterHello<'_>) -> Option<(Box<dyn HpkeOpener>, Vec<u8>)> {
        let mut openers = self.keys.iter().flat_map(|key| key.openers(&outer.offer));
        openers.find_map(|mut opener| {
            let encoded = opener.open(&outer.aad(), outer.offer.payload).ok()?;
            Some((opener, encoded))
        })
    }
}

/// One handshake whose client has offered ECH, in earnest or as GREASE.
///
/// Every call into its rustls connection goes through [`Self::during`], and whatever that
/// connection writes without record protection through [`Self::patch`].
pub struct Ech {
    /// `None` if ECH is rejected.
    context: Option<HpkeContext>,
    /// `None` only while they are lent to the fiber, for the hooks.
    edits: Option<Box<MessageEdits>>,
}

/// What the first hello fixes for a second one.
struct HpkeContext {
    opener: Box<dyn HpkeOpener>,
    suite: [u8; 4],
    config_id: u8,
}

impl Ech {
    /// Whether the handshake is with the inner hello.
    pub fn is_accepted(&self) -> bool {
        self.context.is_some()
    }

    /// Runs `call`, which may suspend its fiber, with this handshake's edits in force.
    pub fn during<T>(&mut self, call: impl FnOnce() -> T) -> T {
        fiber::lend(&mut self.edits, call)
    }

    /// Edits the handshake messages that rustls has just written from `start` on.
    pub fn patch(&mut self, output: &mut Vec<u8>, start: usize) {
        if let Some(edits) = &mut self.edits {
            edits.patch(output, start);
        }
    }

    /// How many bytes hide the length of the server's `flight`, where no record does that.
    pub fn padding(&self, flight: &[u8]) -> usize {
        self.edits.as_ref().map_or(0, |edits| edits.padding(flight))
    }

    /// Whether the client's next message must go through [`Self::open_second`].
    pub fn awaits_second_hello(&self) -> bool {
        self.edits.as_ref().is_some_and(|edits| edits.is_retrying())
    }

    /// The inner hello of the answer to a HelloRetryRequest (section 7.1.1).
    pub fn open_second(&mut self, hello: &ClientHello) -> Result<ClientHello, Alert> {
        let (Some(context), Some(edits)) = (&mut self.context, &mut self.edits) else {
            return Err(Alert::InternalError);
        };
        let outer = OuterHello::parse(hello.message())?.ok_or(Alert::MissingExtension)?;
        let offer = &outer.offer;
        if (offer.suite, offer.config_id) != (context.suite, context.config_id)
            || !offer.enc.is_empty()
        {
            return Err(Alert::IllegalParameter);
        }
        let encoded = context.opener.open(&outer.aad(), offer.payload);
        let inner = outer.inner(&encoded.map_err(|_| Alert::DecryptError)?)?;
        edits.follow(&inner);
        Ok(inner)
    }
}

/// The number of the extension, which is also the version of a configuration.
const ENCRYPTED_CLIENT_HELLO: u16 = 0xfe0d;

/// `bytes` behind their length, which the caller knows to fit.
fn vector<const LENGTH_BYTES: usize>(bytes: &[u8]) -> Vec<u8> {
    let len = (bytes.len() as u32).to_be_bytes();
    [&len[len.len() - LENGTH_BYTES..], bytes].concat()
}

fn extension(kind: u16, data: &[u8]) -> Vec<u8> {
    [&kind.to_be_bytes()[..], &vector::<2>(data)].concat()
}

fn message(kind: u8, body: &[u8]) -> Vec<u8> {
    [&[kind][..], &vector::<3>(body)].concat()
}

#[cfg(test)]
mod tests;
