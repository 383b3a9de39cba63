//! What the loaders of a configuration's parts share.

use super::Loaded;
use manyshake_config::Config;
use manyshake_credentials::{FileCache, Loader};
use manyshake_web::{ErrorPage, PasswordFile, SecretFiles};
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

/// Why a configuration is loaded.
#[derive(Clone, Copy)]
pub enum LoadReason<'a> {
    Start,
    /// The operator asked, so all of it takes effect or none.
    Reload(&'a Loaded),
    /// The configuration is the one in force, and some of its files have changed.
    Refresh(&'a Loaded),
}

/// A [`Loader`], with what it loads.
pub struct Loading<'a> {
    pub config: &'a Config,
    /// What is in force, from which state carries over.
    pub previous: Option<&'a Loaded>,
    pub passwords: FileCache<PasswordFile>,
    pub error_pages: FileCache<ErrorPage>,
    pub scripts: FileCache<String>,
    pub secrets: Arc<SecretFiles>,
    pub loader: Loader,
}

impl<'a> Loading<'a> {
    pub(super) fn new(config: &'a Config, reason: LoadReason<'a>) -> Self {
        let previous = match reason {
            LoadReason::Start => None,
            LoadReason::Reload(previous) | LoadReason::Refresh(previous) => Some(previous),
        };
        Self {
            config,
            previous,
            passwords: FileCache::default(),
            error_pages: FileCache::default(),
            scripts: FileCache::default(),
            secrets: super::web::secret_files(config).into(),
            loader: Loader {
                is_refresh: matches!(reason, LoadReason::Refresh(_)),
                ..Loader::default()
            },
        }
    }
}

impl Deref for Loading<'_> {
    type Target = Loader;

    fn deref(&self) -> &Loader {
        &self.loader
    }
}

impl DerefMut for Loading<'_> {
    fn deref_mut(&mut self) -> &mut Loader {
        &mut self.loader
    }
}
