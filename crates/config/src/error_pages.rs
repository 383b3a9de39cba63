//! The value of `error_pages`.

use crate::forms::parse;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;

/// Single statuses come before their classes.
pub type ErrorPageFiles = BTreeMap<Statuses, PathBuf>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Statuses {
    One(u16),
    /// By its first.
    Class(u16),
}

parse!(Statuses, |text| match (text, text.parse()) {
    ("4xx" | "4XX", _) => Ok(Self::Class(400)),
    ("5xx" | "5XX", _) => Ok(Self::Class(500)),
    (_, Ok(status @ 400..600)) => Ok(Self::One(status)),
    _ => Err("an error page is for a status from 400 to 599, or for 4xx or 5xx".into()),
});

impl Statuses {
    pub fn range(self) -> RangeInclusive<u16> {
        match self {
            Self::One(status) => status..=status,
            Self::Class(first) => first..=first + 99,
        }
    }
}
