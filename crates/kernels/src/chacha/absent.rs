//! Architectures with no kernel: no path is detected, so no key can exist.

use crate::aead::Source;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Path {}

impl Path {
    pub fn detect() -> Vec<Path> {
        Vec::new()
    }

    pub fn model() -> Option<Path> {
        None
    }

    pub fn name(self) -> &'static str {
        match self {}
    }
}

pub fn seal(
    path: Path,
    _: &[u8; 32],
    _: &[u8; 12],
    _: &[u8],
    _: Option<Source<'_>>,
    _: &mut [u8],
) -> [u8; 16] {
    match path {}
}

pub fn open(path: Path, _: &[u8; 32], _: &[u8; 12], _: &[u8], _: &mut [u8], _: &[u8; 16]) -> bool {
    match path {}
}
