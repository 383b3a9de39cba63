//! A string of nginx's, with only those variables left that depend on the request.

use crate::pattern::{Pattern, escape};
use manyshake_template::{LITERAL_DOLLAR, nginx_equivalent};
use std::rc::Rc;

#[derive(Clone, PartialEq)]
pub enum Part {
    Literal(String),
    /// By nginx's name. `uri` and `args` are those that the client sent.
    Variable(String),
    /// A variable, and what stands for it if it is empty.
    Either(String, String),
    Group(Rc<Pattern>, usize),
    /// A group of a route that has several patterns with groups.
    NamedGroup(String),
}

/// No literal is empty, or follows another.
#[derive(Clone, Default, PartialEq)]
pub struct Text(Vec<Part>);

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self::from_iter([Part::Literal(text.into())])
    }
}

impl FromIterator<Part> for Text {
    fn from_iter<I: IntoIterator<Item = Part>>(parts: I) -> Self {
        let mut all = Vec::new();
        for part in parts {
            match (all.last_mut(), part) {
                (_, Part::Literal(more)) if more.is_empty() => {}
                (Some(Part::Literal(last)), Part::Literal(more)) => *last += &more,
                (_, part) => all.push(part),
            }
        }
        Self(all)
    }
}

impl Text {
    pub fn variable(name: &str) -> Self {
        Self(vec![Part::Variable(name.into())])
    }

    pub fn group(pattern: &Rc<Pattern>, number: usize) -> Self {
        Self(vec![Part::Group(pattern.clone(), number)])
    }

    pub fn parts(&self) -> &[Part] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// About how many bytes it takes.
    pub fn size(&self) -> usize {
        let size = |part: &Part| {
            if let Part::Literal(text) = part {
                text.len()
            } else {
                16
            }
        };
        self.0.iter().map(size).sum()
    }

    pub fn is(&self, variable: &str) -> bool {
        self.as_variable() == Some(variable)
    }

    pub fn as_variable(&self) -> Option<&str> {
        match self.parts() {
            [Part::Variable(name)] => Some(name),
            _ => None,
        }
    }

    pub fn as_literal(&self) -> Option<&str> {
        matches!(self.parts(), [] | [Part::Literal(_)]).then(|| self.head())
    }

    /// What comes before its first variable.
    pub fn head(&self) -> &str {
        match self.0.first() {
            Some(Part::Literal(text)) => text,
            _ => "",
        }
    }

    pub fn join(&self, other: &Self) -> Self {
        self.0.iter().chain(&other.0).cloned().collect()
    }

    pub fn strip_prefix(&self, start: &Self) -> Option<Self> {
        let Some((Part::Literal(last), before)) = start.0.split_last() else {
            return self
                .0
                .strip_prefix(start.parts())
                .map(|rest| Self(rest.into()));
        };
        let (Part::Literal(next), rest) = self.0.strip_prefix(before)?.split_first()? else {
            return None;
        };
        Some(Self::from(next.strip_prefix(last)?).join(&Self(rest.into())))
    }

    pub fn strip_suffix(&self, variable: &str) -> Option<Self> {
        let rest = self.0.strip_suffix(&[Part::Variable(variable.into())])?;
        Some(Self(rest.into()))
    }

    /// What is before and after the first `?`, or `$is_args`.
    pub fn split_query(&self) -> (Self, Option<Self>) {
        for (position, part) in self.0.iter().enumerate() {
            let halves = match part {
                Part::Literal(text) => text.split_once('?'),
                Part::Variable(name) if name == "is_args" => Some(("", "")),
                _ => None,
            };
            if let Some((before, after)) = halves {
                let (start, end) = (
                    Self(self.0[..position].into()),
                    Self(self.0[position + 1..].into()),
                );
                return (
                    start.join(&before.into()),
                    Some(Self::from(after).join(&end)),
                );
            }
        }
        (self.clone(), None)
    }

    /// The first of its variables that we have none for.
    pub fn unknown(&self) -> Option<&str> {
        self.0.iter().find_map(|part| match part {
            Part::Variable(name) | Part::Either(name, _) if nginx_equivalent(name).is_none() => {
                Some(name.as_str())
            }
            _ => None,
        })
    }

    /// An expression that matches whatever it may turn out as.
    pub fn language(&self) -> String {
        let parts = self.0.iter().map(|part| match part {
            Part::Literal(text) => escape(text),
            Part::Variable(name) if name == "uri" => "/.*".into(),
            Part::Group(pattern, number) => pattern.groups().swap_remove(number - 1).1,
            _ => ".*".into(),
        });
        format!("^{}$", parts.collect::<String>())
    }

    /// As a template of ours.
    pub fn template(&self) -> String {
        let ours = |variable| nginx_equivalent(variable).unwrap_or_default();
        let parts = self.0.iter().map(|part| match part {
            Part::Literal(text) => text.replace('$', LITERAL_DOLLAR),
            Part::Variable(variable) => ours(variable),
            Part::Either(variable, text) => ours(variable).replace('}', &format!(":-{text}}}")),
            Part::Group(_, number) => format!("${{match.{number}}}"),
            Part::NamedGroup(name) => format!("${{match.{name}}}"),
        });
        parts.collect()
    }
}

/// The name of a variable and the text after it. `text` follows a `$`. A bad name is empty.
pub fn split_variable(text: &str) -> (&str, &str) {
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    match text.strip_prefix('{').and_then(|it| it.split_once('}')) {
        Some((name, rest)) => (if name.chars().all(is_name) { name } else { "" }, rest),
        None if text.starts_with(|c: char| c.is_ascii_digit()) => text.split_at(1),
        None => text.split_at(text.len() - text.trim_start_matches(is_name).len()),
    }
}
