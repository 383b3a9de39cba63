//! Parses a template, and fills it in.

use crate::escape::{self, Form, Place};
use crate::{Variable, nginx};
use std::fmt;
use std::str::FromStr;

/// Stands for a `$` that starts no variable.
pub const LITERAL_DOLLAR: &str = "${$}";

/// Text with variables in it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Template {
    parts: Vec<Part>,
    /// The digit of the first `$1`, which only some settings can tell from a price.
    nginx_group: Option<char>,
}

/// A piece of a template. No text is empty, or follows another.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Part {
    Text(String),
    Variable {
        variable: Variable,
        /// The operator's text for an empty value.
        default: String,
    },
}

/// What the variables are for one request.
pub trait Values {
    /// Appends the value of `variable` as it is, or nothing if it has none.
    fn write(&self, variable: &Variable, out: &mut Vec<u8>) -> Form;
}

impl Template {
    /// Just `text`, whatever is in it.
    pub fn literal(text: &str) -> Self {
        let mut template = Self::default();
        template.push_text(text);
        template
    }

    /// Its text, if it has no variable.
    pub fn as_literal(&self) -> Option<&str> {
        match &self.parts[..] {
            [] => Some(""),
            [Part::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// In order.
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// In order.
    pub fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.parts.iter().filter_map(|part| match part {
            Part::Text(_) => None,
            Part::Variable { variable, .. } => Some(variable),
        })
    }

    /// For where `$1` can only be meant as nginx means it.
    pub fn refuse_nginx_groups(&self) -> Result<(), String> {
        let mistake = (self.nginx_group).and_then(|digit| nginx::mistake(&digit.to_string()));
        mistake.map_or(Ok(()), Err)
    }

    /// Appends it to `out`, with each value escaped for `place`.
    pub fn render(&self, values: &impl Values, mut place: Place, out: &mut Vec<u8>) {
        let begin = out.len();
        let mut enclosure = escape::Enclosure::default();
        for part in &self.parts {
            match part {
                Part::Text(text) => {
                    out.extend_from_slice(text.as_bytes());
                    if place == Place::Header {
                        enclosure.follow(text);
                        if text.contains('?') && is_url(&out[begin..]) {
                            place = Place::Query;
                        }
                    }
                }
                Part::Variable { variable, default } => {
                    let start = out.len();
                    let form = values.write(variable, out);
                    match out.len() == start {
                        true => out.extend_from_slice(default.as_bytes()),
                        false => escape::escape(out, start, form, place, enclosure),
                    }
                }
            }
        }
    }

    pub(crate) fn push_text(&mut self, more: &str) {
        match self.parts.last_mut() {
            _ if more.is_empty() => {}
            Some(Part::Text(text)) => text.push_str(more),
            _ => self.parts.push(Part::Text(more.into())),
        }
    }

    pub(crate) fn push_variable(&mut self, variable: Variable, default: &str) {
        let default = default.into();
        self.parts.push(Part::Variable { variable, default });
    }

    /// For what the operator wrote between two variables.
    fn push_checked(&mut self, text: &str) -> Result<(), String> {
        for name in text.split('$').skip(1).map(word) {
            match name.chars().next() {
                Some(digit @ '1'..='9') => _ = self.nginx_group.get_or_insert(digit),
                _ => nginx::mistake(name).map_or(Ok(()), Err)?,
            }
        }
        self.push_text(text);
        Ok(())
    }
}

impl FromStr for Template {
    type Err = String;

    fn from_str(mut rest: &str) -> Result<Self, String> {
        let mut template = Self::default();
        while let Some((before, after)) = rest.split_once("${") {
            template.push_checked(before)?;
            let inside;
            (inside, rest) = after.split_once('}').ok_or("a ${ has no } after it")?;
            let (name, default) = inside.split_once(":-").unwrap_or((inside, ""));
            match inside {
                "$" => template.push_text("$"),
                _ if default.contains("${") => return Err("a default holds no variable".into()),
                _ => {
                    Self::default().push_checked(default)?;
                    template.push_variable(name.parse()?, default);
                }
            }
        }
        template.push_checked(rest)?;
        Ok(template)
    }
}

/// In a form that parses to the same parts.
impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parts.iter().try_for_each(|part| match part {
            Part::Text(text) => {
                let mut pieces = text.split('$');
                f.write_str(pieces.next().unwrap_or_default())?;
                pieces.try_for_each(|piece| {
                    match piece.starts_with('{') || nginx::mistake(word(piece)).is_some() {
                        true => write!(f, "{LITERAL_DOLLAR}{piece}"),
                        false => write!(f, "${piece}"),
                    }
                })
            }
            Part::Variable { variable, default } if default.is_empty() => {
                write!(f, "${{{variable}}}")
            }
            Part::Variable { variable, default } => write!(f, "${{{variable}:-{default}}}"),
        })
    }
}

/// The name that nginx would read at the start of `text`.
fn word(text: &str) -> &str {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    &text[..end.unwrap_or(text.len())]
}

fn is_url(text: &[u8]) -> bool {
    let starts: [&[u8]; 3] = [b"/", b"https://", b"http://"];
    starts.iter().any(|start| text.starts_with(start))
}
