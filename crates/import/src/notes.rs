//! What the operator is told.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::{self, Write};
use std::sync::Arc;

/// A place in nginx's files.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    pub file: Arc<str>,
    /// 0 is the whole file.
    pub line: usize,
}

impl Origin {
    pub fn problem(&self, text: impl Into<String>) -> Problem {
        Problem {
            origin: self.clone(),
            text: text.into(),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => write!(f, "{}", OneLine(&self.file)),
            line => write!(f, "{}:{line}", OneLine(&self.file)),
        }
    }
}

/// A message with its file and line.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    pub(crate) origin: Origin,
    pub(crate) text: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.origin, OneLine(&self.text))
    }
}

impl std::error::Error for Problem {}

/// How much of a directive is lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Tuning that manyshake does not need.
    Dropped,
    /// It is translated, but not exactly.
    Differs,
    /// It is not translated, and guards nothing.
    Missing,
    /// It is not translated, and what it covers is closed.
    Error,
}

/// A line for standard error.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Note {
    /// Any [`Severity::Error`] fails the import.
    pub severity: Severity,
    pub(crate) problem: Problem,
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = match self.severity {
            Severity::Dropped => "not needed",
            Severity::Differs => "differs",
            Severity::Missing => "left out",
            Severity::Error => "closed",
        };
        write!(f, "{label}: {}", self.problem)
    }
}

/// Keeps each note once, however many routes its directive covers.
#[derive(Default)]
pub struct Notes(RefCell<BTreeSet<Note>>);

impl Notes {
    pub fn add(&self, severity: Severity, problem: Problem) {
        self.0.borrow_mut().insert(Note { severity, problem });
    }

    pub fn differs(&self, problem: Problem) {
        self.add(Severity::Differs, problem);
    }

    pub fn missing(&self, problem: Problem) {
        self.add(Severity::Missing, problem);
    }

    pub fn error(&self, problem: Problem) {
        self.add(Severity::Error, problem);
    }

    /// With a file's dropped directives on one line.
    pub fn take(&self) -> Vec<Note> {
        let mut notes: Vec<Note> = Vec::new();
        for mut note in self.0.take() {
            if note.severity == Severity::Dropped {
                let Problem { origin, text } = &mut note.problem;
                *text = format!("{text} ({})", std::mem::take(&mut origin.line));
                if let Some(last) = notes.last_mut().filter(|it| it.problem.origin == *origin) {
                    last.problem.text.extend([", ", text]);
                    continue;
                }
            }
            notes.push(note);
        }
        notes
    }
}

/// Text that can neither end a comment nor command a terminal.
pub struct OneLine<'a>(pub &'a str);

impl fmt::Display for OneLine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c.is_control() {
            true => write!(f, "{}", c.escape_default()),
            false => f.write_char(c),
        })
    }
}
