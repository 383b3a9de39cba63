//! What the loaders of a configuration's parts share.

use super::Loaded;
use crate::config::Config;
use crate::watched::{Stamp, Watched};
use crate::web::guard::PasswordFiles;
use crate::web::routes::Secrets;
use anyhow::{Error, Result};
use std::path::Path;
use std::sync::Arc;

/// Why a configuration is loaded.
#[derive(Clone, Copy)]
pub enum Occasion<'a> {
    Start,
    /// The operator asked, so all of it takes effect or none.
    Reload(&'a Loaded),
    /// The configuration is the one in force, and some of its files have changed.
    Refresh(&'a Loaded),
}

/// A load under way. `check` loads too, so a loader starts nothing and writes nothing.
pub struct Loading<'a> {
    pub config: &'a Config,
    /// What is in force, from which state carries over.
    pub previous: Option<&'a Loaded>,
    pub warnings: Vec<String>,
    pub passwords: PasswordFiles,
    pub secrets: Arc<Secrets>,
    pub(super) files: Watched,
    /// What [`Self::tolerate`] let pass.
    pub(super) faults: Vec<String>,
    pub is_refresh: bool,
}

impl<'a> Loading<'a> {
    pub(super) fn new(config: &'a Config, occasion: Occasion<'a>) -> Self {
        let previous = match occasion {
            Occasion::Start => None,
            Occasion::Reload(previous) | Occasion::Refresh(previous) => Some(previous),
        };
        Self {
            config,
            previous,
            warnings: Vec::new(),
            passwords: PasswordFiles::default(),
            secrets: Secrets::new(config).into(),
            files: Watched::default(),
            faults: Vec::new(),
            is_refresh: matches!(occasion, Occasion::Refresh(_)),
        }
    }

    /// Has a change of this file or folder bring about a refresh. Call it before reading. While
    /// the stamp stays the same, keep what was read before: it may no longer be readable.
    pub fn watch(&mut self, path: &Path) -> Stamp {
        self.files.add(path)
    }

    /// Keeps the file from being served, under any name.
    pub fn keep_secret(&mut self, path: &Path) {
        self.secrets.add_file(path);
        if self.config.serves(path) {
            self.warnings.push(format!(
                "{} lies in a folder that is served, and is refused there, but a copy would not be; move it",
                path.display()
            ));
        }
    }

    /// For a file that was good and is now bad. In a refresh, which must not let one site's file
    /// hold up another's, this notes the fault and the caller keeps what it had. Otherwise it fails.
    pub fn tolerate(&mut self, error: Error) -> Result<()> {
        if !self.is_refresh {
            return Err(error);
        }
        self.faults.push(format!("{error:#}"));
        Ok(())
    }
}
