//! `pkcs11:` URIs (RFC 7512).
//!
//! One misplaced separator makes the PIN part of another attribute, or a piece of it an attribute
//! of its own. So a doubtful URI is refused, and no error quotes any of it.

use super::Error;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use zeroize::Zeroizing;

const SCHEME: &str = "pkcs11:";
/// The attributes that choose a token.
pub(super) const TOKEN_ATTRIBUTES: [&str; 10] = [
    "token",
    "serial",
    "manufacturer",
    "model",
    "slot-id",
    "slot-description",
    "slot-manufacturer",
    "library-description",
    "library-manufacturer",
    "library-version",
];
const OTHER_ATTRIBUTES: [&str; 7] = [
    "object",
    "id",
    "type",
    "module-path",
    "module-name",
    "pin-source",
    "pin-value",
];

/// Names a private key in a token. It prints without its module and its PIN.
pub struct Uri {
    pub(super) module: PathBuf,
    /// Some of [`TOKEN_ATTRIBUTES`], with their values.
    pub(super) token: Vec<(&'static str, Vec<u8>)>,
    pub(super) object: Object,
    pub(super) pin: Option<PinSource>,
}

/// Picks a private key within a token.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Object {
    pub(super) label: Option<Vec<u8>>,
    pub(super) id: Option<Vec<u8>>,
}

#[derive(Clone, PartialEq)]
pub(super) enum PinSource {
    Value(Zeroizing<Vec<u8>>),
    File(PathBuf),
}

impl Uri {
    /// Whether `text` is meant as a URI, sound or not.
    pub fn is_one(text: &[u8]) -> bool {
        text.get(..SCHEME.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(SCHEME.as_bytes()))
    }

    /// Reads a URI whose relative paths start at `folder`.
    pub fn parse(text: &[u8], folder: &Path) -> Result<Self, Error> {
        Self::read(text, folder).map_err(|why| Error::new(format!("bad pkcs11: URI: {why}")))
    }

    /// The file that `pin-source` names.
    pub fn pin_file(&self) -> Option<&Path> {
        match &self.pin {
            Some(PinSource::File(path)) => Some(path),
            _ => None,
        }
    }

    fn read(text: &[u8], folder: &Path) -> Result<Self, String> {
        if !Self::is_one(text) {
            return Err("it must start with pkcs11:".into());
        }
        let path = |bytes: &[u8]| folder.join(OsStr::from_bytes(bytes));
        let (mut module, mut pin, mut token, mut object) = (None, None, vec![], Object::default());
        let mut seen = Vec::new();
        for (attribute, number) in attributes(&text[SCHEME.len()..]).zip(1..) {
            let (name, value) =
                read_attribute(attribute).map_err(|why| format!("attribute {number} {why}"))?;
            if seen.contains(&name) {
                return Err(format!("it has {name} twice"));
            }
            seen.push(name);
            match name {
                "pin-source" | "pin-value" if pin.is_some() => {
                    return Err("give pin-source or pin-value, not both".into());
                }
                "module-path" | "pin-source" | "pin-value" if value.is_empty() => {
                    return Err(format!("{name} is empty"));
                }
                "pin-value" => pin = Some(PinSource::Value(value)),
                "pin-source" => pin = Some(PinSource::File(path(pin_file(&value)?))),
                "module-path" => module = Some(path(&value)),
                "module-name" => {}
                "object" => object.label = Some(value.to_vec()),
                "id" => object.id = Some(value.to_vec()),
                "type" if *value == b"private" => {}
                "type" => return Err("a key's type must be private".into()),
                "slot-id" => token.push((name, slot_id(&value).ok_or("slot-id is no number")?)),
                "library-version" => {
                    let version = version(&value).ok_or("library-version is not like 2 or 2.6")?;
                    token.push((name, version));
                }
                _ => token.push((name, value.to_vec())),
            }
        }
        let module = module.ok_or(
            "it names no module; add ?module-path=/path/to/module.so, and put the URI in quotes",
        )?;
        Ok(Self {
            module,
            token,
            object,
            pin,
        })
    }
}

impl fmt::Display for Uri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let token = self.token.iter().map(|(name, value)| (*name, &value[..]));
        f.write_str(&spell(token.chain(self.object.attributes())))
    }
}

impl fmt::Debug for Uri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Object {
    pub(super) fn attributes(&self) -> impl Iterator<Item = (&'static str, &[u8])> {
        [("object", &self.label), ("id", &self.id)]
            .into_iter()
            .filter_map(|(name, value)| Some((name, value.as_deref()?)))
    }
}

/// The URI that has these attributes.
pub(super) fn spell<'a>(attributes: impl IntoIterator<Item = (&'static str, &'a [u8])>) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    let spell_one = |(name, value): (&str, &[u8])| match name {
        "id" => value
            .iter()
            .fold("id=".into(), |text, byte| format!("{text}%{byte:02X}")),
        _ => format!("{name}={}", percent_encode(value, RESERVED)),
    };
    let attributes: Vec<_> = attributes.into_iter().map(spell_one).collect();
    format!("{SCHEME}{}", attributes.join(";"))
}

/// Other programs take the PIN before the `?` too, so either part may hold any attribute.
fn attributes(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let parts = text.splitn(2, |&byte| byte == b'?').zip(*b";&");
    parts
        .flat_map(|(part, separator)| part.split(move |&byte| byte == separator))
        .filter(|attribute| !attribute.is_empty())
}

fn read_attribute(attribute: &[u8]) -> Result<(&'static str, Zeroizing<Vec<u8>>), String> {
    let names = [&TOKEN_ATTRIBUTES[..], &OTHER_ATTRIBUTES].concat();
    let value_of = |name: &str| attribute.strip_prefix(name.as_bytes())?.strip_prefix(b"=");
    let known = names.iter().find_map(|&name| Some((name, value_of(name)?)));
    let Some((name, raw)) = known else {
        return Err(format!("is unknown (valid: {})", names.join(", ")));
    };
    let is_escape = |rest: &[u8]| rest.len() >= 2 && rest[..2].iter().all(u8::is_ascii_hexdigit);
    if !raw.split(|&byte| byte == b'%').skip(1).all(is_escape) {
        return Err("has a % without two hexadecimal digits; write % itself as %25".into());
    }
    // It never grows, and so leaves no copy behind.
    let mut value = Zeroizing::new(Vec::with_capacity(raw.len()));
    value.extend(percent_decode(raw));

    let before_equals = &raw[..raw.iter().rposition(|&byte| byte == b'=').unwrap_or(0)];
    let may_hold_pin = || has(before_equals, b"pin") || has(&value, b"pin-value");
    if before_equals.iter().any(|byte| b";&?".contains(byte))
        || (name != "pin-value" && may_hold_pin())
    {
        return Err(
            "runs into the next one; separate attributes with ; before the ? \
                    and with & after it, and write = in a value as %3D"
                .into(),
        );
    }
    Ok((name, value))
}

fn has(text: &[u8], word: &[u8]) -> bool {
    let mut windows = text.windows(word.len());
    windows.any(|window| window.eq_ignore_ascii_case(word))
}

/// Section 2.4 allows a `file:` URI or a program. A bare path is usual too.
fn pin_file(source: &[u8]) -> Result<&[u8], &'static str> {
    let path = source.strip_prefix(b"file:").unwrap_or(source);
    let local = path.strip_prefix(b"//localhost");
    match local.or(path.strip_prefix(b"//")) {
        Some(path @ [b'/', ..]) => Ok(path),
        None if !source.starts_with(b"|") => Ok(path),
        _ => Err("pin-source must be a file on this machine"),
    }
}

fn slot_id(value: &[u8]) -> Option<Vec<u8>> {
    let id: u64 = str::from_utf8(value).ok()?.parse().ok()?;
    Some(id.to_string().into())
}

/// A missing minor version is 0 (section 2.3).
fn version(value: &[u8]) -> Option<Vec<u8>> {
    let text = str::from_utf8(value).ok()?;
    let (major, minor) = text.split_once('.').unwrap_or((text, "0"));
    let (major, minor): (u8, u8) = (major.parse().ok()?, minor.parse().ok()?);
    Some(format!("{major}.{minor}").into())
}

#[cfg(test)]
mod tests;
