//! Finds the file that answers a request, among index files and precompressed copies.

use super::encoding::{AcceptEncoding, ContentCoding};
use super::memo::{self, FileFact};
use super::path::FilePath;
use super::secrets::{Secrecy, SecretFiles};
use super::{FileServer, contents, media_type, precompressed};
use manyshake_os::files::{Entry, File, Folder, Reach};
use std::borrow::Cow;
use std::io::{self, ErrorKind};
use std::path::Path;

/// The error when the root itself is gone, as in the middle of a deployment.
pub const NO_ROOT: ErrorKind = ErrorKind::NotFound;

pub enum LookupResult {
    File(SelectedFile),
    /// A folder that was asked for without its slash.
    Folder,
    Nothing,
}

pub struct SelectedFile {
    pub file: File,
    /// Of its contents, unless it is large.
    pub digest: Option<u64>,
    pub form: Representation,
    pub media_type: Cow<'static, str>,
}

#[derive(Clone, Copy)]
pub enum Representation {
    Plain,
    /// A precompressed copy, sent as it is.
    Encoded(ContentCoding),
    /// A `.gz`, to be unpacked.
    Decoded,
}

impl Representation {
    /// Tells the entity tags of a file's forms apart (RFC 9110, section 8.8.3.3).
    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::Plain => None,
            Self::Encoded(coding) => Some(coding.name()),
            Self::Decoded => Some("gunzip"),
        }
    }
}

pub fn find(
    files: &FileServer,
    target: &FilePath,
    accepted: &AcceptEncoding,
    reach: Reach,
) -> io::Result<LookupResult> {
    let lookup = FileLookup {
        folder: files.root.enter(reach)?,
        secrets: &files.secrets,
        reach,
    };
    if !target.has_slash {
        return match target.path.as_os_str().is_empty() {
            true => Ok(LookupResult::Folder),
            false => lookup.select(&target.path, accepted),
        };
    }
    for name in files.index.iter() {
        if let found @ LookupResult::File(_) = lookup.select(&target.path.join(name), accepted)? {
            return Ok(found);
        }
    }
    Ok(LookupResult::Nothing)
}

struct FileLookup<'a> {
    folder: Folder<'a>,
    secrets: &'a SecretFiles,
    reach: Reach,
}

impl FileLookup<'_> {
    fn select(&self, path: &Path, accepted: &AcceptEncoding) -> io::Result<LookupResult> {
        let found = |file, form| {
            Ok(LookupResult::File(SelectedFile {
                digest: contents::digest(&file, self.reach)?,
                file,
                form,
                media_type: media_type::type_of(path),
            }))
        };
        let plain = match self.folder.open(path)? {
            Entry::Folder => return Ok(LookupResult::Folder),
            Entry::File(file) if self.is_secret(path, &file)? => return Ok(LookupResult::Nothing),
            Entry::File(file) => Some(file),
            Entry::Nothing => None,
        };
        for coding in accepted.codings(plain.is_some()) {
            let Some(file) = self.open_precompressed(path, coding)? else {
                continue;
            };
            let is_current = |plain| precompressed::is_current(&file, coding, plain, self.reach);
            if plain.as_ref().map_or(Ok(true), is_current)? {
                return found(file, Representation::Encoded(coding));
            }
        }
        match plain {
            Some(file) => found(file, Representation::Plain),
            None => (self.open_precompressed(path, ContentCoding::Gzip)?)
                .map_or(Ok(LookupResult::Nothing), |file| {
                    found(file, Representation::Decoded)
                }),
        }
    }

    fn open_precompressed(&self, path: &Path, coding: ContentCoding) -> io::Result<Option<File>> {
        let path = path.with_added_extension(coding.extension());
        match self.folder.open(&path) {
            Ok(Entry::File(file)) => Ok((!self.is_secret(&path, &file)?).then_some(file)),
            Err(error) if error.kind() != ErrorKind::PermissionDenied => Err(error),
            _ => Ok(None),
        }
    }

    fn is_secret(&self, path: &Path, file: &File) -> io::Result<bool> {
        if self.secrets.may_be_at(path) {
            memo::get(FileFact::IsScanned, &[file], || {
                contents::needs_disk(self.reach)?;
                self.secrets.scan().map(|()| 0)
            })?;
        }
        match self.secrets.secrecy(file, self.reach)? {
            Secrecy::Public => Ok(false),
            Secrecy::IfItHoldsAKey => contents::holds_key(file, self.reach),
            Secrecy::Secret => Ok(true),
        }
    }
}
