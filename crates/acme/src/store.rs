//! The folder that holds accounts, keys and certificates. Every later release must open it.
//!
//! ```text
//! format
//! lock
//! HOST-HASH/                     one for each directory URL
//!     account.json
//!     hold.json
//!     names/NAME/certificate.pem
//!     names/NAME/state.json
//! ```

mod files;
mod records;

pub(crate) use records::{Backoff, NameState, PendingOrder, StoredAccount};

use crate::{IssuedCertificate, StoreError};
use aws_lc_rs::digest::{SHA256, digest};
use manyshake_os::root_writes::Folder;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

const FORMAT: u64 = 1;
const FORMAT_PREFIX: &str = "manyshake acme store ";

/// One authority's part of a store. Reading needs no lock, as files are replaced whole.
#[derive(Clone, PartialEq)]
pub struct AcmeStore {
    root: PathBuf,
    directory: String,
    authority: PathBuf,
}

/// The right to change a store, which one process has at a time.
pub(crate) struct LockedStore<'a> {
    store: &'a AcmeStore,
    _lock: File,
}

impl AcmeStore {
    /// Writes nothing, and `root` need not exist. Refuses a folder that is not ours to use.
    pub fn open(root: &Path, directory: &str) -> Result<Self, StoreError> {
        let host = directory.split(['/', ':']).nth(3).unwrap_or_default();
        let is_plain = |letter: &char| letter.is_ascii_alphanumeric() || ".-".contains(*letter);
        let host: String = host.chars().filter(is_plain).take(100).collect();
        let hash = digest(&SHA256, directory.as_bytes());
        let hash = hash.as_ref()[..8].iter().map(|byte| format!("{byte:02x}"));
        let store = Self {
            root: root.into(),
            directory: directory.into(),
            authority: root.join(format!("{host}-{}", hash.collect::<String>())),
        };
        store.has_format().map(|_| store)
    }

    /// The folder.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The authority's directory URL.
    pub fn directory(&self) -> &str {
        &self.directory
    }

    /// The file that has, or will have, the certificate for `name`.
    pub fn certificate_path(&self, name: &str) -> PathBuf {
        self.file_of(name, "certificate.pem")
    }

    /// The certificate for `name`, if there is one yet.
    pub fn certificate(&self, name: &str) -> Result<Option<IssuedCertificate>, StoreError> {
        let path = self.certificate_path(name);
        let parsed = files::read(&path)?.map(|pem| IssuedCertificate::parse(&pem, name));
        let damaged = |why| StoreError::Damaged { path, why };
        parsed.transpose().map_err(damaged)
    }

    /// For root to call before it becomes another user: makes the folder, and gives it to that
    /// user if it is root's own.
    pub fn hand_to(&self, user: u32, group: u32) -> Result<(), StoreError> {
        self.has_format()?;
        let steps = || {
            let Some(folder) = Folder::make(&self.root)? else {
                return Ok(());
            };
            // That user may have renamed another folder to this name meanwhile.
            let names = folder.names()?;
            let is_store = names.contains(&"format".into()) || names.iter().all(|n| is_harmless(n));
            if is_store && folder.is_roots()? {
                folder.give(user, group)?;
            }
            Ok(())
        };
        steps().map_err(StoreError::at(&self.root))
    }

    /// Makes the folder if need be, and sees that this process can write there.
    pub fn prepare(&self) -> Result<(), StoreError> {
        self.lock().map(drop)
    }

    /// `None` while another process has the lock.
    pub(crate) fn lock(&self) -> Result<Option<LockedStore<'_>>, StoreError> {
        self.has_format()?;
        files::make_root(&self.root)?;
        let path = self.root.join("lock");
        let lock = files::private().create(true).open(&path);
        let lock = lock.map_err(StoreError::at(&path))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(StoreError::Io { path, error }),
        }
        // Again, since whoever had the lock may have been newer.
        let has_format = self.has_format()?;
        files::make_private(&self.root)?;
        if !has_format {
            let format = format!("{FORMAT_PREFIX}{FORMAT}\n");
            files::replace(&self.root.join("format"), format.as_bytes())?;
        }
        Ok(Some(LockedStore {
            store: self,
            _lock: lock,
        }))
    }

    /// False for a store that has yet to be made.
    fn has_format(&self) -> Result<bool, StoreError> {
        // In this order, since another process may be making the store now.
        let is_in_use = self.is_in_use()?;
        let path = self.root.join("format");
        let Some(text) = files::read(&path)? else {
            let path = self.root.clone();
            return (!is_in_use)
                .then_some(false)
                .ok_or(StoreError::Foreign { path });
        };
        let text = str::from_utf8(&text).unwrap_or_default();
        let number = text
            .lines()
            .next()
            .and_then(|line| line.strip_prefix(FORMAT_PREFIX));
        match number.and_then(|number| number.parse().ok()) {
            Some(FORMAT) => Ok(true),
            Some(format) if format > FORMAT => Err(StoreError::Newer {
                path: self.root.clone(),
                format,
            }),
            _ => Err(StoreError::Damaged {
                path,
                why: "it does not name a format; restore it, or choose another `store`",
            }),
        }
    }

    fn is_in_use(&self) -> Result<bool, StoreError> {
        match fs::read_dir(&self.root) {
            Ok(entries) => Ok(!entries.flatten().all(|it| is_harmless(&it.file_name()))),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(StoreError::at(&self.root)(error)),
        }
    }

    fn file_of(&self, name: &str, file: &str) -> PathBuf {
        self.authority.join("names").join(name).join(file)
    }
}

/// What these find damaged, they report and set aside, and it then counts as missing.
impl LockedStore<'_> {
    pub(crate) fn certificate(&self, name: &str) -> Result<Option<IssuedCertificate>, StoreError> {
        unless_damaged(self.store.certificate(name))
    }

    pub(crate) fn save_certificate(&self, name: &str, pem: &[u8]) -> Result<(), StoreError> {
        files::replace(&self.store.certificate_path(name), pem)
    }

    pub(crate) fn state(&self, name: &str) -> Result<NameState, StoreError> {
        read(self.store.file_of(name, "state.json")).map(Option::unwrap_or_default)
    }

    pub(crate) fn save_state(&self, name: &str, state: &NameState) -> Result<(), StoreError> {
        write(&self.store.file_of(name, "state.json"), state)
    }

    pub(crate) fn account(&self) -> Result<Option<StoredAccount>, StoreError> {
        read(self.account_path())
    }

    pub(crate) fn save_account(&self, account: &StoredAccount) -> Result<(), StoreError> {
        write(&self.account_path(), account)
    }

    pub(crate) fn set_account_aside(&self, why: &str) -> Result<(), StoreError> {
        let path = self.account_path();
        files::set_aside(&path, format_args!("{}: {why}", path.display()))
    }

    pub(crate) fn hold(&self) -> Result<Backoff, StoreError> {
        read(self.store.authority.join("hold.json")).map(Option::unwrap_or_default)
    }

    pub(crate) fn save_hold(&self, hold: &Backoff) -> Result<(), StoreError> {
        write(&self.store.authority.join("hold.json"), hold)
    }

    fn account_path(&self) -> PathBuf {
        self.store.authority.join("account.json")
    }
}

/// Whether a folder that has yet to become a store may hold this.
fn is_harmless(name: &OsStr) -> bool {
    ["lock", "format.new", "lost+found"]
        .iter()
        .any(|&it| name == it)
}

fn read<T: DeserializeOwned>(path: PathBuf) -> Result<Option<T>, StoreError> {
    let parsed = files::read(&path)?.map(|json| serde_json::from_slice(&json));
    // serde's own message may quote a key.
    let why = "it is not the JSON that was written";
    unless_damaged(
        parsed
            .transpose()
            .or(Err(StoreError::Damaged { path, why })),
    )
}

fn write(path: &Path, record: &impl Serialize) -> Result<(), StoreError> {
    // Room enough that no copy of a key is left behind by growing.
    let mut json = zeroize::Zeroizing::new(Vec::with_capacity(8 << 10));
    let result = serde_json::to_writer_pretty(&mut *json, record);
    result.map_err(|error| StoreError::at(path)(error.into()))?;
    json.push(b'\n');
    files::replace(path, &json)
}

fn unless_damaged<T>(result: Result<Option<T>, StoreError>) -> Result<Option<T>, StoreError> {
    match &result {
        Err(error @ StoreError::Damaged { path, .. }) => {
            files::set_aside(path, error).map(|()| None)
        }
        _ => result,
    }
}

#[cfg(test)]
mod tests;
