//! FreeBSD's MD5-based `crypt`, which is also Apache's `apr1`, the default of `htpasswd`. Only its
//! source code defines it, so the tests compare this with OpenSSL's.

use base64ct::{Base64ShaCrypt, Encoding};
use md5::{Digest, Md5};

const ROUNDS: usize = 1000;
/// The order in which the last digest's bytes are encoded.
const ORDER: [usize; 16] = [12, 6, 0, 13, 7, 1, 14, 8, 2, 15, 9, 3, 5, 10, 4, 11];

/// The 22 characters that end a hash. `prefix` is `$1$` or `$apr1$`.
pub fn checksum(password: &[u8], prefix: &str, salt: &str) -> String {
    let salt = salt.as_bytes();
    let mut digest = first_digest(password, prefix.as_bytes(), salt);
    for round in 0..ROUNDS {
        let (first, last) = match round % 2 {
            0 => (&digest[..], password),
            _ => (password, &digest[..]),
        };
        let unless_every = |period: usize, part| if round % period == 0 { &[][..] } else { part };
        let middle = [unless_every(3, salt), unless_every(7, password)];
        digest = md5([first, middle[0], middle[1], last]);
    }
    Base64ShaCrypt::encode_string(&ORDER.map(|position| digest[position]))
}

fn first_digest(password: &[u8], prefix: &[u8], salt: &[u8]) -> [u8; 16] {
    let (alternate, len) = (md5([password, salt, password]), password.len());
    let as_long = password.chunks(16).map(|chunk| &alternate[..chunk.len()]);
    let bits = (0..usize::BITS - len.leading_zeros()).map(|bit| match len >> bit & 1 {
        0 => &password[..1],
        _ => &[0][..],
    });
    md5([password, prefix, salt]
        .into_iter()
        .chain(as_long)
        .chain(bits))
}

fn md5<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> [u8; 16] {
    let hasher = parts.into_iter().fold(Md5::new(), Md5::chain_update);
    hasher.finalize().into()
}
