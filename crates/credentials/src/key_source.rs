//! Where a private key is.

use manyshake_batch::pkcs11::Uri;
use manyshake_os::reader::Grant;
use std::ffi::OsString;
use std::hash::{Hash, Hasher};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use zeroize::Zeroizing;

/// The value of `--key`, or one of a site's `key`. Any text is taken, since whoever refused one
/// would quote it, and it may hold a PIN.
#[derive(Clone, PartialEq, Eq)]
pub enum KeySource {
    /// A file or a folder.
    File(PathBuf),
    /// A key that stays in a PKCS#11 token.
    Token {
        /// As in RFC 7512.
        uri: Zeroizing<Vec<u8>>,
        /// Where the URI's relative paths start.
        folder: PathBuf,
    },
}

impl KeySource {
    /// The key's file or folder, or the file of a token's PIN.
    pub fn named_file(&self) -> Option<(PathBuf, Grant)> {
        match self {
            Self::File(path) => Some((path.clone(), Grant::FileOrFolder)),
            Self::Token { uri, folder } => {
                let uri = Uri::parse(uri, folder).ok()?;
                Some((uri.pin_file()?.into(), Grant::File))
            }
        }
    }

    /// The path that is relative to the configuration file.
    pub fn path_mut(&mut self) -> &mut PathBuf {
        match self {
            Self::File(path) | Self::Token { folder: path, .. } => path,
        }
    }
}

impl Hash for KeySource {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::File(path) => path.hash(state),
            Self::Token { uri, .. } => uri.hash(state),
        }
    }
}

impl From<OsString> for KeySource {
    fn from(text: OsString) -> Self {
        match Uri::is_one(text.as_encoded_bytes()) {
            true => Self::Token {
                uri: text.into_vec().into(),
                folder: PathBuf::new(),
            },
            false => Self::File(text.into()),
        }
    }
}
