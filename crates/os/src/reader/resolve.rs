//! Follows a path one name at a time, so that no user can lead root to a file by a link or a rename.

use super::Found;
use rustix::fs::{CWD, Dir, FileType, Mode, OFlags, Stat, fstat, openat, readlinkat};
use rustix::io::Errno;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// As in the kernel.
pub(crate) const MOST_LINKS: usize = 40;
/// An access control list that lets anyone else write shows in the group's bit (acl(5)).
pub(crate) const SHARED_WRITE: u32 = 0o022;
const STICKY: u32 = 0o1000;

/// Who may have a say in where a path leads.
#[derive(Clone, Copy)]
pub enum Writers {
    /// Root alone, who must also be the only one that can write the file.
    Root,
    /// Root, and one other account that is not this user, such as an ACME client's. Through that
    /// account's folders, a path leads only to its own files.
    AllBut(u32),
}

/// Opens a regular file, or lists a folder.
pub fn open_guarded(path: &Path, writers: Writers) -> io::Result<Found> {
    let mut walk = PathWalk {
        writers,
        owner: 0,
        shown: PathBuf::new(),
    };
    let mut folder = open(CWD, ".".as_ref(), OFlags::PATH)?;
    let (mut names, mut links) = (reversed(path), 0);
    while let Some(name) = names.pop() {
        let is_shared = name != "/" && walk.admit_folder(&fstat(&folder)?)?;
        let entry = open(&folder, &name, OFlags::PATH)?;
        match FileType::from_raw_mode(fstat(&entry)?.st_mode) {
            FileType::Directory => {
                walk.shown.push(name);
                folder = entry;
            }
            // Anyone can put a hard link there, but not one to a folder.
            _ if is_shared => return Err(walk.refusal()),
            FileType::Symlink if links == MOST_LINKS => return Err(Errno::LOOP.into()),
            FileType::Symlink => {
                names.extend(link_names(&entry)?);
                links += 1;
            }
            _ if !names.is_empty() => return Err(Errno::NOTDIR.into()),
            FileType::RegularFile => {
                let file = open(&folder, &name, OFlags::NONBLOCK | OFlags::NOCTTY)?;
                walk.shown.push(name);
                let status = fstat(&file)?;
                walk.admit_last(&status)?;
                // The other account may have put a folder in its place meanwhile.
                return Ok(match FileType::from_raw_mode(status.st_mode) {
                    FileType::RegularFile => Found::File(file.into()),
                    _ => Found::Other,
                });
            }
            _ => return Ok(Found::Other),
        }
    }
    let status = fstat(&folder)?;
    walk.admit_folder(&status)?;
    walk.admit_last(&status)?;
    names_in(&folder).map(Found::Folder)
}

pub(crate) fn names_in(folder: &OwnedFd) -> io::Result<Vec<OsString>> {
    let entries = Dir::new(open(folder, ".".as_ref(), OFlags::DIRECTORY)?)?;
    let names = entries.map(|entry| Ok(OsStr::from_bytes(entry?.file_name().to_bytes()).into()));
    let mut names = names.collect::<io::Result<Vec<OsString>>>()?;
    names.retain(|name| name != "." && name != "..");
    Ok(names)
}

/// Those of a symlink's target, last first.
pub(crate) fn link_names(link: &OwnedFd) -> io::Result<Vec<OsString>> {
    let target = readlinkat(link, "", [])?;
    Ok(reversed(OsStr::from_bytes(target.as_bytes()).as_ref()))
}

struct PathWalk {
    writers: Writers,
    /// Root, or the other account whose folder has been passed.
    owner: u32,
    /// How far it has come.
    shown: PathBuf,
}

impl PathWalk {
    /// Returns whether others can add entries, as in `/tmp`, though not replace them.
    fn admit_folder(&mut self, folder: &Stat) -> io::Result<bool> {
        let is_shared = folder.st_mode & SHARED_WRITE != 0;
        let is_owned_well = match self.writers {
            _ if folder.st_uid == 0 => true,
            Writers::Root => false,
            Writers::AllBut(user) => {
                folder.st_uid != user && [0, folder.st_uid].contains(&self.owner)
            }
        };
        if !is_owned_well || (is_shared && folder.st_mode & STICKY == 0) {
            return Err(self.refusal());
        }
        self.owner = self.owner.max(folder.st_uid);
        Ok(is_shared)
    }

    fn admit_last(&self, file: &Stat) -> io::Result<()> {
        match self.writers {
            Writers::Root if file.st_uid != 0 || file.st_mode & SHARED_WRITE != 0 => {
                Err(self.refusal())
            }
            _ if self.owner != 0 && file.st_uid != self.owner => Err(io::Error::other(format!(
                "the way to it leads through a folder of user {}, who does not own it",
                self.owner
            ))),
            _ => Ok(()),
        }
    }

    fn refusal(&self) -> io::Error {
        let shown = std::path::absolute(Path::new(".").join(&self.shown)).unwrap_or_default();
        io::Error::other(format!(
            "others than root can write {}; make it root's, with no write permission for group \
             or others",
            shown.display()
        ))
    }
}

pub(crate) fn reversed(path: &Path) -> Vec<OsString> {
    path.iter().rev().map(Into::into).collect()
}

pub(crate) fn open(folder: impl AsFd, name: &OsStr, flags: OFlags) -> io::Result<OwnedFd> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(openat(folder, name, flags, Mode::empty())?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::Command;

    #[test]
    fn nobody_can_lead_the_way_to_a_file_that_is_not_theirs() {
        if !crate::process::is_root() {
            return manyshake_testkit::skip("it needs root");
        }
        let top = tempfile::tempdir().unwrap();
        let layout = "umask 022 && mkdir live archive server acme group sticky sticky/in \
            && touch archive/key acme/key sticky/in/key loose && mkfifo pipe && ln -s loop loop \
            && for each in live server acme group sticky; do ln -s ../archive/key $each/link; done \
            && ln -s \"$PWD/live\" absolute && ln -s ../server/link live/detour \
            && ln archive/key sticky/hard && ln archive/key server/hard \
            && chown 1 server && chown 2 acme acme/key && chmod 775 group && chmod 1777 sticky \
            && chmod 664 loose";
        let mut shell = Command::new("sh");
        shell.args(["-c", layout]).current_dir(&top);
        assert!(shell.status().unwrap().success());
        for (path, is_opened, is_roots) in [
            ("live/link", true, true),
            ("absolute/link", true, true),
            ("sticky/in/key", true, true),
            ("acme/key", true, false),
            ("loose", true, false),
            ("acme/link", false, false),
            ("server/link", false, false),
            ("server/hard", false, false),
            ("server/../archive/key", false, false),
            ("live/detour", false, false),
            ("group/link", false, false),
            ("sticky/link", false, false),
            ("sticky/hard", false, false),
            ("pipe", false, false),
            ("loop", false, false),
        ] {
            let opens = |writers| {
                let found = open_guarded(&top.path().join(path), writers);
                matches!(found, Ok(Found::File(_)))
            };
            let opened = [Writers::AllBut(1), Writers::Root].map(opens);
            assert_eq!(opened, [is_opened, is_roots], "{path}");
        }
    }
}
