//! Messages: which file, why, and what to do. None quotes a secret.

use std::io;
use std::path::Path;

/// Why certificates or keys cannot be used. It holds no secret.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub(crate) fn new(path: &Path, problem: Problem) -> Self {
        Self::at(path, None, problem)
    }

    pub(crate) fn at(path: &Path, line: Option<usize>, problem: Problem) -> Self {
        if let Some(message) = secret_as_path(path) {
            return Self::plain(message);
        }
        let file = path.display();
        let line = line.map(|n| format!(", line {n}")).unwrap_or_default();
        let command = problem.command(path).unwrap_or_default();
        Self(format!("{file}{line}: {problem}{command}"))
    }

    pub(crate) fn plain(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

/// What is wrong with one file.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("no such file; check the path")]
    Missing,
    #[error("is a link to a file that does not exist; repair or remove the link")]
    DanglingLink,
    #[error("permission denied; let the user that starts the server read it")]
    Denied,
    #[error("permission denied, and {0}")]
    Refused(io::Error),
    #[error("is not valid text; save it as UTF-8")]
    NotText,
    #[error("is a folder; give the path of a file")]
    Folder,
    #[error("cannot be read: {0}; check the path")]
    Unreadable(io::Error),
    #[error("is larger than {} MiB; check that it is the right file", crate::file::MAX_SIZE >> 20)]
    TooLarge,
    #[error("is empty; copy or create the file again")]
    Empty,
    #[error(
        "holds no certificate or private key (PEM, DER, PKCS#7 or PKCS#12); check that it is the right file"
    )]
    Unrecognised,
    #[error(
        "the folder holds no certificate or private key; folders inside it are not read, so give each of those as a path"
    )]
    EmptyFolder,
    #[error(
        "holds a certificate signing request, not a certificate or a private key; send it to your certificate authority and give the certificate that comes back"
    )]
    SigningRequest,
    #[error(
        "holds a public key, not a private key or a certificate; give the private key that it was made from"
    )]
    PublicKey,
    #[error("holds {0}, not a certificate or a private key; check that it is the right file")]
    Other(&'static str),
    #[error("is a Java key store, which is not supported; convert it with")]
    JavaKeyStore,
    #[error("the file is cut short: {0}; copy the whole file again")]
    CutShort(&'static str),
    #[error(
        "this END line has no BEGIN line, so the start of the block is damaged or cut off; copy the whole file again"
    )]
    NoBegin,
    #[error("the base64 text of this block is damaged; copy the file again")]
    Base64,
    #[error("the {0} is damaged or cut short; copy the file again")]
    Damaged(&'static str),
    #[error(
        "the {0} is encrypted and needs a password; put it in a file and give that with --key-password-file (or key_password_file)"
    )]
    NoPassword(&'static str),
    #[error("wrong password for the {0}, or the file is damaged; check the password file")]
    WrongPassword(&'static str),
    #[error("the key's encryption is not supported; convert it with")]
    KeyEncryption,
    #[error("the PKCS#12 archive's encryption is not supported; convert it with")]
    ArchiveEncryption,
    #[error(
        "{0} keys are not supported; get a certificate for an RSA (2048 to 8192 bits), ECDSA P-256, ECDSA P-384 or Ed25519 key"
    )]
    KeyType(String),
    #[error(
        "holds an {0} key, which is for SSH; give the private key that the certificate was issued for, as PEM, DER or PKCS#12"
    )]
    SshKey(&'static str),
    #[error("holds no {0}; check that it is the right file")]
    Lacks(&'static str),
    #[error(
        "holds a revocation list of version 1, which is not supported; make one of version 2, as `openssl ca -gencrl` does once its configuration has `crlnumber`"
    )]
    OldList,
    #[error("the {0} is not signed by the authority that it names; get it again")]
    Forged(&'static str),
    #[error("holds more than one OCSP response; put each in a file of its own")]
    SeveralResponses,
    #[error("holds an OCSP responder's refusal to answer; ask it again")]
    ResponderRefused,
    #[error(
        "holds {0} bytes, counted after decoding hex or base64, and {min} are needed; make them with: openssl rand -base64 48", min = crate::random_file::MIN_LEN
    )]
    TooFewBytes(usize),
    #[error("does not hold random bytes; make them with: openssl rand -base64 48")]
    NotRandom,
}

impl Problem {
    /// Whether the problem is only that a key, which may be intact, cannot be used.
    pub fn is_unusable_key(&self) -> bool {
        match self {
            Self::NoPassword(what) | Self::WrongPassword(what) => *what == KEY,
            Self::KeyEncryption | Self::KeyType(_) | Self::SshKey(_) => true,
            _ => false,
        }
    }

    fn command(&self, path: &Path) -> Option<String> {
        let file = format!("'{}'", path.to_string_lossy().replace('\'', r"'\''"));
        Some(match self {
            Self::KeyEncryption => format!(
                ": openssl pkey -provider default -provider legacy -in {file} -aes256 -out new.key"
            ),
            Self::ArchiveEncryption => format!(": openssl pkcs12 -legacy -in {file} -out new.pem"),
            Self::JavaKeyStore => format!(
                ": keytool -importkeystore -srckeystore {file} -destkeystore new.p12 -deststoretype pkcs12"
            ),
            _ => return None,
        })
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::Missing,
            io::ErrorKind::PermissionDenied if error.get_ref().is_some() => Self::Refused(error),
            io::ErrorKind::PermissionDenied => Self::Denied,
            io::ErrorKind::IsADirectory => Self::Folder,
            _ => Self::Unreadable(error),
        }
    }
}

pub const KEY: &str = "private key";
pub const ARCHIVE: &str = "PKCS#12 archive";

/// What to say in place of a path that names no file and may itself be a secret.
fn secret_as_path(path: &Path) -> Option<&'static str> {
    // A configuration file's folder may have been put in front of the value.
    let existing = path.ancestors().find(|p| p.symlink_metadata().is_ok());
    let rest = existing.and_then(|p| path.strip_prefix(p).ok());
    let rest = rest.unwrap_or(path).as_os_str().as_encoded_bytes();
    let has = |word: &[u8]| {
        rest.windows(word.len())
            .any(|w| w.eq_ignore_ascii_case(word))
    };
    if has(b"pkcs11:") || has(b"pin-value") {
        return Some(
            "a path names no file and looks like a PKCS#11 URI, so it is not shown; only a key \
             can be given as a URI, and that must start with pkcs11:",
        );
    }
    let is_encoded = |run: &[u8]| {
        let mixed = run.iter().any(u8::is_ascii_uppercase) && run.iter().any(u8::is_ascii_digit);
        (run.len() >= 40 && mixed) || (run.len() >= 64 && !rest.contains(&b'.'))
    };
    let is_contents = has(b"-----")
        || has(b"PRIVATE KEY")
        || rest.len() > 255
        || rest.iter().any(u8::is_ascii_control)
        || rest.split(|&b| !crate::pem::is_base64(b)).any(is_encoded);
    is_contents.then_some(
        "a path names no file and looks like the contents of a key or certificate, so it is \
         not shown; save the text in a file and give the path of that file",
    )
}
