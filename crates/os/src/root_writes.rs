//! What root opens, makes and gives away for the user that it is about to become.
//!
//! That user may own a folder on the way, and have laid a link there to any of root's files. So a
//! path is followed one name at a time, and a link counts only in a folder of root's alone.

use crate::reader::resolve::{MOST_LINKS, SHARED_WRITE, link_names, names_in, open, reversed};
use rustix::fs::{
    AtFlags, CWD, FileType, Gid, Mode, OFlags, PROC_SUPER_MAGIC, Uid, chownat, fchmod, fchown,
    fstat, fstatfs, fsync, mkdirat, openat, statat,
};
use rustix::io::Errno;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::Path;

/// Opens a file for appending. If that creates it, it gets `mode` and is given to `user`.
pub fn append(path: &Path, mode: u32, user: u32) -> io::Result<File> {
    let (folder, name) = find(path, false)?;
    let flags = OFlags::APPEND | OFlags::NOCTTY | OFlags::CLOEXEC;
    let create = flags | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
    let look = || statat(&folder, &name, AtFlags::SYMLINK_NOFOLLOW);
    let found = match openat(&folder, &name, create, Mode::from_raw_mode(mode)) {
        Ok(file) => {
            // If it cannot be given away, it can still be written.
            let _ = fchown(&file, Some(Uid::from_raw(user)), None);
            return Ok(file.into());
        }
        Err(Errno::EXIST) => look()?,
        Err(error) => return Err(error.into()),
    };
    let flags = match FileType::from_raw_mode(found.st_mode) {
        // Opened for both, a named pipe neither waits for a reader nor breaks without one.
        FileType::Fifo => flags | OFlags::RDWR,
        _ => flags | OFlags::WRONLY,
    };
    if is_roots_alone(&folder)? {
        return Ok(openat(&folder, &name, flags, Mode::empty())?.into());
    }
    let file = open(&folder, &name, flags)?;
    let opened = fstat(&file)?;
    let is_sole_name = [found, opened, look()?]
        .iter()
        .all(|it| (it.st_dev, it.st_ino, it.st_nlink) == (opened.st_dev, opened.st_ino, 1));
    match is_sole_name {
        true => Ok(file.into()),
        false => Err(refusal(&name)),
    }
}

/// An open folder, which stays the same whatever is renamed.
pub struct Folder(OwnedFd);

impl Folder {
    /// Makes it, for its owner alone, if it is missing. `None` if a link that root cannot trust is
    /// in the way.
    pub fn make(path: &Path) -> io::Result<Option<Self>> {
        let (parent, name) = match find(path, true) {
            Err(error) if error.kind() == ErrorKind::InvalidData => return Ok(None),
            result => result?,
        };
        make_folder(&parent, &name, 0o700)?;
        Ok(Some(Self(open(&parent, &name, OFlags::DIRECTORY)?)))
    }

    /// Whether root owns it.
    pub fn is_roots(&self) -> io::Result<bool> {
        Ok(fstat(&self.0)?.st_uid == 0)
    }

    /// Of its entries.
    pub fn names(&self) -> io::Result<Vec<OsString>> {
        names_in(&self.0)
    }

    /// Closes it to others, and gives it away with all that is in it.
    pub fn give(&self, user: u32, group: u32) -> io::Result<()> {
        let is_trusted = is_roots_alone(&self.0)?;
        fchmod(&self.0, Mode::RWXU)?;
        let owner = (Uid::from_raw(user), Gid::from_raw(group));
        give(&self.0, is_trusted, owner)
    }
}

/// A folder changes hands after its contents, so its new owner cannot swap them meanwhile.
fn give(entry: &OwnedFd, is_trusted: bool, owner: (Uid, Gid)) -> io::Result<()> {
    let found = fstat(entry)?;
    if FileType::from_raw_mode(found.st_mode) == FileType::Directory {
        let is_trusted = is_trusted && is_roots_alone(entry)?;
        for name in names_in(entry)? {
            give(&open(entry, &name, OFlags::PATH)?, is_trusted, owner)?;
        }
    } else if !is_trusted && found.st_nlink != 1 {
        return Ok(());
    }
    let (user, group) = (Some(owner.0), Some(owner.1));
    Ok(chownat(entry, "", user, group, AtFlags::EMPTY_PATH)?)
}

/// The folder that `path` ends in, and its last name there, which need not exist.
fn find(path: &Path, makes_folders: bool) -> io::Result<(OwnedFd, OsString)> {
    let mut folder = open(CWD, ".".as_ref(), OFlags::PATH)?;
    let (mut names, mut links) = (reversed(path), 0);
    loop {
        let name = names.pop().ok_or(Errno::NOENT)?;
        let is_last = names.is_empty();
        let entry = match open(&folder, &name, OFlags::PATH) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            Err(_) if is_last => return Ok((folder, name)),
            Err(_) if makes_folders => {
                // It stays open to others, so that the user can reach what is in it.
                make_folder(&folder, &name, 0o755)?;
                open(&folder, &name, OFlags::PATH)?
            }
            result => result?,
        };
        match FileType::from_raw_mode(fstat(&entry)?.st_mode) {
            FileType::Symlink if !is_roots_alone(&folder)? => return Err(refusal(&name)),
            // Only the kernel can follow `/dev/stdout` to a pipe.
            FileType::Symlink if is_last && fstatfs(&folder)?.f_type == PROC_SUPER_MAGIC => {
                return Ok((folder, name));
            }
            FileType::Symlink if links == MOST_LINKS => return Err(Errno::LOOP.into()),
            FileType::Symlink => {
                names.extend(link_names(&entry)?);
                links += 1;
            }
            _ if is_last => return Ok((folder, name)),
            _ => folder = entry,
        }
    }
}

fn make_folder(parent: &OwnedFd, name: &OsStr, mode: u32) -> io::Result<()> {
    match mkdirat(parent, name, Mode::from_raw_mode(mode)) {
        Ok(()) => Ok(fsync(open(parent, ".".as_ref(), OFlags::DIRECTORY)?)?),
        Err(Errno::EXIST) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

fn is_roots_alone(folder: &OwnedFd) -> io::Result<bool> {
    let found = fstat(folder)?;
    Ok(found.st_uid == 0 && found.st_mode & SHARED_WRITE == 0)
}

fn refusal(name: &OsStr) -> io::Error {
    let why = format!(
        "`{}` is a link in a folder that others than root can write, so it is followed only with \
         the rights of `user`; name the file itself, or let that user write it",
        name.display()
    );
    io::Error::new(ErrorKind::InvalidData, why)
}
