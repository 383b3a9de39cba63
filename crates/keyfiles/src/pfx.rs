//! PKCS#12 archives (RFC 7292), opened so that a key is only ever in buffers that are wiped.

use aws_lc_rs::hmac;
use const_oid::db::rfc5911::{ID_DATA, ID_ENCRYPTED_DATA};
use const_oid::db::rfc5912::{ID_SHA_1, ID_SHA_224, ID_SHA_256, ID_SHA_384, ID_SHA_512};
use der::Decode;
use pkcs12::kdf::{Pkcs12KeyType, derive_key};
use sha1::Sha1;
use sha2::{Sha224, Sha256, Sha384, Sha512};
use zeroize::Zeroizing;

use crate::asn1::{SEQUENCE, Tlv};
use crate::decrypt::{self, MAX_ITERATIONS, Password, SecretBytes};
use crate::error::{ARCHIVE, Problem};
use crate::password::Passwords;

const DAMAGED: Problem = Problem::Damaged(ARCHIVE);
const WRONG_PASSWORD: Problem = Problem::WrongPassword(ARCHIVE);

/// The DER certificates and PKCS#8 keys of an archive.
#[derive(Default)]
pub struct Archive {
    pub certificates: Vec<SecretBytes>,
    pub keys: Vec<SecretBytes>,
}

pub fn open(pfx: Tlv, passwords: &Passwords) -> Result<Archive, Problem> {
    let fields = pfx.children().ok_or(DAMAGED)?;
    let Some((ID_DATA, Some(content))) = fields.get(1).and_then(|safe| safe.typed()) else {
        return Err(DAMAGED);
    };
    let safes = content.inner().and_then(Tlv::octets).ok_or(DAMAGED)?;
    let attempt = |password: &Password| match Archive::read(&safes, fields.get(2), password) {
        Ok(archive) => Ok(Some(archive)),
        Err(Problem::WrongPassword(_)) => Ok(None),
        Err(Problem::KeyEncryption) => Err(Problem::ArchiveEncryption),
        Err(problem) => Err(problem),
    };
    passwords.unlock(ARCHIVE, |utf8| match attempt(&utf8.into())? {
        // Some exporters write "no password" without even the terminator.
        None if utf8.is_empty() => attempt(&Password {
            utf8,
            utf16: SecretBytes::default(),
        }),
        archive => Ok(archive),
    })
}

impl Archive {
    fn read(safes: &[u8], mac: Option<&Tlv>, password: &Password) -> Result<Self, Problem> {
        if let Some(&mac) = mac {
            verify(mac, safes, password)?;
        }
        let mut archive = Self::default();
        for safe in sequence(safes).ok_or(DAMAGED)? {
            let bags = match safe
                .typed()
                .and_then(|(kind, content)| Some((kind, content?.inner()?)))
            {
                Some((ID_DATA, content)) => content.octets().ok_or(DAMAGED)?,
                Some((ID_ENCRYPTED_DATA, content)) => decrypt_safe(content, password)?,
                _ => return Err(Problem::ArchiveEncryption),
            };
            for bag in sequence(&bags).ok_or(DAMAGED)? {
                archive.add(bag, password)?;
            }
        }
        Ok(archive)
    }

    fn add(&mut self, bag: Tlv, password: &Password) -> Result<(), Problem> {
        let (kind, value) = bag.typed().ok_or(DAMAGED)?;
        let value = value.and_then(Tlv::inner).ok_or(DAMAGED)?;
        match kind {
            pkcs12::PKCS_12_KEY_BAG_OID => self.keys.push(Zeroizing::new(value.raw.to_vec())),
            pkcs12::PKCS_12_PKCS8_KEY_BAG_OID => {
                self.keys
                    .push(plausible(decrypt::private_key(value, password)?)?);
            }
            pkcs12::PKCS_12_CERT_BAG_OID => {
                let der = value.typed().and_then(|(_, der)| der?.inner()?.octets());
                self.certificates.push(der.ok_or(DAMAGED)?);
            }
            // Bags inside a bag could hold part of the chain.
            pkcs12::PKCS_12_SAFE_CONTENTS_BAG_OID => return Err(Problem::ArchiveEncryption),
            _ => {}
        }
        Ok(())
    }
}

/// Checks the MacData (section 5.1), which covers `safes`.
fn verify(mac: Tlv, safes: &[u8], password: &Password) -> Result<(), Problem> {
    let fields = || {
        let fields = mac.children()?;
        let [algorithm, tag] = *fields.first()?.children()? else {
            return None;
        };
        let iterations = fields
            .get(2)
            .map_or(Some(1), |n| i32::from_der(n.raw).ok())?;
        Some((
            algorithm.typed()?.0,
            tag.value,
            fields.get(1)?.value,
            iterations,
        ))
    };
    let (hash, tag, salt, iterations) = fields().ok_or(DAMAGED)?;
    type Derive = fn(&[u8], &[u8], Pkcs12KeyType, i32, usize) -> der::Result<Vec<u8>>;
    let (derive, algorithm): (Derive, _) = match hash {
        _ if iterations.unsigned_abs() > MAX_ITERATIONS => return Err(Problem::ArchiveEncryption),
        ID_SHA_1 => (derive_key::<Sha1>, hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY),
        ID_SHA_224 => (derive_key::<Sha224>, hmac::HMAC_SHA224),
        ID_SHA_256 => (derive_key::<Sha256>, hmac::HMAC_SHA256),
        ID_SHA_384 => (derive_key::<Sha384>, hmac::HMAC_SHA384),
        ID_SHA_512 => (derive_key::<Sha512>, hmac::HMAC_SHA512),
        _ => return Err(Problem::ArchiveEncryption),
    };
    let length = algorithm.digest_algorithm().output_len();
    let key = derive(
        &password.utf16,
        salt,
        Pkcs12KeyType::Mac,
        iterations,
        length,
    );
    let key = Zeroizing::new(key.map_err(|_| DAMAGED)?);
    hmac::verify(&hmac::Key::new(algorithm, &key), safes, tag).map_err(|_| WRONG_PASSWORD)
}

/// Decrypts an EncryptedData (RFC 5652 section 8).
fn decrypt_safe(safe: Tlv, password: &Password) -> Result<SecretBytes, Problem> {
    let info = safe.children().and_then(|fields| fields.get(1)?.children());
    let Some(&[_kind, algorithm, ciphertext]) = info.as_deref() else {
        return Err(DAMAGED);
    };
    plausible(decrypt::content(algorithm, ciphertext, password)?)
}

/// In an archive without a MAC, only the plaintext shows whether the password was right.
fn plausible(plaintext: Option<SecretBytes>) -> Result<SecretBytes, Problem> {
    plaintext
        .filter(|bytes| sequence(bytes).is_some())
        .ok_or(WRONG_PASSWORD)
}

fn sequence(bytes: &[u8]) -> Option<Vec<Tlv<'_>>> {
    Tlv::first(bytes)
        .filter(|element| element.tag == SEQUENCE)?
        .children()
}
