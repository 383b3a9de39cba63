//! A worker's hot small files, with their heads.
//!
//! Neither times nor notifications tell of every change: a write through a mapping moves no time,
//! and one on another NFS client sends no event. So an entry answers only those requests that had
//! been read before its last check began, and a check is a whole lookup and a read, as for a file
//! that is not cached. The requests that a worker reads in one run thus share one check, and what
//! each gets was in the file, beneath the root, at some time after it came.

use super::encoding::AcceptEncoding;
use super::head::{FileInfo, Whole, is_conditional};
use bytes::Bytes;
use manyshake_http::{Request, Response};
use manyshake_os::files::Folder;
use manyshake_os::input::{self, InputTime};
use std::cell::{Cell, RefCell};
use std::hash::{Hash, Hasher};
use std::io;
use std::rc::Rc;
use std::time::Duration;
use tokio::sync::Mutex;

/// The size of a small file: that of the least piece that a client is sent at once.
pub const MAX_FILE_LEN: u64 = 32 << 10;
/// Each key has one slot, so keys that collide cost only their checks.
const SLOTS: usize = 2048;
/// Of all files and paths. The heads are bounded by [`SLOTS`].
const MAX_BYTES: usize = 2 << 20;
/// Then the cache is emptied, to make room for what has become hot since.
const LIFETIME: Duration = Duration::from_secs(1);

thread_local!(static CACHE: RefCell<SmallFileCache> = RefCell::default());

#[derive(Default)]
struct SmallFileCache {
    /// Empty while no file is cached.
    slots: Vec<Option<Rc<CachedFile>>>,
    bytes: usize,
    /// The root that was entered last, with its server and when.
    root: Option<(u64, InputTime, Rc<Folder>)>,
}

/// All of a request that the choice of its file depends on.
pub struct CacheKey<'a> {
    server: u64,
    pub path: &'a str,
    pub accepted: AcceptEncoding,
    slot: usize,
}

impl<'a> CacheKey<'a> {
    /// For the file at `path`, as `request` may have it.
    pub fn new(server: u64, path: &'a str, request: &Request) -> Self {
        let accepted = AcceptEncoding::new(&request.fields);
        let mut hasher = rustc_hash::FxHasher::default();
        (server, path, accepted).hash(&mut hasher);
        let slot = hasher.finish() as usize % SLOTS;
        Self {
            server,
            path,
            accepted,
            slot,
        }
    }
}

pub struct CachedFile {
    key: (u64, Box<str>, AcceptEncoding),
    info: FileInfo,
    body: Bytes,
    head: Option<Response>,
    checked: Cell<InputTime>,
    /// Held throughout a check.
    pub turn: Rc<Mutex<()>>,
}

impl CachedFile {
    pub fn is_checked_since(&self, time: InputTime) -> bool {
        self.checked.get() >= time
    }

    pub fn response(&self, request: &Request) -> Whole {
        match &self.head {
            Some(head) if !is_conditional(&request.fields) => {
                let (fields, length) = (head.fields.clone_with_room(), head.length);
                (
                    Response {
                        fields,
                        length,
                        ..Response::new(head.status)
                    },
                    self.body.clone(),
                )
            }
            _ => match self.info.head(request) {
                Ok((head, part)) => (
                    head,
                    self.body.slice(part.start as usize..part.end as usize),
                ),
                Err(refusal) => *refusal,
            },
        }
    }

    fn len(&self) -> usize {
        self.key.1.len() + self.body.len()
    }
}

/// The root of `key` as it was at some time since a request `arrived`, and that time. So the checks
/// of one run share a call of `enter`.
pub fn root(
    key: &CacheKey<'_>,
    arrived: InputTime,
    enter: impl FnOnce() -> io::Result<Folder>,
) -> io::Result<(InputTime, Rc<Folder>)> {
    match CACHE.with_borrow(|cache| cache.root.clone()) {
        Some((server, time, folder)) if server == key.server && time >= arrived => {
            Ok((time, folder))
        }
        _ => {
            let (time, folder) = (input::now(), Rc::new(enter()?));
            // It is closed when the cache is emptied.
            let root = |cache: &SmallFileCache| {
                (!cache.slots.is_empty()).then(|| (key.server, time, folder.clone()))
            };
            CACHE.with_borrow_mut(|cache| cache.root = root(cache));
            Ok((time, folder))
        }
    }
}

/// However old it is.
pub fn get(key: &CacheKey<'_>) -> Option<Rc<CachedFile>> {
    CACHE.with_borrow(|cache| {
        let file = cache.slots.get(key.slot)?.as_ref()?;
        let (server, path, accepted) = &file.key;
        ((*server, &**path, *accepted) == (key.server, key.path, key.accepted))
            .then(|| file.clone())
    })
}

/// Notes what a check that `began` then has found.
pub fn put(key: &CacheKey<'_>, began: InputTime, info: FileInfo, body: Vec<u8>) -> Rc<CachedFile> {
    let turn = match get(key) {
        Some(same) if same.head.is_some() && same.info == info && same.body == body => {
            same.checked.set(began);
            return same;
        }
        earlier => earlier.map(|earlier| earlier.turn.clone()),
    };
    let file = Rc::new(CachedFile {
        key: (key.server, key.path.into(), key.accepted),
        head: info.final_head(),
        info,
        body: body.into(),
        checked: began.into(),
        turn: turn.unwrap_or_default(),
    });
    CACHE.with_borrow_mut(|cache| cache.insert(key.slot, &file));
    file
}

pub fn remove(key: &CacheKey<'_>) {
    if get(key).is_some() {
        CACHE.with_borrow_mut(|cache| cache.vacate(key.slot));
    }
}

impl SmallFileCache {
    fn insert(&mut self, slot: usize, file: &Rc<CachedFile>) {
        if self.slots.is_empty() {
            self.slots = vec![None; SLOTS];
            tokio::task::spawn_local(async {
                tokio::time::sleep(LIFETIME).await;
                CACHE.with_borrow_mut(|cache| {
                    (cache.slots, cache.bytes, cache.root) = Default::default()
                });
            });
        }
        self.vacate(slot);
        if self.bytes + file.len() <= MAX_BYTES {
            self.bytes += file.len();
            self.slots[slot] = Some(file.clone());
        }
    }

    fn vacate(&mut self, slot: usize) {
        self.bytes -= self.slots[slot].take().map_or(0, |file| file.len());
    }
}
