//! Opens the files that a configuration names, with the help of a privileged reader process where
//! this one has no right to.
//!
//! The reader outlives upgrades, so two releases speak its protocol and it never changes. It keeps
//! one new socket queued, as `SCM_RIGHTS`, on a socket that all server processes share. Whoever
//! takes that writes a path to it and shuts its side down. The answer is a tag, a length (4 bytes,
//! big-endian) and that many bytes.

pub(crate) mod resolve;
mod serve;

pub use resolve::{Writers, open_guarded};
pub use serve::{Grant, serve};

use rustix::io::Errno;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

/// With its descriptor.
const FILE: u8 = b'f';
/// With its entries' names, each followed by a zero byte.
const FOLDER: u8 = b'd';
const OTHER: u8 = b'o';
const MISSING: u8 = b'm';
/// With the reason.
const REFUSED: u8 = b'r';

const PATIENCE: Duration = Duration::from_secs(30);

static READER: OnceLock<Reader> = OnceLock::new();

/// The way to a reader.
pub enum Reader {
    /// One that this process or a predecessor has started.
    Running(UnixStream),
    /// A socket that starts one for each connection, and the connection once there is one.
    OnDemand(PathBuf, Mutex<Option<UnixStream>>),
}

/// What a path leads to.
pub enum Kind {
    /// A regular file.
    File(Metadata),
    /// A folder.
    Folder,
    /// A pipe, a socket or a device.
    Other,
}

/// What the reader has found at a path.
pub enum Found {
    /// A regular file, open for reading.
    File(File),
    /// The names in a folder. Its descriptor would be a way to more than those.
    Folder(Vec<OsString>),
    /// Something that it does not open.
    Other,
}

/// Like [`File::open`].
pub fn open(path: &Path) -> io::Result<File> {
    or_ask(File::open(path), path, |found| match found {
        Found::File(file) => Ok(file),
        Found::Folder(_) => Err(ErrorKind::IsADirectory.into()),
        Found::Other => Err(denied("the reader opens only regular files")),
    })
}

/// Like [`fs::metadata`].
pub fn stat(path: &Path) -> io::Result<Kind> {
    let own = fs::metadata(path).map(|metadata| match metadata {
        _ if metadata.is_file() => Kind::File(metadata),
        _ if metadata.is_dir() => Kind::Folder,
        _ => Kind::Other,
    });
    or_ask(own, path, |found| match found {
        Found::File(file) => file.metadata().map(Kind::File),
        Found::Folder(_) => Ok(Kind::Folder),
        Found::Other => Ok(Kind::Other),
    })
}

/// The names in a folder, sorted. Hidden ones are left out: they are editors' swap files,
/// half-written copies and Kubernetes' `..data`.
pub fn list(folder: &Path) -> io::Result<Vec<OsString>> {
    let own = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
    let mut names = or_ask(own, folder, |found| match found {
        Found::Folder(names) => Ok(names),
        _ => Err(ErrorKind::NotADirectory.into()),
    })?;
    names.retain(|name| !is_hidden(name));
    names.sort();
    Ok(names)
}

fn is_hidden(name: &OsStr) -> bool {
    name.as_bytes().starts_with(b".")
}

fn or_ask<T>(
    own: io::Result<T>,
    path: &Path,
    take: impl FnOnce(Found) -> io::Result<T>,
) -> io::Result<T> {
    match (own, READER.get()) {
        (Err(error), Some(reader)) if error.kind() == ErrorKind::PermissionDenied => {
            take(reader.ask(path)?)
        }
        (own, _) => own,
    }
}

impl Reader {
    /// Has this process use it from now on, unless it has one already.
    pub fn install(self) {
        let _ = READER.set(self);
    }

    /// The one that this process uses.
    pub fn installed() -> Option<&'static Self> {
        READER.get()
    }

    /// Waits until a running one has read its configuration.
    pub fn wait_until_ready(&self) -> io::Result<()> {
        match self {
            Self::Running(shared) => receive(shared).map(drop),
            Self::OnDemand(..) => Ok(()),
        }
    }

    fn ask(&self, path: &Path) -> io::Result<Found> {
        let answer = match self {
            Self::Running(shared) => exchange(shared, path),
            Self::OnDemand(address, shared) => {
                let mut shared = shared.lock().unwrap_or_else(PoisonError::into_inner);
                let socket = shared.take();
                let socket = socket.map_or_else(|| UnixStream::connect(address), Ok);
                socket
                    .and_then(|socket| exchange(&socket, path).inspect(|_| *shared = Some(socket)))
            }
        };
        let lost = |error| match crate::listen::is_exhaustion(&error) {
            true => error,
            false => denied(format!("the reader does not answer ({error})")),
        };
        match answer.map_err(lost)? {
            (FILE, Some(file), _) => Ok(Found::File(file.into())),
            (FOLDER, _, names) => {
                let names = names.split(|&byte| byte == 0).filter(|n| !n.is_empty());
                let names = names.map(|name| OsStr::from_bytes(name).into());
                Ok(Found::Folder(names.collect()))
            }
            (OTHER, ..) => Ok(Found::Other),
            (MISSING, ..) => Err(ErrorKind::NotFound.into()),
            (REFUSED, _, why) => Err(denied(String::from_utf8_lossy(&why))),
            // The kernel drops a descriptor that there is no room for.
            _ => Err(Errno::MFILE.into()),
        }
    }
}

fn denied(why: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, why.into())
}

fn exchange(shared: &UnixStream, path: &Path) -> io::Result<(u8, Option<OwnedFd>, Vec<u8>)> {
    let (_, socket) = receive(shared)?;
    let mut socket = UnixStream::from(socket.ok_or(Errno::MFILE)?);
    socket.write_all(path.as_os_str().as_bytes())?;
    socket.shutdown(Shutdown::Write)?;
    let (tag, file) = receive(&socket)?;
    let mut len = [0; 4];
    socket.read_exact(&mut len)?;
    let mut body = vec![0; u32::from_be_bytes(len) as usize];
    socket.read_exact(&mut body)?;
    Ok((tag, file, body))
}

/// One byte, and the descriptor that comes with it.
fn receive(socket: &UnixStream) -> io::Result<(u8, Option<OwnedFd>)> {
    socket.set_read_timeout(Some(PATIENCE))?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (mut control, mut byte) = (RecvAncillaryBuffer::new(&mut space), [0]);
    let received = rustix::io::retry_on_intr(|| {
        let data = &mut [IoSliceMut::new(&mut byte)];
        recvmsg(socket, data, &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    let descriptor = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    match received.bytes {
        0 => Err(ErrorKind::BrokenPipe.into()),
        _ => Ok((byte[0], descriptor)),
    }
}
