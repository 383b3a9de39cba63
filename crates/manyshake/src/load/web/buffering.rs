//! A route's `buffer`.

use super::{ServiceLoader, last};
use anyhow::{Result, bail};
use manyshake_config::site::Options;
use manyshake_upstream::Scheme;
use manyshake_web::{Buffering, SpoolSettings};
use std::sync::Arc;

impl ServiceLoader<'_, '_> {
    pub(super) fn buffering(&self, layers: &[&Options]) -> Result<Buffering> {
        let config = self.loading.config;
        let folder = config
            .buffer_folder
            .as_ref()
            .map(|it| config.folder.join(it));
        let folder = folder.unwrap_or_else(std::env::temp_dir);
        if !folder.is_dir() {
            bail!(
                "`buffer` needs a folder for large bodies, and {} is none; set `buffer_folder`",
                folder.display()
            );
        }
        let max_disk_bytes = config.limits.buffer_files();
        let backends = last(layers, |layer| {
            Some(&layer.to.0).filter(|to| !to.is_empty())
        });
        let speaks = |scheme| (backends.into_iter().flatten()).any(|it| it.0.url.scheme == scheme);
        Ok(Buffering {
            spool: Arc::new(SpoolSettings {
                folder,
                max_disk_bytes,
            }),
            passes_grpc: speaks(Scheme::Https) || speaks(Scheme::H2c),
            needs_length: speaks(Scheme::FastCgi),
        })
    }
}
