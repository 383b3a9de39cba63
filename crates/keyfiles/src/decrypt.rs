//! Password-based decryption, always in place in a buffer that is wiped.
//!
//! Each function gives `Ok(None)` when the padding shows that the password is wrong.

use aes::{Aes128, Aes192, Aes256};
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockCipherDecrypt, BlockModeDecrypt, KeyInit, KeyIvInit};
use der::Decode;
use des::{TdesEde2, TdesEde3};
use md5::{Digest, Md5};
use pkcs5::pbes2::{self, Kdf, PBES2_OID};
use pkcs12::kdf::{Pkcs12KeyType, derive_key};
use pkcs12::pbe_params::Pkcs12PbeParams;
use rc2::Rc2;
use sha1::Sha1;
use zeroize::Zeroizing;

use crate::asn1::Tlv;
use crate::error::{KEY, Problem};
use crate::pem;

/// With these bounds a damaged cost field can neither stall a reload nor exhaust memory. A
/// fuzzer would spend all its time within them.
pub const MAX_ITERATIONS: u32 = if cfg!(fuzzing) { 8 } else { 10_000_000 };
const MAX_SCRYPT_BYTES: u128 = if cfg!(fuzzing) { 1 << 14 } else { 1 << 30 };

const UNSUPPORTED: Problem = Problem::KeyEncryption;

pub type SecretBytes = Zeroizing<Vec<u8>>;
type Cipher = fn(&[u8], &[u8], SecretBytes) -> Option<SecretBytes>;

/// A password as the two families of key derivation spell it.
pub struct Password<'a> {
    pub utf8: &'a str,
    /// Big-endian UTF-16 with a terminator (RFC 7292 appendix B.1).
    pub utf16: SecretBytes,
}

impl<'a> From<&'a str> for Password<'a> {
    fn from(utf8: &'a str) -> Self {
        let mut utf16 = Zeroizing::new(Vec::with_capacity(2 * utf8.len() + 2));
        utf16.extend(utf8.encode_utf16().chain([0]).flat_map(u16::to_be_bytes));
        Self { utf8, utf16 }
    }
}

/// Decrypts an EncryptedPrivateKeyInfo (RFC 5958 section 3).
pub fn private_key(info: Tlv, password: &Password) -> Result<Option<SecretBytes>, Problem> {
    match info.children().as_deref() {
        Some(&[algorithm, ciphertext]) => content(algorithm, ciphertext, password),
        _ => Err(Problem::Damaged(KEY)),
    }
}

/// Decrypts with PBES2 (RFC 8018) or a scheme of PKCS#12 (RFC 7292 appendix C).
pub fn content(
    algorithm: Tlv,
    ciphertext: Tlv,
    password: &Password,
) -> Result<Option<SecretBytes>, Problem> {
    let (Some((scheme, Some(parameters))), Some(data)) = (algorithm.typed(), ciphertext.octets())
    else {
        return Err(Problem::Damaged(KEY));
    };
    let (cipher, key_length): (Cipher, _) = match scheme {
        PBES2_OID => return with_pbes2(parameters, password.utf8, data),
        pkcs12::PKCS_12_PBE_WITH_SHAAND3_KEY_TRIPLE_DES_CBC => (cbc::<TdesEde3>, 24),
        pkcs12::PKCS_12_PBE_WITH_SHAAND2_KEY_TRIPLE_DES_CBC => (cbc::<TdesEde2>, 16),
        pkcs12::PKCS_12_PBE_WITH_SHAAND128_BIT_RC2_CBC => (cbc::<Rc2>, 16),
        pkcs12::PKCS_12_PBEWITH_SHAAND40_BIT_RC2_CBC => (cbc::<Rc2>, 5),
        _ => return Err(UNSUPPORTED),
    };
    let Pkcs12PbeParams { salt, iterations } =
        Pkcs12PbeParams::from_der(parameters.raw).map_err(|_| UNSUPPORTED)?;
    if iterations.unsigned_abs() > MAX_ITERATIONS {
        return Err(UNSUPPORTED);
    }
    let derive = |purpose, length| {
        let bytes = derive_key::<Sha1>(
            &password.utf16,
            salt.as_bytes(),
            purpose,
            iterations,
            length,
        );
        bytes.map(Zeroizing::new).map_err(|_| UNSUPPORTED)
    };
    let key = derive(Pkcs12KeyType::EncryptionKey, key_length)?;
    Ok(cipher(&key, &derive(Pkcs12KeyType::Iv, 8)?, data))
}

/// Decrypts OpenSSL's traditional PEM, given the text after `DEK-Info:` (RFC 1421, 4.6.1.3).
pub fn legacy_pem(text: &str, password: &str) -> Result<Option<SecretBytes>, Problem> {
    let fields = || {
        let (name, rest) = text.split_once(',')?;
        let (iv, body) = rest.trim_start().split_once(char::is_whitespace)?;
        Some((name.trim(), hex(iv)?, body))
    };
    let (name, iv, body) = fields().ok_or(Problem::Damaged(KEY))?;
    let (cipher, key_length): (Cipher, _) = match name {
        "AES-128-CBC" => (cbc::<Aes128>, 16),
        "AES-192-CBC" => (cbc::<Aes192>, 24),
        "AES-256-CBC" => (cbc::<Aes256>, 32),
        "DES-EDE3-CBC" => (cbc::<TdesEde3>, 24),
        _ => return Err(UNSUPPORTED),
    };
    let data = pem::base64(body).ok_or(Problem::Base64)?;
    let salt = iv.get(..8).ok_or(Problem::Damaged(KEY))?;
    // Each 16 bytes of the key are the MD5 of the 16 before, the password and the salt.
    let mut key = Zeroizing::new(Vec::with_capacity(32));
    for _ in 0..2 {
        let hash = Md5::new()
            .chain_update(&*key)
            .chain_update(password)
            .chain_update(salt);
        key.extend(hash.finalize());
    }
    key.truncate(key_length);
    Ok(cipher(&key, &iv, data))
}

fn with_pbes2(
    parameters: Tlv,
    password: &str,
    mut data: SecretBytes,
) -> Result<Option<SecretBytes>, Problem> {
    let parameters = pbes2::Parameters::from_der(parameters.raw).map_err(|_| UNSUPPORTED)?;
    let is_affordable = match &parameters.kdf {
        Kdf::Pbkdf2(kdf) => kdf.iteration_count <= MAX_ITERATIONS,
        Kdf::Scrypt(kdf) => {
            let blocks = u128::from(kdf.block_size) * u128::from(kdf.parallelization);
            (1..=MAX_SCRYPT_BYTES).contains(&(128 * blocks * u128::from(kdf.cost_parameter)))
        }
        _ => false,
    };
    if !is_affordable {
        return Err(UNSUPPORTED);
    }
    match parameters
        .decrypt_in_place(password, &mut data)
        .map(<[u8]>::len)
    {
        Ok(length) => {
            data.truncate(length);
            Ok(Some(data))
        }
        Err(pkcs5::Error::DecryptFailed) => Ok(None),
        Err(_) => Err(UNSUPPORTED),
    }
}

fn cbc<C: BlockCipherDecrypt + KeyInit>(
    key: &[u8],
    iv: &[u8],
    mut data: SecretBytes,
) -> Option<SecretBytes> {
    let decryptor = cbc::Decryptor::<C>::new_from_slices(key, iv).ok()?;
    let length = decryptor.decrypt_padded::<Pkcs7>(&mut data).ok()?.len();
    data.truncate(length);
    Some(data)
}

fn hex(text: &str) -> Option<Vec<u8>> {
    let byte = |at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
    (0..text.len()).step_by(2).map(byte).collect()
}
