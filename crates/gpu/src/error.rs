//! What can go wrong with a GPU.

use cudarc::driver::sys::CUresult;
use std::sync::mpsc::RecvTimeoutError;

/// Why a GPU has no signatures to give.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The driver's library cannot be loaded.
    #[error("NVIDIA's driver (libcuda.so) is not installed")]
    NoDriver,
    /// The driver lacks functions that we call.
    #[error("NVIDIA's driver is older than CUDA 11.0")]
    OldDriver,
    /// The driver works, but has nothing to drive.
    #[error("NVIDIA's driver finds no GPU")]
    NoDevice,
    /// The driver failed to do the thing named.
    #[error("the driver could not {0} ({1:?})")]
    Driver(&'static str, CUresult),
    /// A batch missed its deadline.
    #[error("it did not answer in time")]
    Hang,
    /// A result was not the signature.
    #[error("it made a wrong signature, which was withheld")]
    WrongResult,
    /// The random generator failed.
    #[error("the random generator failed, so RSA cannot be blinded")]
    NoRandomness,
    /// Its thread could not be started, or has panicked.
    #[error("its thread has failed")]
    Thread,
    /// The driver has not come back from starting, or from opening the GPU.
    #[error("the driver is stuck")]
    Stuck,
    /// It has failed earlier, and has not passed a self-test since.
    #[error("it is out of service")]
    OutOfService,
    /// The caller broke the rule named.
    #[error("a batch was refused: {0}")]
    Misuse(&'static str),
}

/// For the answer of a thread that calls the driver.
impl From<RecvTimeoutError> for Error {
    fn from(error: RecvTimeoutError) -> Self {
        match error {
            RecvTimeoutError::Timeout => Self::Stuck,
            RecvTimeoutError::Disconnected => Self::Thread,
        }
    }
}
