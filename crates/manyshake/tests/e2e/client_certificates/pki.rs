//! Authorities for clients, the certificates that they issue, and their revocation lists.

use crate::support::Tls;
use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationList,
    CertificateRevocationListParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyIdMethod,
    KeyPair, RevokedCertParams, date_time_ymd,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// The time since 1970.
pub fn now() -> Duration {
    UNIX_EPOCH.elapsed().unwrap()
}

pub struct Authority {
    own: CertifiedIssuer<'static, KeyPair>,
    is_root: bool,
}

impl Authority {
    pub fn new(name: &str) -> Self {
        let own = CertifiedIssuer::self_signed(Self::params(name), KeyPair::generate().unwrap());
        Self {
            own: own.unwrap(),
            is_root: true,
        }
    }

    pub fn intermediate(&self, name: &str) -> Self {
        let key = KeyPair::generate().unwrap();
        Self {
            own: CertifiedIssuer::signed_by(Self::params(name), key, &self.own).unwrap(),
            is_root: false,
        }
    }

    pub fn pem(&self) -> String {
        self.own.pem()
    }

    pub fn issue(&self, name: &str) -> Person {
        self.issue_with(name, |_| {})
    }

    /// `end` is a time since 1970.
    pub fn issue_until(&self, name: &str, end: Duration) -> Person {
        self.issue_with(name, |params| {
            params.not_after = date_time_ymd(1970, 1, 1) + end
        })
    }

    pub fn issue_with(&self, name: &str, change: impl FnOnce(&mut CertificateParams)) -> Person {
        let (mut params, key) = (named(name), KeyPair::generate().unwrap());
        params.is_ca = IsCa::ExplicitNoCa;
        change(&mut params);
        let leaf = params.signed_by(&key, &self.own).unwrap();
        let mut chain = vec![leaf.der().clone()];
        chain.extend((!self.is_root).then(|| self.own.der().clone()));
        Person {
            chain,
            pem: leaf.pem(),
            key: key.serialize_der().try_into().unwrap(),
        }
    }

    /// A list that revokes the certificates for `names`.
    pub fn list(&self, names: &[&str]) -> CertificateRevocationList {
        self.list_made(now(), names)
    }

    /// It is due a day after `time`.
    pub fn list_made(&self, time: Duration, names: &[&str]) -> CertificateRevocationList {
        let made = date_time_ymd(1970, 1, 1) + time;
        let revoke = |name: &&str| RevokedCertParams {
            serial_number: name.as_bytes().to_vec().into(),
            revocation_time: made,
            reason_code: None,
            invalidity_date: None,
        };
        let params = CertificateRevocationListParams {
            this_update: made,
            next_update: made + DAY,
            crl_number: time.as_secs().into(),
            issuing_distribution_point: None,
            revoked_certs: names.iter().map(revoke).collect(),
            key_identifier_method: KeyIdMethod::Sha256,
        };
        params.signed_by(&self.own).unwrap()
    }

    fn params(name: &str) -> CertificateParams {
        let mut params = named(name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params
    }
}

/// The name is the serial number too.
fn named(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.serial_number = Some(name.as_bytes().to_vec().into());
    params
}

pub struct Person {
    pub chain: Vec<CertificateDer<'static>>,
    /// The first of the chain.
    pub pem: String,
    pub key: PrivateKeyDer<'static>,
}

impl Person {
    /// It says that it is an authority's, as one from `openssl req -x509` does.
    pub fn self_signed(name: &str, change: impl FnOnce(&mut CertificateParams)) -> Self {
        let (mut params, key) = (Authority::params(name), KeyPair::generate().unwrap());
        change(&mut params);
        let own = params.self_signed(&key).unwrap();
        Self {
            chain: vec![own.der().clone()],
            pem: own.pem(),
            key: key.serialize_der().try_into().unwrap(),
        }
    }

    /// A certificate for `name`, signed with this one's key.
    pub fn certify(&self, own_name: &str, name: &str) -> Self {
        let key = KeyPair::try_from(&self.key).unwrap();
        let own = CertifiedIssuer::self_signed(Authority::params(own_name), key).unwrap();
        Authority { own, is_root: true }.issue(name)
    }

    /// Has `tls` show the certificate, whichever authorities the server names.
    pub fn on(&self, mut tls: Tls) -> Tls {
        let keys = tls.config.crypto_provider().key_provider;
        let key = keys.load_private_key(self.key.clone_key()).unwrap();
        let certified = CertifiedKey::new(self.chain.clone(), key);
        tls.config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(certified));
        tls
    }
}
