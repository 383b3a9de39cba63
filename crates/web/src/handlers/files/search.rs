//! The lookups of a request that may have one of several files, or a script.

use super::cache::{self, CacheKey, CachedFile};
use super::disk::DiskPool;
use super::lookup::LookupResult;
use super::{FilePath, FileServer};
use manyshake_http::{Client, Request};
use manyshake_os::files::{EntryKind, Folder, Reach};
use manyshake_os::input::{self, InputTime};
use std::cell::RefCell;
use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

/// For so long a script that was found is taken to be there. Its backend opens it later in any case.
const SCRIPT_LIFETIME: Duration = Duration::from_millis(10);
const SCRIPT_SLOTS: usize = 32;

thread_local! {
    static SCRIPTS: RefCell<[Option<KnownScript>; SCRIPT_SLOTS]> = RefCell::default();
}

struct KnownScript {
    /// Its server, and whether the root was resolved, on which the routes of one may differ.
    key: (u64, bool),
    path: Box<[u8]>,
    real_root: Option<Rc<Path>>,
    expires: Instant,
}

/// Each `url` is a path as a request would have it, with its prefix and its escapes.
#[derive(Clone, Copy)]
pub struct FileSearch<'a> {
    pub files: &'a FileServer,
    pub(super) disk: DiskPool<'a>,
    arrived: InputTime,
}

/// A file that is ready to be sent.
pub struct FoundFile(Result<Rc<CachedFile>, LookupResult>);

/// What is at a path.
pub enum Presence<T> {
    Found(T),
    Folder,
    /// The path goes on after a file.
    PastFile,
    Nothing,
}

impl<'a> FileSearch<'a> {
    pub fn new(files: &'a FileServer, time_limit: Duration) -> Self {
        Self {
            files,
            disk: DiskPool::new(&files.threads, time_limit),
            arrived: input::now(),
        }
    }

    /// If it `is_unlikely`, a miss is cheap, since no lone precompressed file is looked for.
    pub async fn file(
        self,
        url: &str,
        is_unlikely: bool,
        request: &Request,
        client: &mut dyn Client,
    ) -> io::Result<Presence<Box<FoundFile>>> {
        let key = CacheKey::new(self.files.id, url, request);
        if is_unlikely && cache::get(&key).is_none() {
            match self.kind(url, client).await? {
                EntryKind::File => {}
                EntryKind::Folder => return Ok(Presence::Folder),
                _ => return Ok(Presence::Nothing),
            }
        }
        let found = match cache::get(&key).filter(|file| file.is_checked_since(self.arrived)) {
            Some(file) => Ok(file),
            None => Box::pin(self.files.check(&key, self.arrived, client, self.disk)).await?,
        };
        Ok(match found {
            Err(LookupResult::Folder) => Presence::Folder,
            Err(LookupResult::Nothing) => Presence::Nothing,
            found => Presence::Found(Box::new(FoundFile(found))),
        })
    }

    /// Fails only while the client has been told nothing.
    pub async fn send(
        self,
        file: FoundFile,
        request: &Request,
        client: &mut dyn Client,
    ) -> io::Result<Option<u16>> {
        (self.files.respond(request, file.0, client, self.disk)).await
    }

    /// Where nothing is, this takes one system call.
    pub async fn kind(self, url: &str, client: &mut dyn Client) -> io::Result<EntryKind> {
        match FilePath::new(url, &self.files.prefix).map(|it| it.path) {
            Some(path) if path.as_os_str().is_empty() => Ok(EntryKind::Folder),
            Some(path) if !self.files.root.lacks(&path) => {
                Box::pin(self.in_root(client, move |root| root.kind(&path))).await
            }
            _ => Ok(EntryKind::Nothing),
        }
    }

    /// `path` is decoded, relative, and made of plain names. If it `resolves_root`, a script comes
    /// with the real path of the root.
    pub async fn script(
        self,
        path: &[u8],
        resolves_root: bool,
        client: &mut dyn Client,
    ) -> io::Result<Presence<Option<Rc<Path>>>> {
        let (key, now) = ((self.files.id, resolves_root), Instant::now());
        let slot = rustc_hash::FxBuildHasher.hash_one((key, path)) as usize % SCRIPT_SLOTS;
        let known = SCRIPTS.with_borrow(|scripts| {
            let known = scripts[slot].as_ref().filter(|it| now < it.expires)?;
            (known.key == key && *known.path == *path).then(|| known.real_root.clone())
        });
        if let Some(real_root) = known {
            return Ok(Presence::Found(real_root));
        }
        let script = PathBuf::from(OsStr::from_bytes(path));
        let link = resolves_root.then(|| self.files.root.clone());
        let find = move |root: &Folder| {
            let real_root = link.as_ref().map(|link| link.path().canonicalize());
            Ok((root.kind(&script)?, real_root.transpose()?))
        };
        Ok(match Box::pin(self.in_root(client, find)).await? {
            (EntryKind::File, real_root) => {
                let real_root = real_root.map(Rc::from);
                let known = KnownScript {
                    key,
                    path: path.into(),
                    real_root: real_root.clone(),
                    expires: now + SCRIPT_LIFETIME,
                };
                SCRIPTS.with_borrow_mut(|scripts| scripts[slot] = Some(known));
                Presence::Found(real_root)
            }
            (EntryKind::Folder, _) => Presence::Folder,
            (EntryKind::PastFile, _) => Presence::PastFile,
            (EntryKind::Nothing, _) => Presence::Nothing,
        })
    }

    /// On the worker if the caches can answer, or else on another thread.
    async fn in_root<T: Send + 'static>(
        self,
        client: &mut dyn Client,
        work: impl Fn(&Folder) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let root = &self.files.root;
        match root.enter(Reach::Cache).and_then(|root| work(&root)) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                let root = root.clone();
                let work = move || work(&root.enter(Reach::Disk)?);
                self.disk.run(client, work).await
            }
            result => result,
        }
    }
}
