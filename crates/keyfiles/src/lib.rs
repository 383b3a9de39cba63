//! Certificates and private keys, read from files as people have them.
//!
//! [`load`] works in three steps. `inventory` reads every file, and `contents` tells by
//! content what each one holds. `pairing` then finds each leaf by its key and accounts for
//! whatever is left over. `chain` puts the issuers of each leaf in order.
//!
//! The other files of TLS are read here too: authorities and revocation lists for clients, OCSP
//! responses, and ticket keys.

#![forbid(unsafe_code)]

mod asn1;
mod certificate;
mod chain;
mod client_trust;
mod contents;
mod decrypt;
mod der_file;
mod error;
mod file;
mod format;
mod identity;
mod inventory;
mod key;
mod ocsp;
mod pairing;
mod password;
mod pem;
mod pfx;
mod random_file;
mod signature;
mod text;
mod unmatched;

use std::fmt;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use der::DateTime;
use zeroize::Zeroizing;

pub use client_trust::{Authorities, ClientTrust, PinnedCertificate, RevocationLists};
pub use error::Error;
pub use identity::ClientIdentity;
pub use ocsp::{OcspResponse, OcspStatus};
pub use random_file::read_random;

/// Reads every source and pairs the certificates with their keys.
///
/// `now` decides which of two certificates for one name is served, and which earn a warning.
pub fn load(sources: &Sources, now: SystemTime) -> Result<LoadedIdentities, Error> {
    load_with_tokens(sources, &[], now)
}

/// Like [`load`], with further keys that cannot be read. Each must match a certificate.
pub fn load_with_tokens(
    sources: &Sources,
    in_tokens: &[TokenKey],
    now: SystemTime,
) -> Result<LoadedIdentities, Error> {
    let mut inventory = inventory::FileInventory::read(sources)?;
    for (position, key) in in_tokens.iter().enumerate() {
        inventory.add_token_key(position, key)?;
    }
    pairing::pair(&inventory, now)
}

/// Reads the DER certificates in a file, such as a list of authorities. There may be none.
pub fn read_certificates(path: &Path) -> Result<Vec<Vec<u8>>, Error> {
    let bytes = file::read(path).map_err(|problem| Error::new(path, problem))?;
    let contents = contents::FileContents::parse(path, &bytes, &password::Passwords::read(None)?)?;
    Ok(contents
        .certificates
        .into_iter()
        .map(|certificate| certificate.der)
        .collect())
}

/// Reads a text file: UTF-8, or UTF-16 with a byte order mark.
///
/// Lines keep their numbers, and each line end becomes `\n`.
pub fn read_text(path: &Path) -> Result<Zeroizing<String>, Error> {
    let bytes = file::read(path).map_err(|problem| Error::new(path, problem))?;
    text::decode(path, &bytes)
}

/// When a DER certificate starts, and when it expires.
pub fn validity(certificate: &[u8]) -> Option<RangeInclusive<SystemTime>> {
    certificate::X509::parse(certificate).map(|it| it.not_before..=it.not_after)
}

/// The day in UTC, as in `2027-01-31`. Times outside the years 1970 to 9999 are clamped.
pub fn date(time: SystemTime) -> String {
    let day = DateTime::from_system_time(time.max(UNIX_EPOCH)).unwrap_or(DateTime::INFINITY);
    format!("{}-{:02}-{:02}", day.year(), day.month(), day.day())
}

/// Where certificates and keys come from.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    /// Files or folders of certificates. They may hold keys too.
    pub certs: &'a [PathBuf],
    /// Files or folders of keys. May be empty.
    pub keys: &'a [PathBuf],
    /// Passwords for encrypted keys and PKCS#12 archives, one on each line.
    pub password_file: Option<&'a Path>,
}

/// A private key that stays in a token.
pub struct TokenKey<'a> {
    /// Stands for its file in messages.
    pub name: &'a str,
    /// Tells whether a certificate's `subjectPublicKey` is this key's. Points are compressed.
    pub has_public_half: Box<PublicHalfTest<'a>>,
}

type PublicHalfTest<'a> = dyn Fn(&[u8]) -> bool + 'a;

/// What [`load`] found.
#[derive(Debug)]
pub struct LoadedIdentities {
    /// Never empty. In the order of the sources, and by file name within a folder.
    pub identities: Vec<ServerIdentity>,
    /// When the first starts of the certificates that were left out as not yet valid.
    pub next_start: Option<SystemTime>,
    /// What the operator should hear of, though it does not stop the server.
    pub warnings: Vec<String>,
}

/// A certificate chain and the private key of its leaf.
pub struct ServerIdentity {
    /// DER certificates: the leaf, then its issuers in order, without a self-signed root.
    pub chain: Vec<Vec<u8>>,
    /// The leaf's private key.
    pub key: Secret,
    /// The leaf's DNS names in lower case, or its common name if it has none.
    pub names: Vec<String>,
    /// When the leaf expires.
    pub not_after: SystemTime,
    /// The file that holds the leaf.
    pub cert_file: PathBuf,
    /// The file that holds the key, or the name of a [`TokenKey`].
    pub key_file: PathBuf,
}

/// A private key, or where it is.
#[derive(Clone)]
pub enum Secret {
    /// Unencrypted PKCS#8 DER that aws-lc-rs accepts as an RSA, ECDSA or Ed25519 key pair.
    Pkcs8(Zeroizing<Vec<u8>>),
    /// One of the [`TokenKey`]s.
    InToken {
        /// Its place among them.
        position: usize,
        /// The public half that it recognised.
        public: Vec<u8>,
    },
}

impl fmt::Debug for ServerIdentity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerIdentity")
            .field("names", &self.names)
            .field("not_after", &date(self.not_after))
            .field("cert_file", &self.cert_file)
            .field("key_file", &self.key_file)
            .finish_non_exhaustive()
    }
}
