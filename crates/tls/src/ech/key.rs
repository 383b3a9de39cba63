//! A private key, and the configurations that publish it (RFC 9849, section 4).

use super::hello::EchOffer;
use super::{ENCRYPTED_CLIENT_HELLO, extension, vector};
use crate::hello::WireReader;
use aws_lc_rs::agreement::{self, PrivateKey};
use aws_lc_rs::encoding::{AsBigEndian, EcPrivateKeyBin};
use rustls::crypto::aws_lc_rs::hpke::{ALL_SUPPORTED_SUITES, DH_KEM_X25519_HKDF_SHA256_AES_128};
use rustls::crypto::hpke::{EncapsulatedSecret, Hpke, HpkeOpener, HpkePrivateKey};
use zeroize::Zeroizing;

/// Bounds the configurations of one key, which go into a handshake record as `retry_configs`.
pub(crate) const MAX_CONFIGS_LEN: usize = 2048;

const KEM_X25519: u16 = 0x20;
/// PKCS#8 up to the 32 bytes of an X25519 key (RFC 8410, section 7).
const X25519_PKCS8: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x6e\x04\x22\x04\x20";
/// HKDF-SHA256 with AES-128-GCM, which every client has, and with ChaCha20-Poly1305.
const NEW_SUITES: [u8; 8] = [0, 1, 0, 1, 0, 1, 0, 3];
/// Clients pad every name to this length.
const NEW_MAX_NAME_LEN: u8 = 128;
const INFO_PREFIX: &[u8] = b"tls ech\0";

/// Why a key cannot be made or used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum EchKeyError {
    #[error("the private key is not X25519, P-256, P-384 or P-521")]
    UnknownKeyType,
    #[error("the ECHCONFIG block is damaged")]
    Damaged,
    #[error("the ECHCONFIG block has no configuration of RFC 9849's version for the private key")]
    Mismatch,
    #[error("the ECHCONFIG block has more than {MAX_CONFIGS_LEN} bytes for one key")]
    TooLong,
    #[error(
        "the ECHCONFIG block offers KDF {0} with AEAD {1}, which is not supported for this key"
    )]
    UnknownSuite(u16, u16),
    #[error(
        "the public name must be a host name of letters, digits and hyphens, such as example.com, \
         and no address or wildcard"
    )]
    BadPublicName,
    #[error("the system gave no random numbers")]
    NoRandom,
}

/// An ECH key.
pub struct EchKey {
    private: HpkePrivateKey,
    /// Not empty.
    configs: Vec<KeyConfig>,
}

struct KeyConfig {
    id: u8,
    public_name: String,
    suites: Vec<&'static dyn Hpke>,
    /// HPKE's `info`: a prefix, and the configuration as it is published.
    info: Vec<u8>,
}

impl EchKey {
    /// Makes the arguments of [`Self::new`] for a new X25519 key.
    pub fn generate(public_name: &str) -> Result<(Zeroizing<Vec<u8>>, Vec<u8>), EchKeyError> {
        Self::check_public_name(public_name)?;
        let pair = DH_KEM_X25519_HKDF_SHA256_AES_128.generate_key_pair();
        let (public, private) = pair.map_err(|_| EchKeyError::NoRandom)?;
        let mut id = [0];
        aws_lc_rs::rand::fill(&mut id).map_err(|_| EchKeyError::NoRandom)?;
        let contents = [
            &id[..],
            &KEM_X25519.to_be_bytes(),
            &vector::<2>(&public.0),
            &vector::<2>(&NEW_SUITES),
            &[NEW_MAX_NAME_LEN],
            &vector::<1>(public_name.as_bytes()),
            &vector::<2>(&[]),
        ];
        // A configuration is framed as an extension is.
        let config = extension(ENCRYPTED_CLIENT_HELLO, &contents.concat());
        let pkcs8 = [X25519_PKCS8, private.secret_bytes()].concat();
        Ok((pkcs8.into(), vector::<2>(&config)))
    }

    /// Of the ECHConfigList `list` it takes the configurations that are for this key.
    pub fn new(pkcs8: &[u8], list: &[u8]) -> Result<Self, EchKeyError> {
        let (kem, private, public) = read_pkcs8(pkcs8).ok_or(EchKeyError::UnknownKeyType)?;
        let mut configs = Vec::new();
        for published in read_list(WireReader(list)).ok_or(EchKeyError::Damaged)? {
            if (published.kem, published.public_key) == (kem, &public) {
                configs.push(published.check()?);
            }
        }
        let key = Self { private, configs };
        match key.configs.iter().flat_map(KeyConfig::bytes).count() {
            0 => Err(EchKeyError::Mismatch),
            1..=MAX_CONFIGS_LEN => Ok(key),
            _ => Err(EchKeyError::TooLong),
        }
    }

    /// Clients ignore a configuration whose public name fails this (section 6.1.7).
    pub fn check_public_name(name: &str) -> Result<(), EchKeyError> {
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && label
                    .bytes()
                    .all(|b| b.is_ascii_alphanumeric() || b == b'-')
                && label.trim_matches('-') == label
        };
        let last = name.rsplit('.').next().unwrap_or(name).to_ascii_lowercase();
        let is_number = match last.strip_prefix("0x") {
            Some(digits) => digits.bytes().all(|b| b.is_ascii_hexdigit()),
            None => last.bytes().all(|b| b.is_ascii_digit()),
        };
        let is_valid = name.len() <= 253 && name.split('.').all(is_label) && !is_number;
        is_valid.then_some(()).ok_or(EchKeyError::BadPublicName)
    }

    /// The ECHConfigList that clients need.
    pub fn config_list(&self) -> Vec<u8> {
        let configs: Vec<_> = self.configs.iter().map(KeyConfig::bytes).collect();
        vector::<2>(&configs.concat())
    }

    /// The identifier and the public name of each configuration.
    pub fn configs(&self) -> impl Iterator<Item = (u8, &str)> {
        self.configs
            .iter()
            .map(|each| (each.id, &*each.public_name))
    }

    /// A context for each configuration that `offer` may mean. Each costs a key agreement.
    pub(super) fn openers(
        &self,
        offer: &EchOffer<'_>,
    ) -> impl Iterator<Item = Box<dyn HpkeOpener>> {
        let meant = self
            .configs
            .iter()
            .filter(|each| each.id == offer.config_id);
        meant.filter_map(|config| {
            let mut suites = config.suites.iter();
            let suite = suites.find(|suite| wire_suite(**suite) == offer.suite)?;
            let enc = EncapsulatedSecret(offer.enc.into());
            suite.setup_opener(&enc, &config.info, &self.private).ok()
        })
    }
}

impl KeyConfig {
    fn bytes(&self) -> &[u8] {
        &self.info[INFO_PREFIX.len()..]
    }
}

/// The KEM, the private key and the public key, as HPKE has them.
fn read_pkcs8(pkcs8: &[u8]) -> Option<(u16, HpkePrivateKey, Vec<u8>)> {
    let public = |key: &PrivateKey| Some(key.compute_public_key().ok()?.as_ref().to_vec());
    if let Some(secret) = pkcs8.strip_prefix(X25519_PKCS8) {
        let key = PrivateKey::from_private_key(&agreement::X25519, secret).ok()?;
        return Some((KEM_X25519, secret.to_vec().into(), public(&key)?));
    }
    let curves = [
        (0x10, &agreement::ECDH_P256),
        (0x11, &agreement::ECDH_P384),
        (0x12, &agreement::ECDH_P521),
    ];
    curves.into_iter().find_map(|(kem, curve)| {
        let key = PrivateKey::from_private_key_der(curve, pkcs8).ok()?;
        let secret: EcPrivateKeyBin<'_> = key.as_be_bytes().ok()?;
        Some((kem, secret.as_ref().to_vec().into(), public(&key)?))
    })
}

/// An ECHConfig as it was read.
struct ParsedConfig<'a> {
    contents: &'a [u8],
    id: u8,
    kem: u16,
    public_key: &'a [u8],
    suites: &'a [[u8; 4]],
    public_name: &'a [u8],
}

/// Skips the configurations of other versions.
fn read_list(mut list: WireReader<'_>) -> Option<Vec<ParsedConfig<'_>>> {
    let (mut configs, mut all) = (list.vector::<2>()?, Vec::new());
    while !configs.0.is_empty() {
        let (version, contents) = (configs.number::<2>()?, configs.vector::<2>()?);
        if version == usize::from(ENCRYPTED_CLIENT_HELLO) {
            all.push(ParsedConfig::read(contents)?);
        }
    }
    list.0.is_empty().then_some(all)
}

impl<'a> ParsedConfig<'a> {
    fn read(mut reader: WireReader<'a>) -> Option<Self> {
        let contents = reader.0;
        let (id, kem) = (reader.number::<1>()? as u8, reader.number::<2>()? as u16);
        let public_key = reader.vector::<2>()?.0;
        let (suites @ [_, ..], []) = reader.vector::<2>()?.0.as_chunks() else {
            return None;
        };
        let _max_name_len = reader.take(1)?;
        let public_name = reader.vector::<1>()?.0;
        let _extensions = reader.vector::<2>()?;
        reader.0.is_empty().then_some(Self {
            contents,
            id,
            kem,
            public_key,
            suites,
            public_name,
        })
    }

    /// A client that chose a suite which we lack would be told to retry with that same suite.
    fn check(&self) -> Result<KeyConfig, EchKeyError> {
        let find = |&wanted: &[u8; 4]| {
            let mut known = ALL_SUPPORTED_SUITES.iter().copied();
            let [a, b, c, d] = wanted;
            let (kdf, aead) = (u16::from_be_bytes([a, b]), u16::from_be_bytes([c, d]));
            known
                .find(|each| u16::from(each.suite().kem) == self.kem && wire_suite(*each) == wanted)
                .ok_or(EchKeyError::UnknownSuite(kdf, aead))
        };
        let public_name = String::from_utf8_lossy(self.public_name).into_owned();
        EchKey::check_public_name(&public_name)?;
        let config = extension(ENCRYPTED_CLIENT_HELLO, self.contents);
        Ok(KeyConfig {
            id: self.id,
            public_name,
            suites: self.suites.iter().map(find).collect::<Result<_, _>>()?,
            info: [INFO_PREFIX, &config].concat(),
        })
    }
}

fn wire_suite(hpke: &dyn Hpke) -> [u8; 4] {
    let suite = hpke.suite().sym;
    let [kdf, aead] = [u16::from(suite.kdf_id), u16::from(suite.aead_id)].map(u32::from);
    (kdf << 16 | aead).to_be_bytes()
}
