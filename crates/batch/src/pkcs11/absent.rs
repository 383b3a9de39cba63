//! Takes the place of the `pkcs11` provider in a build without that feature. URIs are still read,
//! so that a PIN stays out of the error.

#![allow(missing_docs)]

mod uri;

pub use uri::Uri;

use crate::provider::Provider;
use crate::provider_id::NO_PKCS11;
use crate::{BadKey, DeviceInfo, PrivateKey};
use std::path::Path;
use std::sync::Arc;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

pub enum FoundKey {}

impl FoundKey {
    pub fn open(uri: Uri) -> Result<Self, Error> {
        Err(Error::new(format!("{uri}: {NO_PKCS11}")))
    }

    pub fn name(&self) -> &str {
        match *self {}
    }

    pub fn has_public_half(&self, _: &[u8]) -> bool {
        match *self {}
    }

    pub fn with_public_half(&self, _: &[u8]) -> Result<PrivateKey, BadKey> {
        match *self {}
    }
}

pub fn devices(_: &Path) -> Result<Vec<DeviceInfo>, Error> {
    Err(Error::new(NO_PKCS11))
}

pub fn start_over(_: impl IntoIterator<Item = Arc<PrivateKey>>) -> Result<(), Error> {
    Ok(())
}

pub fn set_configuration_file(_: &Path) {}

pub fn has_loaded_a_module() -> bool {
    false
}

pub fn has_unrecorded_refusal() -> bool {
    false
}

pub(crate) fn provider() -> Option<Box<dyn Provider>> {
    None
}
