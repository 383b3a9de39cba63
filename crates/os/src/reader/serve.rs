//! The reader's side. Whoever asks is not trusted: it sends a path, and nothing else is taken from it.

use super::{FILE, FOLDER, Found, MISSING, OTHER, REFUSED, Writers, is_hidden, open_guarded};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use std::ffi::OsStr;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

/// What root has allowed at a path.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub enum Grant {
    /// The names in a folder, and none of its files.
    Listing,
    /// One file.
    File,
    /// That, or the visible files directly in a folder.
    FileOrFolder,
}

/// Answers the processes of `user` that hold the other end of `shared`, until the last has closed
/// it. `grant` says what is allowed at a path, or why nothing is.
pub fn serve(
    shared: BorrowedFd<'_>,
    user: u32,
    mut grant: impl FnMut(&Path) -> Result<Grant, String>,
) -> io::Result<()> {
    loop {
        let (ours, theirs) = UnixStream::pair()?;
        match send(shared, 0, Some(theirs.as_fd())) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(()),
            Err(error) if error.kind() == ErrorKind::ConnectionReset => return Ok(()),
            result => result?,
        }
        drop(theirs);
        let mut path = Vec::new();
        let request = (&ours).take(libc::PATH_MAX as u64).read_to_end(&mut path);
        let path = Path::new(OsStr::from_bytes(&path));
        // It fails only if the asker has gone.
        let _ = request.and_then(|_| answer(&ours, find(path, user, &mut grant)));
    }
}

fn find(
    path: &Path,
    user: u32,
    grant: &mut impl FnMut(&Path) -> Result<Grant, String>,
) -> io::Result<Found> {
    let is_visible = path.file_name().is_some_and(|name| !is_hidden(name));
    let folder = path.parent().filter(|_| is_visible);
    let granted = grant(path).or_else(|why| match folder.map(grant) {
        Some(Ok(Grant::FileOrFolder)) => Ok(Grant::File),
        _ => Err(io::Error::other(why)),
    })?;
    match open_guarded(path, Writers::AllBut(user))? {
        Found::Folder(_) if granted == Grant::File => Ok(Found::Other),
        Found::File(_) if granted == Grant::Listing => Ok(Found::Other),
        found => Ok(found),
    }
}

fn answer(mut socket: &UnixStream, found: io::Result<Found>) -> io::Result<()> {
    let (tag, file, body) = match found {
        Ok(Found::File(file)) => (FILE, Some(file), Vec::new()),
        Ok(Found::Folder(names)) => {
            let ended = names.iter().flat_map(|name| [name.as_bytes(), b"\0"]);
            (FOLDER, None, ended.flatten().copied().collect())
        }
        Ok(Found::Other) => (OTHER, None, Vec::new()),
        Err(error) if error.kind() == ErrorKind::NotFound => (MISSING, None, Vec::new()),
        Err(error) => {
            let why = format!("the reader does not open it: {error}");
            (REFUSED, None, why.into())
        }
    };
    send(socket.as_fd(), tag, file.as_ref().map(AsFd::as_fd))?;
    let len = u32::try_from(body.len()).map_err(io::Error::other)?;
    socket.write_all(&[&len.to_be_bytes()[..], &body].concat())
}

fn send(socket: BorrowedFd<'_>, byte: u8, descriptor: Option<BorrowedFd<'_>>) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if descriptor.is_some() {
        control.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
    }
    let byte = [byte];
    let data = [IoSlice::new(&byte)];
    rustix::io::retry_on_intr(|| sendmsg(socket, &data, &mut control, SendFlags::NOSIGNAL))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::super::Reader;
    use super::*;
    use std::fs;

    #[test]
    fn only_what_is_granted_is_opened_and_it_ends_with_its_last_asker() {
        let top = tempfile::tempdir().unwrap();
        let at = |path: &str| top.path().join(path);
        for file in [
            "key",
            "other",
            "certs/a",
            "certs/.b",
            "certs/in/c",
            "dir/d",
            "listed/e",
            "listed/f",
        ] {
            fs::create_dir_all(at(file).parent().unwrap()).unwrap();
            fs::write(at(file), file).unwrap();
        }
        let grant = |path: &Path| match path {
            _ if path == at("key") || path == at("dir") => Ok(Grant::File),
            _ if path == at("listed") || path == at("listed/f") => Ok(Grant::Listing),
            _ if path == at("certs") => Ok(Grant::FileOrFolder),
            _ => Err("not named".into()),
        };
        let (ours, theirs) = UnixStream::pair().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| serve(theirs.as_fd(), u32::MAX - 1, grant).unwrap());
            let reader = Reader::Running(ours);
            let ask = |path| match reader.ask(&at(path)) {
                Ok(Found::File(file)) => io::read_to_string(file).unwrap(),
                Ok(Found::Folder(names)) => format!("{} names", names.len()),
                Ok(Found::Other) => "other".into(),
                Err(error) => error.to_string(),
            };
            assert_eq!(["key", "certs/a"].map(ask), ["key", "certs/a"]);
            assert_eq!(["certs", "certs/in"].map(ask), ["3 names", "other"]);
            assert_eq!(ask("dir"), "other");
            assert_eq!(["listed", "listed/f"].map(ask), ["2 names", "other"]);
            for path in [
                "",
                "other",
                "dir/d",
                "listed/e",
                "certs/.b",
                "certs/in/c",
                "certs/..",
                "certs/../other",
                "key/../other",
                "key\0/../other",
            ] {
                assert!(ask(path).ends_with("not named"), "{path}");
            }
        });
    }
}
