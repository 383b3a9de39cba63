//! What can go wrong with a GPU.

use cudarc::driver::sys::CUresult;

/// Why a GPU has no signatures to give.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The driver's library cannot be loaded.
    #[error("NVIDIA's driver (libcuda.so) is not installed")]
    NoDriver,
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
    /// The operating system refused a thread.
    #[error("its thread could not be started")]
    NoThread,
    /// It has failed earlier, and has not passed a self-test since.
    #[error("it is out of service")]
    OutOfService,
    /// The caller broke the rule named.
    #[error("a batch was refused: {0}")]
    Misuse(&'static str),
}
