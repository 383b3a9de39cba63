//! The parameters of a handshake: its transport, version, suite and group.

use crate::client_auth::ClientChain;
use crate::key_exchange;
use rustls::crypto::SupportedKxGroup;
use rustls::crypto::aws_lc_rs::kx_group;
use rustls::{CipherSuite, CommonState, HandshakeKind, NamedGroup};
use std::sync::Arc;

/// What the two sides agreed on.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Negotiated {
    pub version: Version,
    pub resumed: bool,
    pub alpn: Option<Vec<u8>>,
    pub suite: Suite,
    /// A resumed TLS 1.2 session has none.
    pub group: Option<Group>,
    /// Verified, in this handshake or again when its session resumed.
    pub client: Option<Arc<ClientChain>>,
}

impl Negotiated {
    /// For a handshake that is complete, or has accepted early data. `None` if it has no suite yet.
    pub fn new(state: &CommonState) -> Option<Self> {
        let suite = Suite::of(state.negotiated_cipher_suite()?.suite())?;
        let group = state.negotiated_key_exchange_group();
        let chain = state.peer_certificates().filter(|chain| !chain.is_empty());
        Some(Self {
            version: suite.version(),
            resumed: state.handshake_kind() == Some(HandshakeKind::Resumed),
            alpn: state.alpn_protocol().map(<[u8]>::to_vec),
            suite,
            group: group.and_then(|group| Group::of(group.name())),
            client: chain.map(|chain| ClientChain(chain.to_vec()).into()),
        })
    }
}

/// What carries a handshake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Transport {
    Tcp,
    Quic,
}

/// A version of TLS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Version {
    Tls12,
    Tls13,
}

impl Version {
    /// The name that OpenSSL and nginx use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Tls12 => "TLSv1.2",
            Self::Tls13 => "TLSv1.3",
        }
    }
}

/// A cipher suite.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Suite(u8);

/// Each suite with its name in OpenSSL and in IANA's registry. Those of TLS 1.3 come first.
#[rustfmt::skip]
const SUITES: [(u16, &str, &str); 9] = [
    (0x1301, "TLS_AES_128_GCM_SHA256", "TLS_AES_128_GCM_SHA256"),
    (0x1302, "TLS_AES_256_GCM_SHA384", "TLS_AES_256_GCM_SHA384"),
    (0x1303, "TLS_CHACHA20_POLY1305_SHA256", "TLS_CHACHA20_POLY1305_SHA256"),
    (0xc02b, "ECDHE-ECDSA-AES128-GCM-SHA256", "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"),
    (0xc02c, "ECDHE-ECDSA-AES256-GCM-SHA384", "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"),
    (0xcca9, "ECDHE-ECDSA-CHACHA20-POLY1305", "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256"),
    (0xc02f, "ECDHE-RSA-AES128-GCM-SHA256", "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"),
    (0xc030, "ECDHE-RSA-AES256-GCM-SHA384", "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384"),
    (0xcca8, "ECDHE-RSA-CHACHA20-POLY1305", "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256"),
];

impl Suite {
    /// Every suite.
    pub const ALL: [Self; SUITES.len()] = {
        let mut all = [Self(0); SUITES.len()];
        let mut number = 0;
        while number < all.len() {
            all[number] = Self(number as u8);
            number += 1;
        }
        all
    };

    /// By OpenSSL's name or IANA's, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|suite| {
            let (_, openssl, iana) = SUITES[usize::from(suite.0)];
            name.eq_ignore_ascii_case(openssl) || name.eq_ignore_ascii_case(iana)
        })
    }

    /// The name that OpenSSL and nginx use.
    pub fn name(self) -> &'static str {
        SUITES[usize::from(self.0)].1
    }

    /// The length of its cipher's key.
    pub fn bits(self) -> u16 {
        if self.name().contains("128") {
            128
        } else {
            256
        }
    }

    /// The one version that can use it.
    pub fn version(self) -> Version {
        match self.name().starts_with("TLS_") {
            true => Version::Tls13,
            false => Version::Tls12,
        }
    }

    /// Whether it can go with a key that is RSA, or with one that is not.
    pub fn fits_key(self, is_rsa: bool) -> bool {
        self.version() == Version::Tls13 || self.name().contains("RSA") == is_rsa
    }

    pub(crate) fn of(suite: CipherSuite) -> Option<Self> {
        let is_it = |each: &Self| SUITES[usize::from(each.0)].0 == u16::from(suite);
        Self::ALL.into_iter().find(is_it)
    }
}

/// A key-exchange group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Group {
    X25519MlKem768,
    X25519,
    P256,
    P384,
}

impl Group {
    /// Every group, the preferred one first.
    pub const ALL: [Self; 4] = [Self::X25519MlKem768, Self::X25519, Self::P256, Self::P384];

    /// By any of its usual names, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "x25519mlkem768" => Some(Self::X25519MlKem768),
            "x25519" => Some(Self::X25519),
            "p-256" | "secp256r1" | "prime256v1" => Some(Self::P256),
            "p-384" | "secp384r1" => Some(Self::P384),
            _ => None,
        }
    }

    /// The name in settings.
    pub fn name(self) -> &'static str {
        ["X25519MLKEM768", "X25519", "P-256", "P-384"][self as usize]
    }

    /// Whether TLS 1.2 can use it.
    pub fn fits_tls12(self) -> bool {
        self != Self::X25519MlKem768
    }

    pub(crate) fn exchange(self) -> &'static dyn SupportedKxGroup {
        match self {
            Self::X25519MlKem768 => &key_exchange::X25519MlKem768,
            Self::X25519 => &key_exchange::X25519,
            Self::P256 => kx_group::SECP256R1,
            Self::P384 => kx_group::SECP384R1,
        }
    }

    pub(crate) fn of(name: NamedGroup) -> Option<Self> {
        let is_it = |group: &Self| group.exchange().name() == name;
        Self::ALL.into_iter().find(is_it)
    }
}
