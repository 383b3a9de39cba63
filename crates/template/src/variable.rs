//! The variables, and their names.

use manyshake_http::Fields;
use std::fmt;
use std::str::FromStr;

macro_rules! variables {
    ($($variant:ident $name:literal,)+) => {
        /// Something that is known of a request.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum Variable {
            $(#[doc = concat!("`", $name, "`")] $variant,)+
            /// `header.NAME`
            Header(Box<str>),
            /// `query.NAME`
            Query(Box<str>),
            /// `cookie.NAME`
            Cookie(Box<str>),
            /// `match.NAME` or `match.1`
            Match(Box<str>),
            /// The part of `request.url` before its query, which has no name of its own.
            RequestUrlPath,
        }

        impl Variable {
            /// Those that are a fixed word.
            pub const NAMES: &[&str] = &[$($name),+];

            fn named(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)+
                    _ => None,
                }
            }
        }

        impl fmt::Display for Variable {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$variant => f.write_str($name),)+
                    Self::Header(name) => write!(f, "header.{name}"),
                    Self::Query(name) => write!(f, "query.{name}"),
                    Self::Cookie(name) => write!(f, "cookie.{name}"),
                    Self::Match(name) => write!(f, "match.{name}"),
                    Self::RequestUrlPath => Self::RequestUrl.fmt(f),
                }
            }
        }
    };
}

variables! {
    ClientAddress "client.address",
    ClientPort "client.port",
    ClientPeer "client.peer",
    ClientUser "client.user",
    ClientForwardedFor "client.forwarded_for",
    ServerName "server.name",
    ServerPort "server.port",
    RequestId "request.id",
    RequestMethod "request.method",
    RequestScheme "request.scheme",
    RequestProtocol "request.protocol",
    RequestHost "request.host",
    RequestAuthority "request.authority",
    RequestPath "request.path",
    RequestQuery "request.query",
    RequestUrl "request.url",
    TlsVersion "tls.version",
    TlsCipher "tls.cipher",
    TlsGroup "tls.group",
    TlsAlpn "tls.alpn",
    TlsServerName "tls.server_name",
    TlsClientSubject "tls.client.subject",
    TlsClientIssuer "tls.client.issuer",
    TlsClientFingerprint "tls.client.fingerprint",
    TlsClientCertificate "tls.client.certificate",
    TlsClientVerify "tls.client.verify",
    TimeUnix "time.unix",
}

impl FromStr for Variable {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (family, name) = text.split_once('.').unwrap_or((text, ""));
        let is_word = !name.is_empty() && !name.contains(|c: char| c <= ' ' || "${".contains(c));
        match family {
            "header" if Fields::is_name(name) => return Ok(Self::Header(name.into())),
            "cookie" if is_word => return Ok(Self::Cookie(name.into())),
            "query" if is_word => return Ok(Self::Query(name.into())),
            "match" if is_word => return Ok(Self::Match(name.into())),
            _ => {}
        }
        Self::named(text).ok_or_else(|| {
            let families = ["header.NAME", "query.NAME", "cookie.NAME", "match.NAME"];
            let all = || Self::NAMES.iter().copied().chain(families);
            let is_akin = |other: &&str| other.split('.').next() == Some(family);
            let mut valid: Vec<_> = all().filter(is_akin).collect();
            if valid.is_empty() {
                valid.extend(all());
            }
            let (text, valid) = (text.escape_debug(), valid.join(", "));
            format!("unknown variable ${{{text}}} (valid: {valid})")
        })
    }
}
