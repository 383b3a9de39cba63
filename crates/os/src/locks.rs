//! A secret that one user's processes share through a file, whose locks tell which of them run.

use nix::fcntl::{FcntlArg, fcntl};
use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

/// Its locks last until it is dropped.
pub struct SecretFile(File);

impl SecretFile {
    /// Reads the file into `secret`, or writes `secret` to it if it is new. The folder may be one
    /// that anybody can write to, so the file must be this user's alone.
    pub fn open_or_create(path: &Path, secret: &mut [u8]) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).mode(0o600);
        let file = options.custom_flags(libc::O_NOFOLLOW).open(path)?;
        let found = file.metadata()?;
        let is_private = found.uid() == user_id() && found.mode() & 0o077 == 0;
        if !(is_private && found.is_file() && found.nlink() == 1) {
            let why = "it is not a plain file that only this user can read";
            return Err(io::Error::new(ErrorKind::PermissionDenied, why));
        }
        // Another process may be making it.
        file.lock()?;
        match file.metadata()?.len() {
            0 => file.write_all_at(secret, 0)?,
            _ => file.read_exact_at(secret, 0)?,
        }
        file.unlock()?;
        Ok(Self(file))
    }

    /// Fails if another has locked it. It may be beyond the end of the file.
    pub fn lock_byte(&self, offset: u32) -> io::Result<()> {
        fcntl(&self.0, FcntlArg::F_OFD_SETLK(&byte(offset)))?;
        Ok(())
    }

    /// Whether another has locked it.
    pub fn is_byte_locked(&self, offset: u32) -> io::Result<bool> {
        let mut lock = byte(offset);
        fcntl(&self.0, FcntlArg::F_OFD_GETLK(&mut lock))?;
        Ok(lock.l_type != libc::F_UNLCK as libc::c_short)
    }
}

/// Who owns the files that this process makes.
pub fn user_id() -> u32 {
    nix::unistd::geteuid().as_raw()
}

fn byte(offset: u32) -> libc::flock {
    libc::flock {
        l_type: libc::F_WRLCK as libc::c_short,
        l_whence: libc::SEEK_SET as libc::c_short,
        l_start: offset.into(),
        l_len: 1,
        l_pid: 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs::{Permissions, set_permissions};
    use std::os::unix::fs::{PermissionsExt, symlink};

    #[test]
    fn the_first_secret_stays_and_a_lock_ends_with_its_holder() {
        let folder = tempfile::tempdir().unwrap();
        let (path, mut first, mut second) = (folder.path().join("key"), [1; 8], [2; 8]);
        let holder = SecretFile::open_or_create(&path, &mut first).unwrap();
        let other = SecretFile::open_or_create(&path, &mut second).unwrap();
        assert_eq!((first, second), ([1; 8], [1; 8]));
        holder.lock_byte(u32::MAX).unwrap();
        assert!(other.is_byte_locked(u32::MAX).unwrap() && !other.is_byte_locked(0).unwrap());
        assert!(other.lock_byte(u32::MAX).is_err());
        drop(holder);
        assert!(!other.is_byte_locked(u32::MAX).unwrap());
    }

    #[test]
    fn a_link_or_a_file_that_others_can_read_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let (path, link) = (folder.path().join("key"), folder.path().join("link"));
        SecretFile::open_or_create(&path, &mut [1]).unwrap();
        symlink(&path, &link).unwrap();
        assert!(SecretFile::open_or_create(&link, &mut [0]).is_err());
        set_permissions(&path, Permissions::from_mode(0o640)).unwrap();
        assert!(SecretFile::open_or_create(&path, &mut [0]).is_err());
    }
}
