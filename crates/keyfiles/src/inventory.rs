//! Reads every file and folder into one list of certificates and one of keys.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use manyshake_os::reader::{self, Kind};

use crate::certificate::X509;
use crate::contents::FileContents;
use crate::error::{Error, Problem};
use crate::key::ParsedKey;
use crate::password::Passwords;
use crate::{Secret, Sources, TokenKey, file, pem};

#[derive(Default)]
pub struct FileInventory {
    /// The files that hold a certificate or a key. The other lists index this one.
    pub files: Vec<SourceFile>,
    /// Each distinct certificate, in the order of first appearance.
    pub certificates: Vec<FoundCertificate>,
    pub keys: Vec<(ParsedKey, usize)>,
    /// Keys in folders that cannot be used. One is an error only if a certificate lacks its key.
    pub unusable_keys: Vec<(Error, usize)>,
    pub warnings: Vec<String>,
    positions: HashMap<Vec<u8>, usize>,
}

pub struct SourceFile {
    pub path: PathBuf,
    pub origin: FileOrigin,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FileOrigin {
    NamedCert,
    NamedKey,
    Folder,
}

/// A certificate, and where it was found.
pub struct FoundCertificate {
    pub certificate: X509,
    /// The first file that holds it.
    pub file: usize,
    /// Every file that holds it, in ascending order.
    pub files: Vec<usize>,
}

/// A certificate whose key is at hand. Certificates and files are positions in the inventory.
pub struct Leaf<'a> {
    pub found: &'a FoundCertificate,
    pub position: usize,
    pub key: &'a ParsedKey,
    pub key_file: usize,
}

impl FileInventory {
    pub fn read(sources: &Sources) -> Result<Self, Error> {
        let passwords = Passwords::read(sources.password_file)?;
        let certs = sources
            .certs
            .iter()
            .map(|path| (path, FileOrigin::NamedCert));
        let keys = sources.keys.iter().map(|path| (path, FileOrigin::NamedKey));
        let mut inventory = Self::default();
        // A pipe that is given as both certificate and key can only be read once.
        let mut seen = HashSet::new();
        for (path, origin) in certs.chain(keys).filter(|(path, _)| seen.insert(*path)) {
            if path.as_os_str().is_empty() {
                return Err(Error::plain(
                    "the path of a certificate or key is empty; give a file",
                ));
            } else if matches!(reader::stat(path), Ok(Kind::Folder)) {
                inventory.read_folder(path, &passwords)?;
            } else {
                inventory.read_named(path, origin, &passwords)?;
            }
        }
        Ok(inventory)
    }

    /// Call it once the certificates are read, since one of them supplies the public half.
    pub fn add_token_key(&mut self, position: usize, key: &TokenKey) -> Result<(), Error> {
        let name = key.name;
        let mut publics = self.certificates.iter().map(|f| &f.certificate.public);
        let Some(public) = publics.find(|public| (key.has_public_half)(&public.bytes)) else {
            return Err(Error::plain(format!(
                "{name}: the private key does not match any certificate; give the certificate \
                 that was issued for it, or name another key"
            )));
        };
        for (copy, file) in self.keys.extract_if(.., |(key, _)| key.public == *public) {
            if let Secret::Pkcs8(_) = copy.secret {
                self.warnings.push(format!(
                    "{}: holds a copy of the key {name}; the token signs, so remove the copy",
                    self.files[file].path.display()
                ));
            }
        }
        let secret = Secret::InToken {
            position,
            public: public.bytes.clone(),
        };
        let public = public.clone();
        self.keys
            .push((ParsedKey { secret, public }, self.files.len()));
        self.files.push(SourceFile {
            path: name.into(),
            origin: FileOrigin::NamedKey,
        });
        Ok(())
    }

    pub fn path(&self, file: usize) -> &Path {
        &self.files[file].path
    }

    fn read_named(
        &mut self,
        path: &Path,
        origin: FileOrigin,
        passwords: &Passwords,
    ) -> Result<(), Error> {
        let bytes = file::read(path).map_err(|problem| Error::new(path, problem))?;
        let mut contents = FileContents::parse(path, &bytes, passwords)?;
        if contents.is_empty() {
            let problem = contents.other.unwrap_or_else(|| nothing_in(&bytes));
            return Err(Error::new(path, problem));
        }
        if let Some(error) = contents.unusable_keys.drain(..).next() {
            return Err(error);
        }
        self.add(path, origin, contents);
        Ok(())
    }

    fn read_folder(&mut self, folder: &Path, passwords: &Passwords) -> Result<(), Error> {
        let names = reader::list(folder).map_err(|error| Error::new(folder, error.into()))?;
        let files_before = self.files.len();
        for name in names {
            self.read_in_folder(&folder.join(name), passwords)?;
        }
        if self.files.len() == files_before {
            return Err(Error::new(folder, Problem::EmptyFolder));
        }
        Ok(())
    }

    fn read_in_folder(&mut self, path: &Path, passwords: &Passwords) -> Result<(), Error> {
        // Opening a pipe would block.
        if matches!(reader::stat(path), Ok(Kind::Folder | Kind::Other)) {
            return Ok(());
        }
        let problem = match file::read(path) {
            Err(Problem::TooLarge) => Problem::TooLarge,
            Err(problem) => return Err(Error::new(path, problem)),
            Ok(bytes) => match FileContents::parse(path, &bytes, passwords)? {
                contents if !contents.is_empty() => {
                    self.add(path, FileOrigin::Folder, contents);
                    return Ok(());
                }
                FileContents {
                    other: Some(Problem::JavaKeyStore),
                    ..
                } => Problem::JavaKeyStore,
                FileContents { other: None, .. } if is_named_like_ours(path) => nothing_in(&bytes),
                _ => return Ok(()),
            },
        };
        self.warnings.push(Error::new(path, problem).to_string());
        Ok(())
    }

    fn add(&mut self, path: &Path, origin: FileOrigin, contents: FileContents) {
        let file = self.files.len();
        self.files.push(SourceFile {
            path: path.into(),
            origin,
        });
        self.keys
            .extend(contents.keys.into_iter().map(|key| (key, file)));
        self.unusable_keys.extend(
            contents
                .unusable_keys
                .into_iter()
                .map(|error| (error, file)),
        );
        for certificate in contents.certificates {
            let next = self.certificates.len();
            let position = *self
                .positions
                .entry(certificate.der.clone())
                .or_insert(next);
            match self.certificates.get_mut(position) {
                Some(found) if found.files.last() == Some(&file) => {}
                Some(found) => found.files.push(file),
                None => self.certificates.push(FoundCertificate {
                    certificate,
                    file,
                    files: vec![file],
                }),
            }
        }
    }
}

fn nothing_in(bytes: &[u8]) -> Problem {
    if bytes.len() < 16 && pem::ascii(bytes).trim().is_empty() {
        Problem::Empty
    } else {
        Problem::Unrecognised
    }
}

/// A name never decides a format, only whether a file with no format earns a warning.
fn is_named_like_ours(path: &Path) -> bool {
    const ENDINGS: [&str; 9] = [
        "pem", "crt", "cer", "cert", "der", "key", "p7b", "p12", "pfx",
    ];
    path.extension()
        .is_some_and(|ending| ENDINGS.iter().any(|e| ending.eq_ignore_ascii_case(e)))
}
