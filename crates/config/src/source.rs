//! The text of the configuration's files, and errors that point into them.
//!
//! A span counts through all the files, as if they were joined. No error quotes a line, since the
//! file given may be a key.

mod file;
mod include;
mod settings;

pub use include::Included;

use crate::environment::Environment;
use crate::explain::explain;
use crate::values::List;
use anyhow::{Error, Result, anyhow, bail};
use file::SourceFile;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use settings::SettingLines;
use std::collections::HashSet;
use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

/// Empty if there is no file.
#[derive(Default)]
pub struct Source {
    /// The main one first.
    files: Vec<SourceFile>,
    /// Each member of `include`, with the number of files that it has added.
    pub patterns: Vec<(String, usize)>,
    environment: Environment,
    /// Made for the first error.
    settings: OnceLock<SettingLines>,
}

/// A message of toml's or our own, and what it is about.
type Fault = (Option<Range<usize>>, String);

impl Source {
    /// Reads `path`, and the files that it includes. Those that `admit` refuses are left out.
    pub(crate) fn read(path: &Path, admit: &mut dyn FnMut(Included<'_>) -> bool) -> Result<Self> {
        #[derive(Deserialize)]
        struct Top {
            include: Option<Spanned<List<String>>>,
        }
        let main = SourceFile::read(path, 0)?;
        if main.text.trim().is_empty() {
            // A reload that took it would drop every site and port.
            bail!(
                "{}: is empty; write it again, or leave --config out",
                path.display()
            );
        }
        let may_include = main.text.contains("include");
        let mut source = Self {
            files: vec![main],
            ..Self::default()
        };
        if may_include && let Some(list) = source.parse_only::<Top>(Some("include"))?.include {
            let real = |path: &Path| path.canonicalize().unwrap_or(path.into());
            let mut seen = HashSet::from([real(path)]);
            for pattern in &list.get_ref().0 {
                let folder = path.parent().unwrap_or(Path::new(""));
                let mut add = |mut paths: Vec<PathBuf>| {
                    paths.retain(|path| seen.insert(real(path)));
                    source.patterns.push((pattern.clone(), paths.len()));
                    paths.iter().try_for_each(|path| source.add(path))
                };
                let added = include::find(folder, pattern, admit).and_then(&mut add);
                added.map_err(|why| {
                    let why = source.conceal(format!("cannot include {pattern}: {why:#}"));
                    anyhow!("{}: {why}", source.place(list.span().start))
                })?;
            }
        }
        Ok(source)
    }

    pub(crate) fn parse<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.parse_only(None)
    }

    /// The main file.
    pub fn path(&self) -> Option<&Path> {
        self.paths().next()
    }

    /// That, and the included ones.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|file| &*file.path)
    }

    /// Puts the file and line before `message`, unless it is about a flag, which has no span.
    ///
    /// If `span` is that of a site, a route or `[acme]`, the line is that of the setting in it
    /// that `message` speaks of: by its name in backticks, or by its value.
    pub fn error(&self, span: &Range<usize>, message: impl Display) -> Error {
        let message = self.conceal(format!("{message:#}"));
        if span.is_empty() {
            return anyhow!("{message}");
        }
        let settings = self.settings.get_or_init(|| SettingLines::new(&self.files));
        let offset = settings.find(span.start, &message).unwrap_or(span.start);
        anyhow!("{}: {message}", self.place(offset))
    }

    /// `message`, with the names of environment variables in place of their values.
    pub fn conceal(&self, message: String) -> String {
        self.environment.conceal(message)
    }

    /// For a message that speaks of another place than its own.
    pub fn line_name(&self, span: &Range<usize>) -> String {
        let file = self.file_at(span.start);
        let line = file.line(span.start);
        match self.files.len() {
            1 => format!("line {line}"),
            _ => format!("line {line} of {}", file.path.display()),
        }
    }

    fn add(&mut self, path: &Path) -> Result<()> {
        let start = self.files.last().map_or(0, SourceFile::end);
        self.files.push(SourceFile::read(path, start)?);
        Ok(())
    }

    /// With `key`, the other top-level settings are passed over.
    fn parse_only<T: DeserializeOwned>(&mut self, key: Option<&str>) -> Result<T> {
        loop {
            let literals = self.environment.begin_try();
            let mut table = joined(&self.files).map_err(|fault| self.locate::<T>(fault))?;
            if let Some(key) = key {
                *table.get_mut() = table.get_mut().remove_entry(key).into_iter().collect();
            }
            if let Err((span, message)) = self.environment.expand("", table.get_mut(), &literals) {
                return Err(anyhow!("{}: {message}", self.place(span.start)));
            }
            match T::deserialize(Deserializer::from(table)) {
                Ok(value) => return Ok(value),
                Err(error) if self.environment.learn_type(&error) => {}
                Err(error) => return Err(self.locate::<T>((error.span(), error.message().into()))),
            }
        }
    }

    fn file_at(&self, offset: usize) -> &SourceFile {
        &self.files[self.files.partition_point(|file| file.start <= offset) - 1]
    }

    fn place(&self, offset: usize) -> String {
        let file = self.file_at(offset);
        format!("{}:{}", file.path.display(), file.line(offset))
    }

    fn locate<T: DeserializeOwned>(&self, (span, message): Fault) -> Error {
        let Some(span) = span else {
            let message = self.conceal(explain::<T>(&message, ""));
            return anyhow!("{}: {message}", self.files[0].path.display());
        };
        let message = explain::<T>(&message, self.file_at(span.start).line_text(span.start));
        let message = self.environment.blame(&span, message);
        anyhow!("{}: {message}", self.place(span.start))
    }
}

/// The main file's table, with the sites of the others behind its own.
fn joined(files: &[SourceFile]) -> Result<Spanned<DeTable<'_>>, Fault> {
    let mut main = files[0].parse()?;
    for file in &files[1..] {
        for (name, mut value) in file.parse()?.into_inner() {
            let why = match (&**name.get_ref(), value.get_mut()) {
                ("site", DeValue::Array(sites)) => {
                    let sites = std::mem::replace(sites, toml::de::DeArray::new());
                    if let DeValue::Array(all) =
                        main.get_mut().entry(name).or_insert(value).get_mut()
                    {
                        sites.into_iter().for_each(|site| all.push(site));
                    }
                    continue;
                }
                ("site", _) => "start each site of an included file with [[site]]",
                ("include", _) => "an included file cannot include others",
                _ => {
                    "an included file holds only [[site]] tables; put this under one, or in the main file"
                }
            };
            return Err((Some(name.span()), why.into()));
        }
    }
    Ok(main)
}
