//! Made-up certificates, and a folder to put them in.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair};
use base64ct::{Base64, Encoding};
use der::Encode;
use der::asn1::{AnyRef, OctetStringRef};
use manyshake_keyfiles::{Error, LoadedIdentities, Secret, ServerIdentity, Sources, load};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use tempfile::TempDir;

/// 2030-06-01.
pub fn now() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_906_502_400)
}

/// A subject and its key, which can be certified any number of times.
pub struct Party {
    pub params: CertificateParams,
    pub key: KeyPair,
}

impl Party {
    pub fn server(name: &str) -> Self {
        let mut params = CertificateParams::new([name.to_string()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        Self {
            params,
            key: KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap(),
        }
    }

    pub fn authority(name: &str) -> Self {
        let mut party = Self::server(name);
        party.params.subject_alt_names.clear();
        party.params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        party
    }

    pub fn valid(&mut self, from: i32, until: i32) -> &Self {
        self.params.not_before = rcgen::date_time_ymd(from, 1, 31);
        self.params.not_after = rcgen::date_time_ymd(until, 1, 31);
        self
    }

    pub fn signed_by(&self, issuer: &Self) -> Vec<u8> {
        let issuer = Issuer::from_params(&issuer.params, &issuer.key);
        self.params
            .signed_by(&self.key, &issuer)
            .unwrap()
            .der()
            .to_vec()
    }

    pub fn self_signed(&self) -> Vec<u8> {
        self.signed_by(self)
    }

    pub fn key_pem(&self) -> String {
        pem("PRIVATE KEY", &self.key.serialize_der())
    }

    /// A self-signed certificate and the key.
    pub fn combined(&self) -> String {
        certs(&[&self.self_signed()]) + &self.key_pem()
    }

    pub fn encrypted_key(&self, password: &str) -> Vec<u8> {
        let parameters =
            pkcs5::pbes2::Parameters::generate_pbkdf2_sha256_aes256cbc(2, b"saltsalt", [7; 16]);
        let scheme = pkcs5::EncryptionScheme::from(parameters.unwrap());
        let ciphertext = scheme.encrypt(password, &self.key.serialize_der()).unwrap();
        let ciphertext = OctetStringRef::new(&ciphertext).unwrap().to_der().unwrap();
        let fields = [scheme.to_der().unwrap(), ciphertext].concat();
        AnyRef::new(der::Tag::Sequence, &fields)
            .unwrap()
            .to_der()
            .unwrap()
    }
}

/// A server under an intermediate under a root.
pub struct Site {
    pub server: Party,
    pub leaf: Vec<u8>,
    pub intermediate: Vec<u8>,
    pub root: Vec<u8>,
}

impl Site {
    pub fn new() -> Self {
        let (root, middle) = (Party::authority("Root"), Party::authority("Middle"));
        let server = Party::server("example.com");
        Self {
            leaf: server.signed_by(&middle),
            intermediate: middle.signed_by(&root),
            root: root.self_signed(),
            server,
        }
    }

    pub fn chain_pem(&self) -> String {
        certs(&[&self.leaf, &self.intermediate])
    }

    pub fn combined(&self) -> String {
        self.server.key_pem() + &self.chain_pem()
    }

    #[track_caller]
    pub fn assert_is(&self, loaded: Result<LoadedIdentities, Error>, case: &str) {
        let loaded = loaded.unwrap_or_else(|error| panic!("{case}: {error}"));
        assert_eq!(loaded.warnings, [""; 0], "{case}");
        assert_eq!(
            chains(&loaded),
            [[&self.leaf, &self.intermediate]],
            "{case}"
        );
        let key = EcdsaKeyPair::from_pkcs8(
            &ECDSA_P256_SHA256_ASN1_SIGNING,
            pkcs8(&loaded.identities[0]),
        );
        let key = key.unwrap();
        let public = aws_lc_rs::signature::KeyPair::public_key(&key);
        assert_eq!(public.as_ref(), self.server.key.public_key_raw(), "{case}");
    }
}

pub fn pkcs8(identity: &ServerIdentity) -> &[u8] {
    match &identity.key {
        Secret::Pkcs8(der) => der,
        Secret::InToken { .. } => panic!("the key is in a token"),
    }
}

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn put(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    pub fn link(&self, name: &str, target: &str) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, path).unwrap();
    }

    /// Loads with the file `password`, if there is one.
    pub fn load(&self, certs: &[&str], keys: &[&str]) -> Result<LoadedIdentities, Error> {
        let paths = |names: &[&str]| names.iter().map(|name| self.path(name)).collect::<Vec<_>>();
        let password = Some(self.path("password")).filter(|path| path.exists());
        let sources = Sources {
            certs: &paths(certs),
            keys: &paths(keys),
            password_file: password.as_deref(),
        };
        load(&sources, now())
    }

    pub fn load_one(&self, contents: impl AsRef<[u8]>) -> Result<LoadedIdentities, Error> {
        self.put("site.pem", contents).load(&["site.pem"], &[])
    }
}

pub fn pem(label: &str, der: &[u8]) -> String {
    let lines: String = der
        .chunks(48)
        .map(|chunk| Base64::encode_string(chunk) + "\n")
        .collect();
    format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
}

pub fn certs(ders: &[&Vec<u8>]) -> String {
    ders.iter().map(|der| pem("CERTIFICATE", der)).collect()
}

pub fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect()
}

pub fn chains(loaded: &LoadedIdentities) -> Vec<Vec<&Vec<u8>>> {
    loaded
        .identities
        .iter()
        .map(|identity| identity.chain.iter().collect())
        .collect()
}

pub fn names(loaded: &LoadedIdentities) -> Vec<String> {
    loaded
        .identities
        .iter()
        .map(|identity| identity.names.join(" "))
        .collect()
}

#[track_caller]
pub fn assert_says(message: &impl ToString, parts: &[&str]) {
    let message = message.to_string();
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in {message:?}");
    }
}
