//! A TLS 1.3 client that seals its own records, to send what rustls never would.

use crate::support::*;
use aws_lc_rs::aead::{AES_128_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use rustls::ConnectionTrafficSecrets;
use rustls::crypto::aws_lc_rs::cipher_suite::TLS13_AES_128_GCM_SHA256;
use std::io::Write;
use std::net::TcpStream;

pub const CHANGE_CIPHER_SPEC: u8 = 20;
pub const ALERT: u8 = 21;
pub const HANDSHAKE: u8 = 22;
pub const DATA: u8 = 23;

pub struct RawClient {
    pub socket: TcpStream,
    sending: Direction,
    receiving: Direction,
}

impl RawClient {
    /// The server must send no tickets.
    pub fn connect(server: &Server) -> Self {
        let mut tls = Tls::suite(TLS13_AES_128_GCM_SHA256);
        tls.config.enable_secret_extraction = true;
        let Client { tls, socket } = tls.connect(server);
        let secrets = tls.dangerous_extract_secrets().unwrap();
        Self {
            socket,
            sending: Direction::new(secrets.tx),
            receiving: Direction::new(secrets.rx),
        }
    }

    pub fn send(&mut self, kind: u8, content: &[u8], padding: usize) {
        let record = self.seal(kind, content, padding);
        self.socket.write_all(&record).unwrap();
    }

    /// One record (RFC 8446, section 5.2).
    pub fn seal(&mut self, kind: u8, content: &[u8], padding: usize) -> Vec<u8> {
        let mut body = [content, &[kind], &vec![0; padding]].concat();
        let [high, low] = (body.len() as u16 + 16).to_be_bytes();
        let (header, nonce) = ([DATA, 3, 3, high, low], self.sending.next_nonce());
        let key = &self.sending.key;
        key.seal_in_place_append_tag(nonce, Aad::from(header), &mut body)
            .unwrap();
        [&header[..], &body].concat()
    }

    /// The type and the content of the next record.
    pub fn receive(&mut self) -> (u8, Vec<u8>) {
        let mut record = read_record(&self.socket);
        let ((header, body), nonce) = (record.split_at_mut(5), self.receiving.next_nonce());
        let inner = self
            .receiving
            .key
            .open_in_place(nonce, Aad::from(header), body);
        let (kind, content) = inner.unwrap().split_last().unwrap();
        (*kind, content.into())
    }
}

struct Direction {
    key: LessSafeKey,
    iv: Vec<u8>,
    sequence: u64,
}

impl Direction {
    fn new((sequence, secrets): (u64, ConnectionTrafficSecrets)) -> Self {
        let ConnectionTrafficSecrets::Aes128Gcm { key, iv } = secrets else {
            panic!("the suite was not the one offered");
        };
        Self {
            key: LessSafeKey::new(UnboundKey::new(&AES_128_GCM, key.as_ref()).unwrap()),
            iv: iv.as_ref().into(),
            sequence,
        }
    }

    fn next_nonce(&mut self) -> Nonce {
        let counter = &u128::from(self.sequence).to_be_bytes()[4..];
        self.sequence += 1;
        Nonce::assume_unique_for_key(std::array::from_fn(|at| self.iv[at] ^ counter[at]))
    }
}
