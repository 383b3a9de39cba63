//! Finds the file that answers a request, among index files and precompressed copies.

use super::cache::MAX_FILE_LEN;
use super::encoding::{AcceptEncoding, ContentCoding};
use super::head::{FileInfo, Representation};
use super::memo::{self, FileFact};
use super::path::FilePath;
use super::secrets::{Secrecy, SecretFiles};
use super::{FileServer, contents, media_type, precompressed};
use crate::explain;
use manyshake_os::files::{Entry, File, Folder, Reach};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use xxhash_rust::xxh3::xxh3_64;

/// The error when the root itself is gone, as in the middle of a deployment.
pub const NO_ROOT: ErrorKind = ErrorKind::NotFound;

pub enum LookupResult {
    /// With all that it holds.
    SmallFile(FileInfo, Vec<u8>),
    File(FileInfo, File),
    /// A folder that was asked for without its slash.
    Folder,
    Nothing,
}

pub fn find(
    files: &FileServer,
    folder: &Folder,
    target: &FilePath,
    accepted: &AcceptEncoding,
    reach: Reach,
) -> io::Result<LookupResult> {
    let lookup = FileLookup {
        folder,
        secrets: &files.secrets,
        reach,
    };
    let select = |path: &Path| {
        let found = lookup.select(path, accepted, files.serves_lone_copies.load(Relaxed))?;
        explain::note("file", || {
            let verdict = match found {
                LookupResult::Folder => ", which is a folder",
                LookupResult::Nothing => ", which is missing or not served",
                _ => "",
            };
            format!("{}{verdict}", files.root.path().join(path).display())
        });
        Ok::<_, io::Error>(found)
    };
    if !target.has_slash {
        return match target.path.as_os_str().is_empty() {
            true => Ok(LookupResult::Folder),
            false => select(&target.path),
        };
    }
    for name in files.index.iter() {
        if let found @ (LookupResult::File(..) | LookupResult::SmallFile(..)) =
            select(&target.path.join(name))?
        {
            return Ok(found);
        }
    }
    Ok(LookupResult::Nothing)
}

pub struct FileLookup<'a> {
    pub folder: &'a Folder,
    pub secrets: &'a SecretFiles,
    pub reach: Reach,
}

impl FileLookup<'_> {
    fn select(
        &self,
        path: &Path,
        accepted: &AcceptEncoding,
        serves_lone_copies: bool,
    ) -> io::Result<LookupResult> {
        if self.secrets.is_source(path) {
            return Ok(LookupResult::Nothing);
        }
        let found = |file: File, form| {
            let (stat, media_type) = (file.stat, media_type::type_of(path));
            let info = |digest| FileInfo {
                stat,
                digest,
                form,
                media_type,
            };
            if stat.size > MAX_FILE_LEN || form == Representation::Decoded {
                return Ok(LookupResult::File(
                    info(contents::digest(&file, self.reach)?),
                    file,
                ));
            }
            // Its digest is that of these very bytes, which may have changed under the same times.
            let body = contents::read_small(&file, self.reach)?;
            Ok(LookupResult::SmallFile(info(Some(xxh3_64(&body))), body))
        };
        let plain = match self.folder.open(path)? {
            Entry::Folder => return Ok(LookupResult::Folder),
            Entry::File(file) if self.is_secret(path, &file)? => return Ok(LookupResult::Nothing),
            Entry::File(file) => Some(file),
            Entry::Nothing if serves_lone_copies => None,
            Entry::Nothing => return Ok(LookupResult::Nothing),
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

    pub fn is_secret(&self, path: &Path, file: &File) -> io::Result<bool> {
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
