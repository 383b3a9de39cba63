//! Finds the file that answers a request, among index files and compressed twins.

use super::coding::{Accepted, Coding};
use super::memo::{self, Fact};
use super::target::Target;
use super::{Files, contents, media, twin};
use crate::web::routes::{Secrecy, Secrets};
use manyshake_os::files::{Entry, File, Folder, Reach};
use std::borrow::Cow;
use std::io::{self, ErrorKind};
use std::path::Path;

/// The error when the root itself is gone, as in the middle of a deployment.
pub const NO_ROOT: ErrorKind = ErrorKind::NotFound;

pub enum Found {
    File(Selected),
    /// A folder that was asked for without its slash.
    Folder,
    Nothing,
}

pub struct Selected {
    pub file: File,
    /// Of its contents, unless it is large.
    pub digest: Option<u64>,
    pub form: Form,
    pub media_type: Cow<'static, str>,
}

#[derive(Clone, Copy)]
pub enum Form {
    Plain,
    /// A twin, sent as it is.
    Packed(Coding),
    /// A `.gz`, to be unpacked.
    Unpacked,
}

impl Form {
    /// Tells the entity tags of a file's forms apart (RFC 9110, section 8.8.3.3).
    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::Plain => None,
            Self::Packed(coding) => Some(coding.name()),
            Self::Unpacked => Some("gunzip"),
        }
    }
}

pub fn find(
    files: &Files,
    target: &Target,
    accepted: &Accepted,
    reach: Reach,
) -> io::Result<Found> {
    let lookup = Lookup {
        folder: files.root.enter(reach)?,
        secrets: &files.secrets,
        reach,
    };
    if !target.has_slash {
        return match target.path.as_os_str().is_empty() {
            true => Ok(Found::Folder),
            false => lookup.select(&target.path, accepted),
        };
    }
    for name in files.index.iter() {
        if let found @ Found::File(_) = lookup.select(&target.path.join(name), accepted)? {
            return Ok(found);
        }
    }
    Ok(Found::Nothing)
}

struct Lookup<'a> {
    folder: Folder<'a>,
    secrets: &'a Secrets,
    reach: Reach,
}

impl Lookup<'_> {
    fn select(&self, path: &Path, accepted: &Accepted) -> io::Result<Found> {
        let found = |file, form| {
            Ok(Found::File(Selected {
                digest: contents::digest(&file, self.reach)?,
                file,
                form,
                media_type: media::type_of(path),
            }))
        };
        let plain = match self.folder.open(path)? {
            Entry::Folder => return Ok(Found::Folder),
            Entry::File(file) if self.is_secret(path, &file)? => return Ok(Found::Nothing),
            Entry::File(file) => Some(file),
            Entry::Nothing => None,
        };
        for coding in accepted.codings(plain.is_some()) {
            let Some(file) = self.open_twin(path, coding)? else {
                continue;
            };
            let is_current = |plain| twin::is_current(&file, coding, plain, self.reach);
            if plain.as_ref().map_or(Ok(true), is_current)? {
                return found(file, Form::Packed(coding));
            }
        }
        match plain {
            Some(file) => found(file, Form::Plain),
            None => (self.open_twin(path, Coding::Gzip)?)
                .map_or(Ok(Found::Nothing), |file| found(file, Form::Unpacked)),
        }
    }

    fn open_twin(&self, path: &Path, coding: Coding) -> io::Result<Option<File>> {
        let path = path.with_added_extension(coding.extension());
        match self.folder.open(&path) {
            Ok(Entry::File(file)) => Ok((!self.is_secret(&path, &file)?).then_some(file)),
            Err(error) if error.kind() != ErrorKind::PermissionDenied => Err(error),
            _ => Ok(None),
        }
    }

    fn is_secret(&self, path: &Path, file: &File) -> io::Result<bool> {
        if self.secrets.may_be_at(path) {
            memo::get(Fact::IsScanned, &[file], || {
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
