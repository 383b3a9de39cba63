//! The `[acme]` table.

use crate::forms::{List, one_of};
use base64ct::{Base64UrlUnpadded, Encoding};
use manyshake_acme::Challenge;
use serde::Deserialize;
use std::path::PathBuf;
use zeroize::Zeroizing;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Acme {
    pub directory: Option<Directory>,
    pub agree_to_terms: bool,
    pub contact: List<Contact>,
    pub store: Option<PathBuf>,
    pub directory_ca: Option<PathBuf>,
    pub challenges: Option<List<ChallengeName>>,
    pub eab_id: Option<String>,
    pub eab_key: Option<MacKey>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Directory(pub String);

impl TryFrom<String> for Directory {
    type Error = &'static str;

    fn try_from(url: String) -> Result<Self, Self::Error> {
        manyshake_acme::check_url(&url).map(|()| Self(url))
    }
}

/// A `mailto:` URL.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Contact(pub String);

impl TryFrom<String> for Contact {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let address = text.strip_prefix("mailto:").unwrap_or(&text);
        // RFC 8555, section 7.3, allows one address and no header fields.
        let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"@,?<>".contains(&byte);
        let is_part = |part: &str| !part.is_empty() && part.bytes().all(is_plain);
        match address.split_once('@') {
            Some((user, host)) if is_part(user) && is_part(host) => {
                Ok(Self(format!("mailto:{address}")))
            }
            _ => Err("give an email address, such as admin@example.com, or a list of them"),
        }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct ChallengeName(pub Challenge);

impl TryFrom<String> for ChallengeName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let all = [Challenge::TlsAlpn, Challenge::Http].map(|kind| (kind.name(), kind));
        one_of("challenge", &text, all).map(Self)
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct MacKey(pub Zeroizing<Vec<u8>>);

impl TryFrom<String> for MacKey {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        // Authorities hand it out in either alphabet, with padding or without.
        let text = Zeroizing::new(text);
        let letters = text.trim().trim_end_matches('=').chars();
        let mut plain = Zeroizing::new(String::with_capacity(text.len()));
        plain.extend(letters.map(|letter| match letter {
            '+' => '-',
            '/' => '_',
            other => other,
        }));
        match Base64UrlUnpadded::decode_vec(&plain) {
            Ok(key) if !key.is_empty() => Ok(Self(key.into())),
            _ => Err("give `eab_key` in base64, as the authority shows it"),
        }
    }
}
