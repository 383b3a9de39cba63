//! The `pkcs11` provider: keys that never leave a token.
//!
//! A [`Uri`] names a `module`, one `token` of it, and a key there. Workers put their jobs in
//! that token's `thread_pool`, whose threads are the only ones to call the module once the server
//! runs. They share a `login`, which the token replaces when it is lost.

mod error;
mod key;
mod login;
mod mechanism;
mod module;
mod pin;
mod pin_failures;
mod thread_pool;
mod token;
mod uri;

pub use error::Error;
pub(crate) use key::provider;
pub use key::{FoundKey, start_over};
pub use module::{devices, has_loaded_a_module};
pub use pin_failures::{has_unrecorded_refusal, set_configuration_file};
pub use uri::Uri;

use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

/// Runs `work` on a thread that is left behind if it hangs, as a module may.
fn with_timeout<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    const TIMEOUT: Duration = Duration::from_secs(60);
    let (reply, answer) = mpsc::channel();
    spawn(move || drop(reply.send(work())))?;
    answer.recv_timeout(TIMEOUT).unwrap_or_else(|_| {
        Err(Error::new(format!(
            "the module gave no answer within {} s; check that the token can be reached",
            TIMEOUT.as_secs()
        )))
    })
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let thread = std::thread::Builder::new().name("pkcs11".into());
    match thread.spawn(work) {
        Ok(_) => Ok(()),
        Err(error) => Err(Error::new(format!("cannot start a thread: {error}"))),
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
