//! Why a script has failed, and at which of its lines.

use crate::Script;
use mlua::{Error, Lua};

/// What Lua calls our own chunks.
pub const BUILT_IN: &str = "built-in";
const MAX_MESSAGE_CHARS: usize = 1000;

/// One line for the log, which starts with the script's file and line.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ScriptError {
    message: String,
    /// It has run out of time or memory.
    pub is_limit: bool,
}

impl Script {
    /// A failure at `line`.
    pub fn error(&self, line: usize, message: &str) -> ScriptError {
        ScriptError {
            message: self.log_line(line, message),
            is_limit: false,
        }
    }

    /// `text` may be a client's, so it is kept to one line.
    pub(crate) fn log_line(&self, line: usize, text: &str) -> String {
        let mut whole = format!("{}:{line}: ", self.path.display());
        for c in text.chars().take(MAX_MESSAGE_CHARS) {
            match c.is_control() {
                true => whole.extend(c.escape_default()),
                false => whole.push(c),
            }
        }
        whole
    }

    /// What Lua calls it. Lua would shorten a name of 60 bytes.
    pub(crate) fn chunk_name(&self) -> String {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        name[name.ceil_char_boundary(name.len().saturating_sub(50))..].into()
    }

    /// `line` is for an `error` that has none of its own.
    pub(crate) fn explain(&self, error: &Error, line: usize) -> ScriptError {
        let (message, traceback) = match error {
            Error::CallbackError { traceback, cause } => (cause_of(cause), &traceback[..]),
            Error::RuntimeError(text) => {
                let (message, traceback) = text.rsplit_once("\nstack traceback:").unzip();
                (message.unwrap_or(text).into(), traceback.unwrap_or(""))
            }
            other => (cause_of(other), ""),
        };
        let name = self.chunk_name();
        let traced = (traceback.lines()).find_map(|frame| split_place(frame.trim_start(), &name));
        let line = traced.map_or(line, |(line, _)| line);
        let message = split_place(&message, BUILT_IN).map_or(&*message, |(_, rest)| rest);
        let (line, message) = split_place(message, &name).unwrap_or((line, message));
        match message {
            "not enough memory" => self.limit_error(line, "memory_limit"),
            _ => self.error(line, message),
        }
    }

    pub(crate) fn limit_error(&self, line: usize, setting: &str) -> ScriptError {
        ScriptError {
            is_limit: true,
            ..self.error(line, &format!("the script has passed its `{setting}`"))
        }
    }
}

/// The words of `error`, without what mlua puts around them.
pub fn cause_of(error: &Error) -> String {
    match error {
        Error::CallbackError { cause, .. } => cause_of(cause),
        Error::RuntimeError(message)
        | Error::MemoryError(message)
        | Error::SyntaxError { message, .. } => message.clone(),
        other => other.to_string(),
    }
}

/// The line that the script is at, seen from a function that it has called.
pub fn current_line(lua: &Lua) -> Option<usize> {
    let frames = (0..).map_while(|level| {
        lua.inspect_stack(level, |frame| {
            let is_ours = frame.source().short_src.as_deref() == Some(BUILT_IN);
            frame.current_line().filter(|_| !is_ours)
        })
    });
    frames.flatten().next()
}

/// Reads `NAME:LINE: REST`.
fn split_place<'a>(text: &'a str, name: &str) -> Option<(usize, &'a str)> {
    let (line, rest) = text
        .strip_prefix(name)?
        .strip_prefix(':')?
        .split_once(": ")?;
    Some((line.parse().ok()?, rest))
}
