//! One handshake under QUIC. It gathers the ClientHello, has the site chosen, and replays the hello
//! into that site's configuration. rustls's state is dropped as soon as the handshake is over.

use super::keys::{HeaderKeys, KeyFactory};
use super::{FailedHandshake, HandshakeData, HasSites};
use crate::cipher::{Cipher, Ciphers};
use crate::ech::Ech;
use crate::hello::{CLIENT_HELLO, MAX_BODY_LEN, MESSAGE_HEADER_LEN};
use crate::record::Alert;
use crate::{ClientHello, HandshakeError, HelloError, Negotiated, Transport};
use manyshake_quic_proto::TransportError;
use manyshake_quic_proto::crypto::{self, KeyPair, PacketKey};
use rustls::AlertDescription;
use rustls::quic::{KeyChange, Secrets, ServerConnection, Space, Version};
use std::sync::Arc;

pub(super) struct QuicSession {
    ciphers: Ciphers,
    state: State,
    pub(super) data: Option<Box<HandshakeData>>,
    /// For key updates.
    next: Option<(KeyFactory, Secrets, HeaderKeys)>,
}

enum State {
    ReadingHello(Box<ReadingHello>),
    Handshaking(Box<Handshaking>),
    Failed(Box<FailedHandshake>),
    Over,
}

/// What the client is told, and why if that is known.
struct Refusal(TransportError, Option<Box<HandshakeError>>);

impl From<TransportError> for Refusal {
    fn from(error: TransportError) -> Self {
        Self(error, None)
    }
}

struct ReadingHello {
    sites: Arc<dyn HasSites>,
    parameters: Vec<u8>,
    message: Vec<u8>,
    /// Stays here if it is refused.
    hello: Option<ClientHello>,
}

struct Handshaking {
    tls: ServerConnection,
    /// The encryption level that the client's next bytes come in.
    space: Space,
    /// The site and its hello, until they go into [`HandshakeData`].
    choice: Option<(usize, ClientHello)>,
    ech: Option<Ech>,
    /// The outer hello that answers a HelloRetryRequest, as far as it has come.
    second_hello: Vec<u8>,
}

impl QuicSession {
    pub(super) fn new(sites: Arc<dyn HasSites>, parameters: Vec<u8>) -> Self {
        Self {
            ciphers: sites.sites().ciphers(),
            state: State::ReadingHello(Box::new(ReadingHello {
                sites,
                parameters,
                message: Vec::new(),
                hello: None,
            })),
            data: None,
            next: None,
        }
    }

    pub(super) fn take_failure(&mut self) -> Box<FailedHandshake> {
        let hello = match &mut self.state {
            State::Failed(failure) => return std::mem::take(failure),
            State::ReadingHello(reading) => reading.hello.take(),
            State::Handshaking(handshaking) => handshaking.choice.take().map(|(_, hello)| hello),
            State::Over => None,
        };
        Box::new(FailedHandshake { hello, error: None })
    }

    fn try_read(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        match &mut self.state {
            State::ReadingHello(reading) => {
                if let Some(hello) = read_hello(&mut reading.message, bytes)? {
                    self.state = State::Handshaking(Box::new(reading.start(hello)?));
                }
                Ok(())
            }
            State::Handshaking(handshaking) => handshaking.read(bytes),
            // QUIC has no KeyUpdate, and no authentication after the handshake.
            State::Failed(_) | State::Over => {
                let why = "a TLS message after the handshake";
                Err(refusal(AlertDescription::UnexpectedMessage, why).into())
            }
        }
    }

    fn tls(&self) -> Option<&ServerConnection> {
        match &self.state {
            State::Handshaking(handshaking) => Some(&handshaking.tls),
            _ => None,
        }
    }

    fn factory(&self) -> Option<KeyFactory> {
        let suite = self.tls()?.negotiated_cipher_suite()?.suite();
        Some(KeyFactory(self.ciphers, Cipher::of(suite)?))
    }
}

impl ReadingHello {
    /// The hello goes in here.
    fn start(&mut self, hello: ClientHello) -> Result<Handshaking, Refusal> {
        let hello = self.hello.insert(hello);
        let ech = self.sites.open_ech(hello).map_err(malformed)?;
        let is_ech = ech.as_ref().is_some_and(Ech::is_accepted);
        let choice = self.sites.sites().choose(hello, Transport::Quic);
        let choice = choice.map_err(|error| without_reason(refusal_of(error), is_ech))?;
        let parameters = std::mem::take(&mut self.parameters);
        let tls = ServerConnection::new(choice.config, Version::V1, parameters);
        let mut handshaking = Handshaking {
            tls: tls.map_err(|error| refusal(AlertDescription::InternalError, error))?,
            space: Space::Initial,
            choice: None,
            ech,
            second_hello: Vec::new(),
        };
        handshaking.read(hello.message())?;
        handshaking.choice = self.hello.take().map(|hello| (choice.site, hello));
        Ok(handshaking)
    }
}

impl Handshaking {
    /// All of the client's handshake bytes go in here. It may suspend the fiber.
    fn read(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        let Some(ech) = self.ech.as_mut().filter(|ech| ech.awaits_second_hello()) else {
            return self.show(bytes);
        };
        let Some(outer) = read_hello(&mut self.second_hello, bytes)? else {
            return Ok(());
        };
        let inner = ech.open_second(&outer).map_err(HandshakeError::SecondHello);
        self.show(inner.map_err(refusal_of)?.message())
    }

    fn show(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        let mut step = || self.tls.read_hs_in_space(bytes, self.space);
        let (result, is_ech) = match &mut self.ech {
            Some(ech) => (ech.during(step), ech.is_accepted()),
            None => (step(), false),
        };
        let refuse = |error: HandshakeError| match self.tls.alert() {
            Some(alert) => Refusal(refusal(alert, &error), Some(error.into())),
            None => refusal_of(error),
        };
        result.map_err(|error| without_reason(refuse(error.into()), is_ech))
    }

    /// All of ours come out here, up to the next change of keys.
    fn write(&mut self, output: &mut Vec<u8>) -> Option<KeyChange> {
        let start = output.len();
        let change = self.tls.write_hs(output);
        if let Some(ech) = &mut self.ech {
            ech.patch(output, start);
        }
        change.inspect(|_| self.space = Space::Handshake)
    }

    fn take_data(&mut self) -> Option<Box<HandshakeData>> {
        // Before then a client's certificate has not been verified.
        if self.tls.is_handshaking() && self.tls.zero_rtt_keys().is_none() {
            return None;
        }
        let (site, hello) = self.choice.take()?;
        let negotiated = Negotiated::new(&self.tls)?;
        Some(Box::new(HandshakeData {
            site,
            hello,
            negotiated,
        }))
    }
}

impl crypto::TlsHandshake for QuicSession {
    fn read(&mut self, bytes: &[u8]) -> Result<(), TransportError> {
        if let Err(Refusal(told, error)) = self.try_read(bytes) {
            if self.is_handshaking() {
                let mut failure = self.take_failure();
                failure.error = error.map(|error| *error);
                self.state = State::Failed(failure);
            }
            return Err(told);
        }
        if let State::Handshaking(handshaking) = &mut self.state
            && let Some(data) = handshaking.take_data()
        {
            self.data = Some(data);
        }
        Ok(())
    }

    fn write(&mut self, output: &mut Vec<u8>) -> Option<KeyPair> {
        let State::Handshaking(handshaking) = &mut self.state else {
            return None;
        };
        let Some(change) = handshaking.write(output) else {
            // The tickets were the last to come out.
            if !handshaking.tls.is_handshaking() {
                self.state = State::Over;
            }
            return None;
        };
        let factory = self.factory()?;
        Some(match change {
            KeyChange::Handshake { keys } => factory.both(keys).0,
            KeyChange::OneRtt { keys, next } => {
                let (keys, masks) = factory.both(keys);
                self.next = Some((factory, next, masks));
                keys
            }
        })
    }

    fn padding(&self, flight: &[u8]) -> usize {
        match &self.state {
            State::Handshaking(handshaking) => handshaking
                .ech
                .as_ref()
                .map_or(0, |ech| ech.padding(flight)),
            _ => 0,
        }
    }

    fn peer_parameters(&self) -> Option<&[u8]> {
        self.tls()?.quic_transport_parameters()
    }

    fn early_key(&self) -> Option<Box<dyn PacketKey>> {
        Some(self.factory()?.one(self.tls()?.zero_rtt_keys()?))
    }

    fn next_keys(&mut self) -> Option<KeyPair> {
        let (factory, secrets, masks) = self.next.as_mut()?;
        Some(factory.next(secrets.next_packet_keys(), masks))
    }

    fn is_handshaking(&self) -> bool {
        match &self.state {
            State::ReadingHello(_) | State::Failed(_) => true,
            State::Handshaking(handshaking) => handshaking.tls.is_handshaking(),
            State::Over => false,
        }
    }
}

/// Adds `bytes` to `message`, and takes the hello out of it once that is whole.
fn read_hello(message: &mut Vec<u8>, bytes: &[u8]) -> Result<Option<ClientHello>, TransportError> {
    message.extend_from_slice(bytes);
    let Some(&[kind, a, b, c]) = message.first_chunk() else {
        return Ok(None);
    };
    let body_len = u32::from_be_bytes([0, a, b, c]) as usize;
    let len = MESSAGE_HEADER_LEN + body_len;
    if body_len > MAX_BODY_LEN {
        return Err(refusal(AlertDescription::DecodeError, HelloError::NotTls));
    } else if kind != CLIENT_HELLO || message.len() > len {
        return Err(refusal(
            AlertDescription::UnexpectedMessage,
            HelloError::NotTls,
        ));
    } else if message.len() < len {
        return Ok(None);
    }
    let hello = ClientHello::parse(std::mem::take(message));
    hello.map(Some).map_err(malformed)
}

fn malformed(error: HelloError) -> TransportError {
    refusal(error.alert().unwrap_or(Alert::DecodeError) as u8, error)
}

/// An observer can read the first packets, so they say no more of a hidden site than the alert.
fn without_reason(mut error: Refusal, is_ech: bool) -> Refusal {
    if is_ech {
        error.0.reason = "".into();
    }
    error
}

fn refusal_of(error: HandshakeError) -> Refusal {
    let alert = error.alert().unwrap_or(Alert::InternalError);
    Refusal(refusal(alert as u8, &error), Some(error.into()))
}

/// The peer is told `why`.
fn refusal(alert: impl Into<u8>, why: impl ToString) -> TransportError {
    TransportError::alert(alert.into(), why.to_string())
}
