//! Hellos made by hand, so that any part can be wrong under a valid seal.

use crate::support::ech::*;
use rustls::crypto::aws_lc_rs::hpke::DH_KEM_X25519_HKDF_SHA256_AES_128;
use rustls::crypto::hpke::{Hpke, HpkePublicKey, HpkeSealer};

pub const SERVER_NAME: u16 = 0;
pub const GROUPS: u16 = 10;
pub const SIGNATURES: u16 = 13;
pub const VERSIONS: u16 = 43;
pub const KEY_SHARE: u16 = 51;
pub const OUTER_EXTENSIONS: u16 = 0xfd00;
pub const ECH: u16 = 0xfe0d;

pub struct Hello {
    pub session_id: Vec<u8>,
    pub extensions: Vec<(u16, Vec<u8>)>,
    /// What follows the extensions.
    pub tail: Vec<u8>,
}

impl Hello {
    /// Replaces the extension of this kind, or adds it.
    pub fn set(&mut self, kind: u16, data: &[u8]) {
        match self.extensions.iter_mut().find(|each| each.0 == kind) {
            Some(found) => found.1 = data.into(),
            None => self.add(kind, data),
        }
    }

    pub fn add(&mut self, kind: u16, data: &[u8]) {
        self.extensions.push((kind, data.into()));
    }

    pub fn remove(&mut self, kind: u16) {
        self.extensions.retain(|each| each.0 != kind);
    }

    pub fn name(&mut self, name: &str) {
        let entry = [&[0][..], &vector(name.as_bytes())].concat();
        self.set(SERVER_NAME, &vector(&entry));
    }

    /// Has these extensions taken from the outer hello.
    pub fn refer_to(&mut self, kinds: &[u16]) {
        let list = kinds.iter().flat_map(|kind| kind.to_be_bytes());
        let data: Vec<_> = [2 * kinds.len() as u8].into_iter().chain(list).collect();
        self.set(OUTER_EXTENSIONS, &data);
    }

    fn body(&self) -> Vec<u8> {
        let extensions = self.extensions.iter();
        let extensions =
            extensions.flat_map(|(kind, data)| [kind.to_be_bytes().into(), vector(data)]);
        [
            &[3, 3][..],
            &[7; 32],
            &[self.session_id.len() as u8],
            &self.session_id,
            &[0, 2, 0x13, 1, 1, 0],
            &vector(&extensions.flatten().collect::<Vec<_>>()),
            &self.tail,
        ]
        .concat()
    }
}

/// A valid pair of hellos, until a test changes it.
pub struct Forged {
    pub inner: Hello,
    /// It gets a sealed ECH extension, unless it has one or `is_sealed` is false.
    pub outer: Hello,
    pub is_sealed: bool,
    /// The type, the suite and the identifier.
    pub head: [u8; 6],
    pub enc: Vec<u8>,
    /// How many bytes of the encoded inner hello are sealed.
    pub inner_len: usize,
    pub sealer: Box<dyn HpkeSealer>,
}

impl Forged {
    pub fn new(key: &EchKey) -> Self {
        let list = key.list();
        let info = [b"tls ech\0", &list[2..]].concat();
        let public = HpkePublicKey(list[11..43].into());
        let sealer = DH_KEM_X25519_HKDF_SHA256_AES_128.setup_sealer(&info, &public);
        let (enc, sealer) = sealer.unwrap();
        let hello = |name, session_id: &[u8], tail: &[u8]| {
            let mut hello = Hello {
                session_id: session_id.into(),
                extensions: vec![(VERSIONS, vec![2, 3, 4])],
                tail: tail.into(),
            };
            hello.name(name);
            hello
        };
        let (mut inner, mut outer) = (hello(HIDDEN, &[], &[0; 20]), hello(PUBLIC, &[9; 32], &[]));
        outer.add(GROUPS, &[0, 2, 0, 29]);
        outer.add(0x1a1a, &[]);
        outer.add(SIGNATURES, &[0, 2, 4, 3]);
        inner.refer_to(&[GROUPS, SIGNATURES, KEY_SHARE]);
        inner.add(ECH, &[1]);
        let mut forged = Self {
            inner,
            outer,
            is_sealed: true,
            head: [0, 0, 1, 0, 1, list[6]],
            enc: enc.0,
            inner_len: usize::MAX,
            sealer,
        };
        forged.share(true);
        forged
    }

    /// A hello with no key share gets a HelloRetryRequest.
    pub fn share(&mut self, has_one: bool) {
        let share = [&[0, 29, 0, 32][..], &[9; 32]].concat();
        let shares = vector(if has_one { &share } else { &[] });
        self.outer.set(KEY_SHARE, &shares);
    }

    pub fn records(&mut self) -> Vec<u8> {
        let count = self.outer.extensions.len();
        if self.is_sealed && self.outer.extensions.iter().all(|each| each.0 != ECH) {
            let mut encoded = self.inner.body();
            encoded.truncate(self.inner_len);
            let offer =
                |payload: &[u8]| [&self.head[..], &vector(&self.enc), &vector(payload)].concat();
            self.outer.set(ECH, &offer(&vec![0; encoded.len() + 16]));
            let payload = self.sealer.seal(&self.outer.body(), &encoded).unwrap();
            self.outer.set(ECH, &offer(&payload));
        }
        let message = [&[1, 0][..], &vector(&self.outer.body())].concat();
        self.outer.extensions.truncate(count);
        let record = |piece| [&[22, 3, 3][..], &vector(piece)].concat();
        message.chunks(1 << 14).flat_map(record).collect()
    }
}

pub fn vector(bytes: &[u8]) -> Vec<u8> {
    [&u16::try_from(bytes.len()).unwrap().to_be_bytes(), bytes].concat()
}
