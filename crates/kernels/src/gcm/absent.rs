//! Architectures with no kernel: no path is detected, so no key can exist.

use super::{Block, Source};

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

pub enum Key {}

impl Key {
    pub fn new(path: Path, _: &[u8]) -> Option<Key> {
        match path {}
    }

    pub fn seal(&self, _: &[u8; 12], _: &[u8], _: &mut [u8]) -> Block {
        match *self {}
    }

    pub fn seal_from(&self, _: &[u8; 12], _: &[u8], _: Source<'_>, _: &mut [u8]) -> Block {
        match *self {}
    }

    pub fn seal_and_sample(
        &self,
        _: &[u8; 12],
        _: &[u8],
        _: Option<Source<'_>>,
        _: &mut [u8],
        _: &HeaderKey,
        _: usize,
    ) -> (Block, Block) {
        match *self {}
    }

    pub fn open(&self, _: &[u8; 12], _: &[u8], _: &mut [u8], _: &Block) -> bool {
        match *self {}
    }
}

pub enum HeaderKey {}

impl HeaderKey {
    pub fn new(path: Path, _: &[u8]) -> Option<HeaderKey> {
        match path {}
    }

    pub fn encrypt(&self, _: &Block) -> Block {
        match *self {}
    }
}
