//! The two hellos (RFC 8446, sections 4.1.2 and 4.1.3).
//!
//! The client's key share is the base point of X25519, as if its private key were 1. The shared
//! secret is then the server's own share, so the client needs no arithmetic and anyone who listens
//! has the secret too.

pub const SHARE_LEN: usize = 32;
/// A handshake message starts with its type and three bytes of length.
pub const MESSAGE_HEADER_LEN: usize = 4;

const CLIENT_HELLO: u8 = 1;
const SERVER_HELLO: u8 = 2;
const LEGACY_VERSION: [u8; 2] = [3, 3];
const RANDOM_LEN: usize = 32;
const TLS13: [u8; 2] = [3, 4];
const AES_128_GCM_SHA256: [u8; 2] = [0x13, 0x01];
const X25519: [u8; 2] = [0, 0x1d];
const BASE_POINT: u8 = 9;
/// RSA-PSS with SHA-256, ECDSA on P-256 and on P-384, and Ed25519.
const SCHEMES: [u8; 8] = [8, 4, 4, 3, 5, 3, 8, 7];

const SERVER_NAME: [u8; 2] = [0, 0];
const SUPPORTED_GROUPS: [u8; 2] = [0, 10];
const SIGNATURE_ALGORITHMS: [u8; 2] = [0, 13];
const SUPPORTED_VERSIONS: [u8; 2] = [0, 43];
const KEY_SHARE: [u8; 2] = [0, 51];

/// The message that starts every handshake. It offers no resumption.
pub fn client_hello(name: &str) -> Vec<u8> {
    let mut share = [0; SHARE_LEN];
    share[0] = BASE_POINT;
    let extensions = [
        (
            SERVER_NAME,
            vector(2, &[&[0], &vector(2, &[name.as_bytes()])]),
        ),
        (SUPPORTED_GROUPS, vector(2, &[&X25519])),
        (SIGNATURE_ALGORITHMS, vector(2, &[&SCHEMES])),
        (SUPPORTED_VERSIONS, vector(1, &[&TLS13])),
        (KEY_SHARE, vector(2, &[&X25519, &vector(2, &[&share])])),
    ];
    let extensions = extensions.map(|(kind, body)| [&kind[..], &vector(2, &[&body])].concat());
    let (session_id, no_compression) = (vector(1, &[]), vector(1, &[&[0]]));
    let body: [&[u8]; _] = [
        &LEGACY_VERSION,
        &[0; RANDOM_LEN],
        &session_id,
        &vector(2, &[&AES_128_GCM_SHA256]),
        &no_compression,
        &vector(2, &[&extensions.concat()]),
    ];
    [vec![CLIENT_HELLO], vector(3, &body)].concat()
}

/// The X25519 share in a ServerHello that answers [`client_hello`].
pub fn server_share(message: &[u8]) -> Option<&[u8; SHARE_LEN]> {
    /// The version, the random, an empty session ID, the suite, no compression, and a length.
    const FIXED_LEN: usize = 2 + RANDOM_LEN + 1 + 2 + 1 + 2;
    let body = message.strip_prefix(&[SERVER_HELLO])?;
    let mut extensions = body.get(MESSAGE_HEADER_LEN - 1 + FIXED_LEN..)?;
    loop {
        let (&[kind @ .., high, low], rest) = extensions.split_first_chunk::<4>()?;
        let (body, rest) = rest.split_at_checked(u16::from_be_bytes([high, low]).into())?;
        if kind == KEY_SHARE {
            return body.strip_prefix(&X25519)?.get(2..)?.try_into().ok();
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
