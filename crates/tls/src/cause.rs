//! Why a handshake has failed, as the log and the metrics name it.

use crate::{ClientHello, HandshakeError, HelloError};
use rustls::{AlertDescription, CertificateError, Error, PeerIncompatible};

/// Each line is a variant, its name, and what it means.
macro_rules! causes {
    ($($cause:ident $name:literal $meaning:literal,)+) => {
        /// Why a client did not get a connection.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum HandshakeCause {
            $(#[doc = $meaning] $cause,)+
        }

        const WORDS: &[(&str, &str)] = &[$(($name, $meaning)),+];

        impl HandshakeCause {
            /// In the order of their numbers.
            pub const ALL: &[Self] = &[$(Self::$cause),+];
        }
    };
}

causes! {
    Timeout "timeout" "it took longer than `timeouts.handshake`",
    Abandoned "abandoned" "the client left",
    Evicted "evicted" "it had waited longest when `limits.handshakes` was reached",
    TooManyHandshakes "too_many_handshakes" "`limits.handshakes` is reached",
    TooManyConnections "too_many_connections" "`limits.connections` is reached",
    SigningQueueFull "signing_queue_full" "`limits.signatures` is reached",
    NotTls "not_tls" "the client does not speak TLS",
    PlainHttp "plain_http" "plain HTTP came to a TLS port",
    BadProxyHeader "bad_proxy_header" "a proxy in `accept_proxy_from` sent no valid PROXY header",
    UnlistedProxy "unlisted_proxy" "a PROXY header came from outside `accept_proxy_from`",

    ProtocolVersion "protocol_version" "the client has no version of TLS that the site allows",
    NoSharedCipher "no_shared_cipher" "the client has no cipher suite that the site and its key allow",
    NoSharedGroup "no_shared_group" "the client has no key exchange group that the site allows",
    NoSharedSignature "no_shared_signature" "the client takes no signature that the site's keys make",
    NoSharedProtocol "no_shared_protocol" "the client's ALPN has no protocol that the site serves",
    UnknownName "unknown_name" "no site has the name that the client asked for",
    Incompatible "incompatible" "the client lacks an extension that is required",
    Malformed "malformed" "the client broke the rules of TLS or QUIC",

    CertificateMissing "client_certificate_missing" "the client showed no certificate",
    CertificateUnknownCa "client_certificate_unknown_ca" "the client's certificate is not from `client_ca`",
    CertificateExpired "client_certificate_expired" "the client's certificate has expired",
    CertificateNotYetValid "client_certificate_not_yet_valid" "the client's certificate is not yet valid",
    CertificateRevoked "client_certificate_revoked" "the client's certificate is revoked",
    CertificateWrongPurpose "client_certificate_wrong_purpose" "the client's certificate is not for clients",
    CertificateBadSignature "client_certificate_bad_signature" "the client's certificate or its proof has a bad signature",
    CertificateInvalid "client_certificate_invalid" "the client's certificate cannot be used",
    CrlExpired "client_crl_expired" "the revocation list of the client's issuer has expired",
    CrlMissing "client_crl_missing" "`client_crl` has no valid list from the client's issuer",

    AlertUnknownCa "alert_unknown_ca" "the client does not trust our certificate's issuer",
    AlertExpired "alert_certificate_expired" "the client says that our certificate is out of date",
    AlertRevoked "alert_certificate_revoked" "the client says that our certificate is revoked",
    AlertBadCertificate "alert_bad_certificate" "the client refuses our certificate",
    AlertOther "alert_other" "the client gave up with an alert",

    Internal "internal_error" "our key or its provider failed",
}

impl HandshakeCause {
    /// As in the label `cause`.
    pub fn name(self) -> &'static str {
        WORDS[self as usize].0
    }

    /// For a person.
    pub fn meaning(self) -> &'static str {
        WORDS[self as usize].1
    }

    /// The coarser label `reason`. `None` for what is counted as a refused connection instead.
    pub fn reason(self) -> Option<&'static str> {
        Some(match self {
            Self::TooManyConnections => return None,
            Self::Timeout | Self::Abandoned | Self::Evicted => self.name(),
            Self::TooManyHandshakes | Self::SigningQueueFull => self.name(),
            Self::NotTls | Self::PlainHttp => "not_tls",
            Self::BadProxyHeader | Self::UnlistedProxy => "proxy_protocol",
            _ => "tls",
        })
    }

    /// Whether a setting, a certificate or a limit of ours is why. Any open port gets the others.
    pub fn is_refusal(self) -> bool {
        use HandshakeCause::*;
        !matches!(self, Timeout | Abandoned | NotTls | PlainHttp | Malformed)
    }

    /// For a client that has sent the alert with this number.
    pub fn of_alert(alert: u8) -> Self {
        use AlertDescription::*;
        match AlertDescription::from(alert) {
            CloseNotify | UserCanceled => Self::Abandoned,
            UnknownCA => Self::AlertUnknownCa,
            CertificateExpired => Self::AlertExpired,
            CertificateRevoked => Self::AlertRevoked,
            BadCertificate | UnsupportedCertificate | CertificateUnknown => {
                Self::AlertBadCertificate
            }
            ProtocolVersion => Self::ProtocolVersion,
            _ => Self::AlertOther,
        }
    }

    /// As `hello` explains it. A client that has no ECDHE suite lists no group either, and rustls
    /// misses the group first.
    pub fn for_hello(self, hello: &ClientHello) -> Self {
        match self {
            Self::NoSharedGroup if !hello.has_groups() => Self::NoSharedCipher,
            _ => self,
        }
    }

    pub(crate) fn of_rustls(error: &Error) -> Self {
        match error {
            Error::AlertReceived(alert) => Self::of_alert((*alert).into()),
            Error::PeerIncompatible(why) => Self::of_incompatibility(why),
            Error::NoApplicationProtocol => Self::NoSharedProtocol,
            Error::NoCertificatesPresented => Self::CertificateMissing,
            Error::InvalidCertificate(why) => Self::of_certificate(why),
            Error::InvalidCertRevocationList(_) => Self::CrlMissing,
            Error::General(_) | Error::Other(_) | Error::EncryptError => Self::Internal,
            Error::FailedToGetCurrentTime | Error::FailedToGetRandomBytes => Self::Internal,
            _ => Self::Malformed,
        }
    }

    fn of_incompatibility(why: &PeerIncompatible) -> Self {
        use PeerIncompatible::*;
        match why {
            Tls12NotOffered
            | Tls12NotOfferedOrEnabled
            | Tls13RequiredForQuic
            | SupportedVersionsExtensionRequired => Self::ProtocolVersion,
            NoCipherSuitesInCommon => Self::NoSharedCipher,
            NoKxGroupsInCommon | NamedGroupsExtensionRequired => Self::NoSharedGroup,
            NoSignatureSchemesInCommon | SignatureAlgorithmsExtensionRequired => {
                Self::NoSharedSignature
            }
            _ => Self::Incompatible,
        }
    }

    fn of_certificate(why: &CertificateError) -> Self {
        use CertificateError::*;
        match why {
            UnknownIssuer => Self::CertificateUnknownCa,
            Expired | ExpiredContext { .. } => Self::CertificateExpired,
            NotValidYet | NotValidYetContext { .. } => Self::CertificateNotYetValid,
            Revoked => Self::CertificateRevoked,
            InvalidPurpose | InvalidPurposeContext { .. } => Self::CertificateWrongPurpose,
            BadSignature => Self::CertificateBadSignature,
            ExpiredRevocationList | ExpiredRevocationListContext { .. } => Self::CrlExpired,
            UnknownRevocationStatus => Self::CrlMissing,
            _ => Self::CertificateInvalid,
        }
    }
}

impl HelloError {
    /// What it is counted as.
    pub fn cause(&self) -> HandshakeCause {
        match self {
            Self::PlainHttp => HandshakeCause::PlainHttp,
            Self::NotTls => HandshakeCause::NotTls,
            Self::OldVersion => HandshakeCause::ProtocolVersion,
            Self::Malformed(_) => HandshakeCause::Malformed,
        }
    }
}

impl HandshakeError {
    /// What it is counted as.
    pub fn cause(&self) -> HandshakeCause {
        match self {
            Self::Tls(error) | Self::ClientCertificate(error, _) => {
                HandshakeCause::of_rustls(error)
            }
            Self::TooLong | Self::SecondHello(_) => HandshakeCause::Malformed,
            Self::Abandoned => HandshakeCause::Abandoned,
            Self::NoSite => HandshakeCause::UnknownName,
            Self::NoHttp3 | Self::NoChallenge => HandshakeCause::NoSharedProtocol,
            Self::UnknownCipher => HandshakeCause::Internal,
        }
    }
}
