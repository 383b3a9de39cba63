//! A client that sends any record it is told to, and predicts ours, with rustls's own encrypters.

use crate::record::{APPLICATION_DATA, HANDSHAKE};
use crate::testing::{NAME, accept, client_config, records};
use crate::{RecordLayer, Sites};
use rustls::ConnectionTrafficSecrets as Secrets;
use rustls::ProtocolVersion;
use rustls::SupportedCipherSuite as Suite;
use rustls::client::{ClientConnectionData, UnbufferedClientConnection};
use rustls::crypto::cipher::{MessageEncrypter, OutboundPlainMessage};
use rustls::kernel::KernelConnection;
use rustls::unbuffered::ConnectionState;
use std::sync::Arc;

const KEY_UPDATE: u8 = 24;

pub struct Peer {
    schedule: KernelConnection<ClientConnectionData>,
    own: Encrypter,
    servers: Encrypter,
}

impl Peer {
    pub fn connect(sites: &Sites, suite: Suite) -> (Self, Box<RecordLayer>) {
        let (peer, session, unread) = Self::connect_and_send(sites, suite, |_| vec![]);
        assert_eq!(unread, b"");
        (peer, session)
    }

    /// What `behind` returns arrives together with the client's Finished, where that ends the
    /// handshake. Also returns what the server's handshake left unread.
    pub fn connect_and_send(
        sites: &Sites,
        suite: Suite,
        behind: impl FnOnce(&mut Self) -> Vec<u8>,
    ) -> (Self, Box<RecordLayer>, Vec<u8>) {
        let config = Arc::new(client_config(&[suite]));
        let mut client = UnbufferedClientConnection::new(config, NAME.try_into().unwrap()).unwrap();
        let mut handshake = accept(sites, &answer(&mut client, vec![]));
        while client.is_handshaking() {
            handshake.advance().unwrap();
            let flight = answer(&mut client, handshake.take_output());
            handshake.receive(&flight);
        }
        let (secrets, schedule) = client.dangerous_into_kernel_connection().unwrap();
        let mut peer = Self {
            schedule,
            own: Encrypter::new(suite, secrets.tx),
            servers: Encrypter::new(suite, secrets.rx),
        };
        handshake.receive(&behind(&mut peer));
        assert!(handshake.advance().unwrap());
        let tickets = handshake.take_output();
        peer.servers.skip(records(&tickets).len() as u64);
        let established = handshake.finish().unwrap();
        (peer, established.session, established.unread)
    }

    pub fn record(&mut self, kind: u8, content: &[u8]) -> Vec<u8> {
        self.own.encrypt(kind, content)
    }

    pub fn data(&mut self, content: &[u8]) -> Vec<u8> {
        self.record(APPLICATION_DATA, content)
    }

    /// A TLS 1.3 record with at least one byte of padding, which rustls takes for the type.
    pub fn padded(&mut self, kind: u8, content: &[u8], padding: usize) -> Vec<u8> {
        self.record(0, &[content, &[kind], &vec![0; padding - 1]].concat())
    }

    /// The server's next record, if it holds `content`.
    pub fn expect(&mut self, kind: u8, content: &[u8]) -> Vec<u8> {
        self.servers.encrypt(kind, content)
    }

    /// The server's KeyUpdate. Later records are expected under its next key.
    pub fn expect_key_update(&mut self) -> Vec<u8> {
        let record = self.expect(HANDSHAKE, &[KEY_UPDATE, 0, 0, 1, 0]);
        let secrets = self.schedule.update_rx_secret().unwrap();
        self.servers = Encrypter::new(self.schedule.negotiated_cipher_suite(), secrets);
        record
    }

    pub fn use_next_key(&mut self) {
        let secrets = self.schedule.update_tx_secret().unwrap();
        self.own = Encrypter::new(self.schedule.negotiated_cipher_suite(), secrets);
    }
}

/// Gives the client a whole flight, and returns its next one.
fn answer(client: &mut UnbufferedClientConnection, mut input: Vec<u8>) -> Vec<u8> {
    let mut output = Vec::new();
    loop {
        let status = client.process_tls_records(&mut input);
        match status.state.unwrap() {
            ConnectionState::EncodeTlsData(mut data) => {
                let mut buffer = [0; 4096];
                let len = data.encode(&mut buffer).unwrap();
                output.extend_from_slice(&buffer[..len]);
            }
            ConnectionState::TransmitTlsData(data) => data.done(),
            _ => return output,
        }
        let discard = status.discard;
        input.drain(..discard);
    }
}

struct Encrypter {
    library: Box<dyn MessageEncrypter>,
    sequence: u64,
}

impl Encrypter {
    fn new(suite: Suite, (sequence, secrets): (u64, Secrets)) -> Self {
        let (Secrets::Aes128Gcm { key, iv }
        | Secrets::Aes256Gcm { key, iv }
        | Secrets::Chacha20Poly1305 { key, iv }) = secrets
        else {
            panic!("an unknown cipher");
        };
        let library = match suite {
            Suite::Tls13(suite) => suite.aead_alg.encrypter(key, iv),
            Suite::Tls12(suite) => {
                let fixed_len = suite.aead_alg.key_block_shape().fixed_iv_len;
                let (fixed, explicit) = iv.as_ref().split_at(fixed_len);
                suite.aead_alg.encrypter(key, fixed, explicit)
            }
        };
        let mut encrypter = Self {
            library,
            sequence: 0,
        };
        encrypter.skip(sequence);
        encrypter
    }

    /// aws-lc takes the first nonce that it sees for that of record 0, so none can be left out.
    fn skip(&mut self, count: u64) {
        for _ in 0..count {
            self.encrypt(HANDSHAKE, &[]);
        }
    }

    fn encrypt(&mut self, kind: u8, content: &[u8]) -> Vec<u8> {
        let message = OutboundPlainMessage {
            typ: kind.into(),
            version: ProtocolVersion::TLSv1_2,
            payload: content.into(),
        };
        let record = self.library.encrypt(message, self.sequence).unwrap();
        self.sequence += 1;
        record.encode()
    }
}
