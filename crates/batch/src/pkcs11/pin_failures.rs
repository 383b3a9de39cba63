//! Remembers from one process to the next that a token has refused a PIN. A service manager
//! restarts a server that fails, and not every token says how many tries it has left.
//!
//! Nothing that is stored depends on the PIN. A record names only the version of the file that the
//! PIN came from, by its inode number and its ctime.

use super::Error;
use super::module::TokenId;
use super::uri::PinSource;
use aws_lc_rs::digest::{SHA256, digest};
use manyshake_os::process;
use manyshake_os::reader::{self, Kind};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};

const SYSTEM_FOLDER: &str = "/var/lib/manyshake";

/// Chosen once, so that it stays the same after a change of user.
static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let of_service = std::env::var_os("STATE_DIRECTORY");
    let of_service = of_service.and_then(|list| std::env::split_paths(&list).next());
    let is_system = process::is_root() || process::may_write(SYSTEM_FOLDER.as_ref()).is_ok();
    let home = std::env::home_dir().filter(|_| !is_system);
    let of_user = home.map(|home| home.join(".local/state/manyshake"));
    of_service.or(of_user).unwrap_or(SYSTEM_FOLDER.into())
});
static CONFIGURATION: OnceLock<PathBuf> = OnceLock::new();
static HAS_UNRECORDED: AtomicBool = AtomicBool::new(false);

/// Names the file that each `pin-value` is in, so that a correction there earns another try.
pub fn set_configuration_file(path: &Path) {
    CONFIGURATION.get_or_init(|| path.into());
}

/// Whether a token has refused a PIN that the next process would not know of, and so try again.
pub fn has_unrecorded_refusal() -> bool {
    HAS_UNRECORDED.load(Relaxed)
}

/// One token's refusals in a row, as a file for each. Many tokens lock at the third.
pub(super) struct PinFailures {
    records: [PathBuf; 2],
    /// What a record of this PIN holds.
    version: String,
}

impl PinFailures {
    pub(super) fn new(token: &TokenId, source: &PinSource) -> Self {
        let name = digest(&SHA256, token.to_string().as_bytes());
        let name = String::from_iter(name.as_ref()[..8].iter().map(|byte| format!("{byte:02x}")));
        let file = match source {
            PinSource::File(path) => Some(path),
            PinSource::Value(_) => CONFIGURATION.get(),
        };
        let file = file.and_then(|path| match reader::stat(path) {
            Ok(Kind::File(file)) => Some(file),
            _ => None,
        });
        let version = file.map(|file| {
            format!(
                " from file {} of {}.{:09}",
                file.ino(),
                file.ctime(),
                file.ctime_nsec()
            )
        });
        Self {
            records: [1, 2].map(|number| FOLDER.join(format!("refused-pin-{name}-{number}"))),
            version: format!("{token} refused a PIN{}\n", version.unwrap_or_default()),
        }
    }

    /// Fails if this PIN is the one that was refused, as far as can be told, or if two were.
    pub(super) fn check(&self) -> Result<(), Error> {
        let [first, second] = &self.records;
        let (what, advice) = if second.exists() {
            (
                "two PINs in a row",
                "log in with its own tools, correct the PIN, and",
            )
        } else if read(first).is_ok_and(|record| record == self.version) {
            ("this PIN before", "correct it in its file, or else")
        } else {
            return Ok(());
        };
        let (first, second) = (first.display(), second.display());
        Err(Error::new(format!(
            "the token has refused {what}, and one more try could lock it; {advice} run \
             `rm -f {first} {second}`"
        )))
    }

    /// Unless the PIN `is_wrong` for certain, it gets the second try too.
    pub(super) fn add(&self, is_wrong: bool) {
        let [first, second] = &self.records;
        let path = if first.exists() { second } else { first };
        if let Err(error) = Self::write(
            path,
            if is_wrong {
                &self.version
            } else {
                "a login failed\n"
            },
        ) {
            HAS_UNRECORDED.store(true, Relaxed);
            let folder = FOLDER.display();
            tracing::warn!("cannot note the refused PIN in {folder}: {error}; set STATE_DIRECTORY");
        }
    }

    /// A token counts from the start again after a login.
    pub(super) fn clear(&self) {
        for path in &self.records {
            let _ = fs::remove_file(path);
        }
    }

    fn write(path: &Path, text: &str) -> io::Result<()> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o755)
            .create(&*FOLDER)?;
        // Never through a link, which the folder's owner may have laid for root.
        let mut file = File::create_new(path)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()
    }
}

fn read(path: &Path) -> io::Result<String> {
    io::read_to_string(File::open(path)?.take(1024))
}
