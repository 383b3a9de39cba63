//! The text of the configuration file, and errors that point into it.
//!
//! No error quotes a line, since the file given may be a key.

use crate::environment::Environment;
use crate::explain::explain;
use anyhow::{Error, Result, anyhow, bail};
use serde::de::DeserializeOwned;
use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};
use toml::de::{DeTable, Deserializer};

/// Empty if there is no file.
#[derive(Default)]
pub struct Source {
    path: PathBuf,
    line_starts: Vec<usize>,
    /// It may hold a PIN.
    text: zeroize::Zeroizing<String>,
    environment: Environment,
}

impl Source {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let text = manyshake_keyfiles::read_text(path)?;
        let name = path.display();
        if text.trim_start().starts_with("-----BEGIN") {
            bail!("{name}: this is a PEM file, not a configuration; give it to --cert");
        } else if text.trim().is_empty() {
            // A reload that took it would drop every site and port.
            bail!("{name}: is empty; write it again, or leave --config out");
        }
        let later_lines = text.match_indices('\n').map(|(at, _)| at + 1);
        let line_starts = [0].into_iter().chain(later_lines).collect();
        Ok(Self {
            path: path.into(),
            line_starts,
            text,
            environment: Environment::default(),
        })
    }

    pub(crate) fn parse<T: DeserializeOwned>(&mut self) -> Result<T> {
        loop {
            let literals = self.environment.begin_try();
            let mut table = DeTable::parse(&self.text).map_err(|error| self.locate::<T>(&error))?;
            if let Err((span, message)) = self.environment.expand("", table.get_mut(), &literals) {
                return Err(anyhow!("{}: {message}", self.place(&span)));
            }
            match T::deserialize(Deserializer::from(table)) {
                Err(error) if self.environment.learn_type(&error) => {}
                result => return result.map_err(|error| self.locate::<T>(&error)),
            }
        }
    }

    pub fn path(&self) -> Option<&Path> {
        (!self.path.as_os_str().is_empty()).then_some(&self.path)
    }

    /// Puts the file and line before `message`, unless it is about a flag, which has no span.
    pub fn error(&self, span: &Range<usize>, message: impl Display) -> Error {
        let message = self.conceal(format!("{message:#}"));
        match span.is_empty() {
            true => anyhow!("{message}"),
            false => anyhow!("{}: {message}", self.place(span)),
        }
    }

    /// `message`, with the names of environment variables in place of their values.
    pub fn conceal(&self, message: String) -> String {
        self.environment.conceal(message)
    }

    /// For a message that speaks of another place than its own.
    pub fn line_name(&self, span: &Range<usize>) -> String {
        format!("line {}", self.line(span))
    }

    fn line(&self, span: &Range<usize>) -> usize {
        self.line_starts
            .partition_point(|&start| start <= span.start)
    }

    fn place(&self, span: &Range<usize>) -> String {
        format!("{}:{}", self.path.display(), self.line(span))
    }

    fn locate<T: DeserializeOwned>(&self, error: &toml::de::Error) -> Error {
        let Some(span) = error.span() else {
            let message = self.conceal(explain::<T>(error.message(), ""));
            return anyhow!("{}: {message}", self.path.display());
        };
        let line = self.text.split('\n').nth(self.line(&span) - 1);
        let message = explain::<T>(error.message(), line.unwrap_or_default());
        let message = self.environment.blame(&span, message);
        anyhow!("{}: {message}", self.place(&span))
    }
}
