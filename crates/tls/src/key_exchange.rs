//! X25519 and X25519MLKEM768 for rustls, through our providers.

use crate::rustls_internals::compressor::keeping_choice;
use manyshake_batch::exchange::{self, EphemeralKey, ExchangeError, Exchanged};
use rustls::crypto::aws_lc_rs::kx_group;
use rustls::crypto::{ActiveKeyExchange, CompletedKeyExchange, SharedSecret, SupportedKxGroup};
use rustls::ffdhe_groups::FfdheGroup;
use rustls::{Error, NamedGroup, PeerMisbehaved, ProtocolVersion};

#[derive(Debug)]
pub(crate) struct X25519;

impl SupportedKxGroup for X25519 {
    /// A server starts only in TLS 1.2.
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        Ok(Box::new(X25519Exchange(
            EphemeralKey::generate().map_err(error)?,
        )))
    }

    fn start_and_complete(&self, share: &[u8]) -> Result<CompletedKeyExchange, Error> {
        completed(self.name(), keeping_choice(|| exchange::x25519(share)))
    }

    fn ffdhe_group(&self) -> Option<FfdheGroup<'static>> {
        None
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::X25519
    }
}

#[derive(Debug)]
pub(crate) struct X25519MlKem768;

impl SupportedKxGroup for X25519MlKem768 {
    /// Only a client starts.
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        kx_group::X25519MLKEM768.start()
    }

    fn start_and_complete(&self, share: &[u8]) -> Result<CompletedKeyExchange, Error> {
        completed(
            self.name(),
            keeping_choice(|| exchange::x25519_mlkem768(share)),
        )
    }

    fn ffdhe_group(&self) -> Option<FfdheGroup<'static>> {
        None
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::X25519MLKEM768
    }

    fn usable_for_version(&self, version: ProtocolVersion) -> bool {
        version == ProtocolVersion::TLSv1_3
    }
}

struct X25519Exchange(EphemeralKey);

impl ActiveKeyExchange for X25519Exchange {
    fn complete(self: Box<Self>, share: &[u8]) -> Result<SharedSecret, Error> {
        let mut secret = self.0.agree(share).map_err(error)?;
        Ok(std::mem::take(&mut *secret).into())
    }

    fn pub_key(&self) -> &[u8] {
        self.0.share()
    }

    fn ffdhe_group(&self) -> Option<FfdheGroup<'static>> {
        None
    }

    fn group(&self) -> NamedGroup {
        NamedGroup::X25519
    }
}

fn completed(
    group: NamedGroup,
    result: Result<Exchanged, ExchangeError>,
) -> Result<CompletedKeyExchange, Error> {
    let Exchanged { share, mut secret } = result.map_err(error)?;
    Ok(CompletedKeyExchange {
        group,
        pub_key: share,
        secret: std::mem::take(&mut *secret).into(),
    })
}

fn error(error: ExchangeError) -> Error {
    match error {
        ExchangeError::BadShare => PeerMisbehaved::InvalidKeyShare.into(),
        // Blank, because rustls may pass the text on to the peer.
        ExchangeError::Failed => Error::General(String::new()),
    }
}
