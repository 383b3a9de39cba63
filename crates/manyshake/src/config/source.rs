//! The text of the configuration file, and errors that point into it.
//!
//! No error quotes a line, since the file given may be a key.

use super::environment::Environment;
use anyhow::{Error, Result, anyhow};
use serde::de::DeserializeOwned;
use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};
use toml::de::{DeTable, Deserializer};

/// The tables between which a setting is easily misplaced.
const TABLES: [&str; 7] = [
    "",
    "[[site]]",
    "[[site]]\n[[site.route]]",
    "[acme]",
    "[timeouts]",
    "[limits]",
    "[log]",
];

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
    pub(super) fn read(path: &Path) -> Result<Self> {
        let text = manyshake_keyfiles::read_text(path)?;
        if text.trim_start().starts_with("-----BEGIN") {
            let path = path.display();
            return Err(anyhow!(
                "{path}: this is a PEM file, not a configuration; give it to --cert"
            ));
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

    pub(super) fn parse<T: DeserializeOwned>(&mut self) -> Result<T> {
        loop {
            let literals = self.environment.begin_try();
            let mut table = DeTable::parse(&self.text).map_err(|error| self.locate(&error))?;
            if let Err((span, message)) = self.environment.expand("", table.get_mut(), &literals) {
                return Err(anyhow!("{}: {message}", self.place(&span)));
            }
            match T::deserialize(Deserializer::from(table)) {
                Err(error) if self.environment.learn_type(&error) => {}
                result => return result.map_err(|error| self.locate(&error)),
            }
        }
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

    pub fn line(&self, span: &Range<usize>) -> usize {
        self.line_starts
            .partition_point(|&start| start <= span.start)
    }

    fn place(&self, span: &Range<usize>) -> String {
        format!("{}:{}", self.path.display(), self.line(span))
    }

    fn locate(&self, error: &toml::de::Error) -> Error {
        let message = self.explain(error.message());
        let Some(span) = error.span() else {
            return anyhow!("{}: {}", self.path.display(), self.conceal(message));
        };
        let message = self.environment.blame(&span, message);
        anyhow!("{}: {message}", self.place(&span))
    }

    /// Rewrites serde's "unknown field `x`, expected one of `a`, `b`".
    fn explain(&self, message: &str) -> String {
        let mut quoted = message.split('`').skip(1).step_by(2);
        let Some(name) = quoted
            .next()
            .filter(|_| message.starts_with("unknown field"))
        else {
            return message.trim_end().into();
        };
        let valid: Vec<_> = quoted.collect();
        let has = |table: &str, name: &str| {
            let probe = toml::from_str::<super::Config>(&format!("{table}\n{name:?} = 0"));
            !probe.is_err_and(|error| error.message().starts_with("unknown field"))
        };
        // In any other table, such as that of `basic_auth`, a name is wrong rather than misplaced.
        let is_in_one = TABLES
            .iter()
            .any(|table| valid.iter().all(|name| has(table, name)));
        match TABLES
            .into_iter()
            .find(|table| is_in_one && has(table, name))
        {
            Some("") => {
                format!("`{name}` belongs at the top of the file, before the first [table]")
            }
            Some(table) => format!(
                "`{name}` belongs under {}",
                table.lines().last().unwrap_or(table)
            ),
            None => unknown_name("setting", name, &valid),
        }
    }
}

/// Says that `name` is no `kind` of thing that we know, and which of `valid` is nearest.
pub fn unknown_name(kind: &str, name: &str, valid: &[&str]) -> String {
    let likeness = |candidate: &&&str| strsim::jaro_winkler(&name.to_lowercase(), candidate);
    let nearest = valid
        .iter()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let (nearest, all) = (nearest.unwrap_or(&""), valid.join(", "));
    format!("unknown {kind} `{name}`; did you mean `{nearest}`? (valid: {all})")
}
