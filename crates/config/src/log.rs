//! The `[log]` table.

use crate::forms::unknown_name;
use crate::source::Source;
use crate::values::LogLevel;
use anyhow::Result;
use manyshake_accesslog::{Destination, Escape, Format};
use serde::Deserialize;
use std::path::{Path, PathBuf};
use toml::Spanned;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    pub level: LogLevel,
    access: Option<Spanned<PathBuf>>,
    format: Option<Spanned<String>>,
    escape: Option<Spanned<String>>,
}

impl Log {
    /// Makes `access` start at `folder`, and lays the flag over it.
    pub(crate) fn locate(&mut self, folder: &Path, flag: Option<PathBuf>) {
        let path = self.access.as_mut().map(Spanned::get_mut);
        if let Some(path) = path.filter(|path| !is_stdout(path)) {
            *path = folder.join(&*path);
        }
        if let Some(path) = flag {
            self.access = Some(Spanned::new(0..0, path));
        }
    }

    pub fn destination(&self) -> Option<Spanned<Destination>> {
        let setting = self.access.as_ref()?;
        let destination = match setting.get_ref() {
            path if is_stdout(path) => Destination::Stdout,
            path => Destination::File(path.clone()),
        };
        Some(Spanned::new(setting.span(), destination))
    }

    pub fn format(&self, source: &Source) -> Result<Format> {
        let escape = self.escape.as_ref().map(|name| match &**name.get_ref() {
            "apache" => Ok(Escape::Apache),
            "json" => Ok(Escape::Json),
            other => Err(source.error(
                &name.span(),
                unknown_name("escape", other, &["apache", "json"]),
            )),
        });
        let escape = escape.transpose()?;
        let (span, text) = match &self.format {
            Some(format) => (format.span(), format.get_ref().as_str()),
            None if escape == Some(Escape::Json) => (0..0, "json"),
            None => (0..0, "combined"),
        };
        Format::compile(text, escape).map_err(|error| source.error(&span, error))
    }
}

fn is_stdout(path: &Path) -> bool {
    path.as_os_str() == "-"
}
