//! The two hellos (RFC 8446, sections 4.1.2 and 4.1.3).

use crate::share::{Group, Share};
use aws_lc_rs::digest::{self, SHA256};
use fastrand::Rng;

/// A handshake message starts with its type and three bytes of length.
pub const MESSAGE_HEADER_LEN: usize = 4;

const CLIENT_HELLO: u8 = 1;
const SERVER_HELLO: u8 = 2;
const LEGACY_VERSION: [u8; 2] = [3, 3];
const RANDOM_LEN: usize = 32;
const TLS13: [u8; 2] = [3, 4];
const AES_128_GCM_SHA256: [u8; 2] = [0x13, 0x01];
const SESSION_ID_LEN: usize = 32;
const PSK_DHE_KE: u8 = 1;
/// RSA-PSS with SHA-256, ECDSA on P-256 and on P-384, and Ed25519.
const SCHEMES: [u8; 8] = [8, 4, 4, 3, 5, 3, 8, 7];

const SERVER_NAME: [u8; 2] = [0, 0];
const SUPPORTED_GROUPS: [u8; 2] = [0, 10];
const SIGNATURE_ALGORITHMS: [u8; 2] = [0, 13];
const ALPN: [u8; 2] = [0, 16];
const SUPPORTED_VERSIONS: [u8; 2] = [0, 43];
const PSK_KEY_EXCHANGE_MODES: [u8; 2] = [0, 45];
const KEY_SHARE: [u8; 2] = [0, 51];

/// What every hello of a run asks for.
pub struct Offer<'a> {
    pub name: &'a str,
    pub group: Group,
    pub http: bool,
    pub tickets: bool,
}

/// The message that starts a handshake. It offers one group, and no resumption.
pub struct Hello {
    pub message: Vec<u8>,
    pub transcript: digest::Context,
    share: Share,
}

impl Offer<'_> {
    /// Clients take these in turn, so that a server does not expand the same matrix each time.
    pub fn hellos(&self) -> Vec<Hello> {
        const COUNT: usize = 251;
        let mut rng = Rng::with_seed(0);
        (0..COUNT).map(|_| self.hello(&mut rng)).collect()
    }

    fn hello(&self, rng: &mut Rng) -> Hello {
        let (share, group) = (Share::new(self.group, rng), self.group.id());
        let mut extensions = vec![
            (
                SERVER_NAME,
                vector(2, &[&[0], &vector(2, &[self.name.as_bytes()])]),
            ),
            (SUPPORTED_GROUPS, vector(2, &[&group])),
            (SIGNATURE_ALGORITHMS, vector(2, &[&SCHEMES])),
            (SUPPORTED_VERSIONS, vector(1, &[&TLS13])),
            (KEY_SHARE, vector(2, &[&group, &vector(2, &[&share.bytes])])),
        ];
        if self.http {
            extensions.push((ALPN, vector(2, &[&vector(1, &[b"http/1.1"])])));
        }
        if self.tickets {
            extensions.push((PSK_KEY_EXCHANGE_MODES, vector(1, &[&[PSK_DHE_KE]])));
        }
        let encode = |(kind, body): &([u8; 2], Vec<u8>)| [&kind[..], &vector(2, &[body])].concat();
        let extensions: Vec<_> = extensions.iter().flat_map(encode).collect();
        let (session_id, no_compression) = (vector(1, &[&[1; SESSION_ID_LEN]]), vector(1, &[&[0]]));
        let body: [&[u8]; _] = [
            &LEGACY_VERSION,
            &[0; RANDOM_LEN],
            &session_id,
            &vector(2, &[&AES_128_GCM_SHA256]),
            &no_compression,
            &vector(2, &[&extensions]),
        ];
        let message = [vec![CLIENT_HELLO], vector(3, &body)].concat();
        let mut transcript = digest::Context::new(&SHA256);
        transcript.update(&message);
        Hello {
            message,
            transcript,
            share,
        }
    }
}

impl Hello {
    /// The shared secret, if the ServerHello has a share of the group that was offered.
    pub fn secret(&self, server_hello: &[u8]) -> Option<Vec<u8>> {
        self.share
            .secret(server_share(server_hello, self.share.group)?)
    }
}

fn server_share(message: &[u8], group: Group) -> Option<&[u8]> {
    /// The version, the random, the session ID, the suite, no compression, and a length.
    const FIXED_LEN: usize = 2 + RANDOM_LEN + 1 + SESSION_ID_LEN + 2 + 1 + 2;
    let body = message.strip_prefix(&[SERVER_HELLO])?;
    let mut extensions = body.get(MESSAGE_HEADER_LEN - 1 + FIXED_LEN..)?;
    loop {
        let (&[kind @ .., high, low], rest) = extensions.split_first_chunk::<4>()?;
        let (body, rest) = rest.split_at_checked(u16::from_be_bytes([high, low]).into())?;
        if kind == KEY_SHARE {
            return body.strip_prefix(&group.id())?.get(2..);
        }
        extensions = rest;
    }
}

/// `parts`, after their length in `width` bytes.
pub fn vector(width: usize, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    let len = body.len().to_be_bytes();
    [&len[len.len() - width..], &body].concat()
}
