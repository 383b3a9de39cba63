//! The secret behind connection IDs and stateless resets, which outlives a process so that the next
//! can reset its connections (RFC 9000, section 10.3.2).
//!
//! A reset must never be sent for a connection that may be alive (section 21.11). So each process
//! that shares the file puts a number of its own into its IDs, and locks the byte of the file at
//! that number. The kernel lets go of the lock however the process ends.

use crate::cids::{CidKey, random};
use manyshake_os::locks::SecretFile;
use std::io;
use std::path::Path;

/// What a process makes its IDs with.
pub struct HostKey {
    pub(crate) cids: CidKey,
    file: Option<SecretFile>,
}

impl HostKey {
    /// Shares the secret in the file at `path`, which it makes if there is none.
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut secret = random();
        let file = SecretFile::open_or_create(path, &mut *secret)?;
        let instance = u32::from_ne_bytes(*random());
        file.lock_byte(instance)?;
        Ok(Self {
            cids: CidKey::new(&secret, instance),
            file: Some(file),
        })
    }

    /// One that ends with this process.
    pub fn ephemeral() -> Self {
        Self {
            cids: CidKey::new(&random(), 0),
            file: None,
        }
    }

    /// Whether the other process with this number is known to have ended.
    pub(crate) fn has_ended(&self, instance: u32) -> bool {
        let is_locked = self.file.as_ref().map(|file| file.is_byte_locked(instance));
        matches!(is_locked, Some(Ok(false)))
    }
}
