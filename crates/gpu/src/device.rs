//! Finds the GPUs.

use crate::driver::check;
use crate::{Error, numa};
use cudarc::driver::sys::{self, CUdevice, CUdevice_attribute, CUresult};
use std::ffi::{CStr, c_char, c_int};
use std::fmt;
use std::sync::mpsc;
use std::time::Duration;

/// A GPU that the driver offers.
#[derive(Clone, Debug)]
pub struct Device {
    /// Its position in the driver's list, which `CUDA_VISIBLE_DEVICES` can narrow.
    pub ordinal: usize,
    /// Its model.
    pub name: String,
    /// The NUMA node that it is attached to, if the system tells.
    pub numa_node: Option<usize>,
    pub(crate) handle: CUdevice,
    pub(crate) multiprocessors: usize,
}

impl Device {
    /// Loads the driver and lists its devices, of which there is then at least one. A broken GPU
    /// can hold the driver up for ever, so that runs on a thread that is left after `timeout`.
    pub fn all(timeout: Duration) -> Result<Vec<Self>, Error> {
        let (reply, answer) = mpsc::channel();
        let thread = std::thread::Builder::new().name("gpu".into());
        let started = thread.spawn(move || drop(reply.send(Self::list())));
        started.map_err(|_| Error::Thread)?;
        answer.recv_timeout(timeout)?
    }

    fn list() -> Result<Vec<Self>, Error> {
        start_driver()?;
        let mut count = 0;
        // SAFETY: the pointer is to a live integer.
        check("count GPUs", unsafe { sys::cuDeviceGetCount(&mut count) })?;
        let (mut devices, mut failure) = (Vec::new(), Error::NoDevice);
        for ordinal in 0..count {
            match Self::describe(ordinal) {
                Ok(device) => devices.push(device),
                Err(why) => {
                    tracing::warn!("GPU {ordinal} is left out: {why}");
                    failure = why;
                }
            }
        }
        if devices.is_empty() {
            Err(failure)
        } else {
            Ok(devices)
        }
    }

    fn describe(ordinal: c_int) -> Result<Self, Error> {
        const WHAT: &str = "describe a GPU";
        let attribute = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT;
        let (mut handle, mut multiprocessors) = (0, 0);
        // SAFETY: the pointers are to live integers.
        unsafe {
            check(WHAT, sys::cuDeviceGet(&mut handle, ordinal))?;
            check(
                WHAT,
                sys::cuDeviceGetAttribute(&mut multiprocessors, attribute, handle),
            )?;
        }
        let text = |get: unsafe fn(*mut c_char, c_int, CUdevice) -> CUresult| {
            let mut bytes = [0u8; 256];
            // SAFETY: both getters write at most the length that they are given.
            check(WHAT, unsafe {
                get(bytes.as_mut_ptr().cast(), bytes.len() as c_int, handle)
            })?;
            let text = CStr::from_bytes_until_nul(&bytes).unwrap_or_default();
            Ok(text.to_string_lossy().into_owned())
        };
        let bus_id: Result<_, Error> = text(sys::cuDeviceGetPCIBusId);
        Ok(Self {
            ordinal: ordinal as usize,
            name: text(sys::cuDeviceGetName)?,
            numa_node: bus_id.ok().and_then(|id| numa::node_of_device(&id)),
            handle,
            multiprocessors: multiprocessors.max(1) as usize,
        })
    }
}

fn start_driver() -> Result<(), Error> {
    /// CUDA 11.0. cudarc panics on a function that the driver lacks.
    const OLDEST_VERSION: c_int = 11_000;
    // SAFETY: this loads whatever the system installed as the driver, and nothing else.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::NoDriver);
    }
    // SAFETY: the library is there, and no flags are defined.
    match unsafe { sys::cuInit(0) } {
        CUresult::CUDA_ERROR_NO_DEVICE => return Err(Error::NoDevice),
        status => check("start", status)?,
    }
    let mut version = 0;
    // SAFETY: the pointer is to a live integer.
    check("start", unsafe { sys::cuDriverGetVersion(&mut version) })?;
    (version >= OLDEST_VERSION)
        .then_some(())
        .ok_or(Error::OldDriver)
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GPU {}: {}", self.ordinal, self.name)?;
        self.numa_node
            .map_or(Ok(()), |node| write!(f, ", NUMA node {node}"))
    }
}
