//! Finds the file that answers a request, among index files and compressed twins.

use super::coding::{Accepted, Coding};
use super::target::Target;
use super::{Files, media};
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
    let folder = files.root.enter(reach)?;
    if !target.has_slash {
        return match target.path.as_os_str().is_empty() {
            true => Ok(Found::Folder),
            false => select(&folder, &target.path, accepted),
        };
    }
    for name in files.index.iter() {
        if let found @ Found::File(_) = select(&folder, &target.path.join(name), accepted)? {
            return Ok(found);
        }
    }
    Ok(Found::Nothing)
}

fn select(folder: &Folder, path: &Path, accepted: &Accepted) -> io::Result<Found> {
    let found = |file, form| {
        let media_type = media::type_of(path);
        Found::File(Selected {
            file,
            form,
            media_type,
        })
    };
    let plain = match folder.open(path)? {
        Entry::Folder => return Ok(Found::Folder),
        Entry::File(file) => Some(file),
        Entry::Nothing => None,
    };
    for coding in accepted.codings(plain.is_some()) {
        if let Some(file) = open_twin(folder, path, coding)? {
            return Ok(found(file, Form::Packed(coding)));
        }
    }
    Ok(match plain {
        Some(file) => found(file, Form::Plain),
        None => open_twin(folder, path, Coding::Gzip)?
            .map_or(Found::Nothing, |file| found(file, Form::Unpacked)),
    })
}

fn open_twin(folder: &Folder, path: &Path, coding: Coding) -> io::Result<Option<File>> {
    match folder.open(&path.with_added_extension(coding.extension())) {
        Ok(Entry::File(file)) => Ok(Some(file)),
        Err(error) if error.kind() != ErrorKind::PermissionDenied => Err(error),
        _ => Ok(None),
    }
}
