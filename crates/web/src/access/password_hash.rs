//! The password hashes that an htpasswd file can hold.

use super::md5_crypt;
use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64ct::{Base64, Encoding};
use sha_crypt::{PasswordHashRef, PasswordVerifier, ShaCrypt};
use zeroize::Zeroizing;

/// As an htpasswd file has it.
#[derive(Clone, PartialEq)]
pub struct PasswordHash {
    /// Its algorithm and cost.
    pub kind: HashKind,
    text: Zeroizing<String>,
}

/// Hashes of one kind take the same time to check.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum HashKind {
    /// With its cost.
    Bcrypt(u8),
    /// With their rounds.
    Sha256Crypt(u32),
    Sha512Crypt(u32),
    Apr1,
    Md5Crypt,
    Sha1,
}

impl PasswordHash {
    /// `None` unless it is whole, and of a known kind.
    pub fn parse(text: &str) -> Option<Self> {
        let kind = match text.strip_prefix("{SHA}") {
            Some(digest) => sha1_digest(digest).map(|_| HashKind::Sha1),
            None => crypt_kind(text),
        };
        Some(Self {
            kind: kind?,
            text: text.to_owned().into(),
        })
    }

    /// This may take seconds.
    pub fn verify(&self, password: &[u8]) -> bool {
        let text = self.text.as_str();
        match self.kind {
            HashKind::Bcrypt(_) => bcrypt::verify(password, text).unwrap_or(false),
            HashKind::Sha256Crypt(_) | HashKind::Sha512Crypt(_) => {
                ShaCrypt::default().verify_password(password, text).is_ok()
            }
            HashKind::Apr1 => is_md5_crypt_of(password, "$apr1$", text),
            HashKind::Md5Crypt => is_md5_crypt_of(password, "$1$", text),
            HashKind::Sha1 => sha1_digest(&text["{SHA}".len()..]).is_some_and(|wanted| {
                let given = digest(&SHA1_FOR_LEGACY_USE_ONLY, password);
                verify_slices_are_equal(given.as_ref(), &wanted).is_ok()
            }),
        }
    }
}

fn is_md5_crypt_of(password: &[u8], prefix: &str, text: &str) -> bool {
    let fields = text
        .strip_prefix(prefix)
        .and_then(|rest| rest.split_once('$'));
    fields.is_some_and(|(salt, wanted)| {
        let given = md5_crypt::checksum(password, prefix, salt);
        verify_slices_are_equal(given.as_bytes(), wanted.as_bytes()).is_ok()
    })
}

fn sha1_digest(text: &str) -> Option<[u8; 20]> {
    Base64::decode(text, &mut [0; 20]).ok()?.try_into().ok()
}

/// The bounds on cost are those of `htpasswd`.
fn crypt_kind(text: &str) -> Option<HashKind> {
    let fields: Vec<_> = text.strip_prefix('$')?.split('$').collect();
    let (digest, settings) = fields.split_last()?;
    let rounds = |settings: &[&str]| match settings {
        [_salt] => Some(5000),
        [rounds, _salt] => (rounds.strip_prefix("rounds=")?.parse().ok())
            .filter(|rounds| (1000..1_000_000_000).contains(rounds)),
        _ => None,
    };
    let is_digit = |byte: u8| byte.is_ascii_alphanumeric() || b"./".contains(&byte);
    let is_salt = |salt: &str| salt.len() <= 8 && salt.bytes().all(is_digit);
    let is_readable = PasswordHashRef::new(text).is_ok();
    let (kind, len) = match settings {
        ["2a" | "2b" | "2y", cost] if text.parse::<bcrypt::HashParts>().is_ok() => (
            HashKind::Bcrypt(cost.parse().ok().filter(|cost| (4..=17).contains(cost))?),
            53,
        ),
        ["5", settings @ ..] if is_readable => (HashKind::Sha256Crypt(rounds(settings)?), 43),
        ["6", settings @ ..] if is_readable => (HashKind::Sha512Crypt(rounds(settings)?), 86),
        ["apr1", salt] if is_salt(salt) => (HashKind::Apr1, 22),
        ["1", salt] if is_salt(salt) => (HashKind::Md5Crypt, 22),
        _ => return None,
    };
    (digest.len() == len && digest.bytes().all(is_digit)).then_some(kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_salt_outside_the_alphabet_is_no_hash() {
        let hash = |kind, salt| PasswordHash::parse(&format!("${kind}${salt}${}", ".".repeat(22)));
        for kind in ["apr1", "1"] {
            assert!(!hash(kind, "3a.lt").unwrap().verify(b"password"));
            assert!(hash(kind, "3a\x1elt").is_none() && hash(kind, "3a-lt").is_none());
        }
    }
}
