//! A route's `when`.
//!
//! A route is chosen if its conditions hold exactly. Its rules apply if they may hold, as any
//! backend reads the request. In both cases a `not` keeps a request away only if it surely holds.

use super::subject::{Reading, Subject};
use anyhow::{Error, Result};
use manyshake_http::Method;
use manyshake_template::Regex;
use std::fmt;

/// What a request must be like, besides its host and the start of its path.
#[derive(Default, Hash, PartialEq, Eq)]
pub struct Conditions {
    /// All of these must hold.
    pub wanted: Vec<Condition>,
    /// None of these may.
    pub unwanted: Vec<Condition>,
}

/// One setting of `when` or of `when.not`.
#[derive(Hash, PartialEq, Eq)]
pub enum Condition {
    /// Any of these. GET includes HEAD.
    Method(Vec<Method>),
    /// It has some value.
    Present(Subject),
    /// Some value of it matches.
    Matches {
        /// What is looked at.
        subject: Subject,
        /// As it was written.
        exact: Regex,
        /// The same in any letter case.
        loose: Regex,
    },
}

impl Conditions {
    pub(crate) fn hold(&self, of: Reading<'_>) -> bool {
        self.wanted.iter().all(|it| it.holds(of)) && !self.exclude(of)
    }

    /// `index` is that of the route's files.
    pub(crate) fn may_hold(&self, of: Reading<'_>, index: &[String]) -> bool {
        self.wanted.iter().all(|it| it.may_hold(of, index)) && !self.exclude(of)
    }

    /// Whether those on the path hold.
    pub(crate) fn allow_path(&self, path: &[u8]) -> bool {
        let verdict = |condition: &Condition| match condition {
            Condition::Matches { exact, .. } if condition.is_on_path() => {
                Some(exact.is_match(path))
            }
            _ => None,
        };
        self.wanted.iter().filter_map(verdict).all(|holds| holds)
            && !self.unwanted.iter().filter_map(verdict).any(|holds| holds)
    }

    /// Whether those on the path may hold.
    pub(crate) fn may_allow_path(&self, of: Reading<'_>) -> bool {
        (self.wanted.iter()).all(|it| !it.is_on_path() || it.may_hold(of, &[])) && !self.exempt(of)
    }

    /// Whether `when.not.path` names the path.
    pub(crate) fn exempt(&self, of: Reading<'_>) -> bool {
        (self.unwanted.iter()).any(|it| it.is_on_path() && it.surely_holds(of))
    }

    /// Whether some regular expression must match the path.
    pub(crate) fn require_path(&self) -> bool {
        self.wanted.iter().any(Condition::is_on_path)
    }

    /// Whether they hold for some paths and not for others.
    pub(crate) fn depend_on_path(&self) -> bool {
        (self.wanted.iter().chain(&self.unwanted)).any(Condition::is_on_path)
    }

    /// The regular expressions that must match, in order.
    pub(crate) fn expressions(&self) -> impl Iterator<Item = (&Subject, &Regex)> {
        self.wanted.iter().filter_map(|condition| match condition {
            Condition::Matches { subject, exact, .. } => Some((subject, exact)),
            _ => None,
        })
    }

    fn exclude(&self, of: Reading<'_>) -> bool {
        self.unwanted.iter().any(|it| it.surely_holds(of))
    }
}

impl Condition {
    /// That some value of `subject` matches `exact`.
    pub fn matches(subject: Subject, exact: &Regex) -> Result<Self> {
        Ok(Self::Matches {
            subject,
            loose: exact.ignoring_case().map_err(Error::msg)?,
            exact: exact.clone(),
        })
    }

    fn holds(&self, of: Reading<'_>) -> bool {
        match self {
            Self::Method(all) => has_method(all, of, |a, b| a == b),
            Self::Present(subject) => subject.any(of, |_| true),
            Self::Matches { subject, exact, .. } => subject.any(of, |value| exact.is_match(value)),
        }
    }

    fn may_hold(&self, of: Reading<'_>, index: &[String]) -> bool {
        match self {
            Self::Method(all) => has_method(all, of, str::eq_ignore_ascii_case),
            Self::Present(subject) => subject.any_possible(of, |_| true),
            Self::Matches {
                subject,
                exact,
                loose,
            } => subject.any_lenient(of, index, |it| loose.is_match(it) || exact.is_match(it)),
        }
    }

    /// Whichever of several values a backend takes.
    fn surely_holds(&self, of: Reading<'_>) -> bool {
        match self {
            Self::Matches { subject, exact, .. } => {
                subject.any(of, |_| true) && !subject.any_possible(of, |it| !exact.is_match(it))
            }
            _ => self.holds(of),
        }
    }

    fn is_on_path(&self) -> bool {
        matches!(self, Self::Matches { subject, .. } if *subject == Subject::Path)
    }
}

fn has_method(all: &[Method], of: Reading<'_>, is_same: impl Fn(&str, &str) -> bool) -> bool {
    let is = |method: &Method| is_same(method.as_str(), of.request.method.as_str());
    (all.iter()).any(|method| is(method) || (method == Method::GET && is(&Method::HEAD)))
}

impl fmt::Display for Conditions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |condition: &Condition| match condition {
            Condition::Matches {
                subject: subject @ Subject::Header(_),
                ..
            } if f.alternate() => format!("{subject} ~ …"),
            _ => condition.to_string(),
        };
        let wanted = self.wanted.iter().map(text);
        let unwanted = self.unwanted.iter().map(|it| format!("not {}", text(it)));
        f.write_str(&wanted.chain(unwanted).collect::<Vec<_>>().join(" and "))
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Method(all) => {
                let names: Vec<_> = all.iter().map(Method::as_str).collect();
                write!(f, "method {}", names.join("|"))
            }
            Self::Present(subject) => subject.fmt(f),
            Self::Matches { subject, exact, .. } => write!(f, "{subject} ~ {exact}"),
        }
    }
}
