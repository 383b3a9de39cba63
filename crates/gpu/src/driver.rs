//! Owners for the driver's handles.
//!
//! They use cudarc's raw bindings, because its safe layer waits for the device with no deadline.
//! None of them is `Send`, and each call first makes its context current.

use crate::variant::BLOCK_THREADS;
use crate::{Device, Error};
use cudarc::driver::sys::{self, CUresult};
use std::ffi::{CStr, c_void};
use std::ops::Range;
use std::ptr::{from_ref, null_mut};
use std::rc::Rc;
use std::time::Duration;
use zeroize::optimization_barrier;

/// The kernels, which the driver compiles for whichever GPU it has.
const PTX: &str = concat!(include_str!("../cuda/rsa.ptx"), "\0");
const CLOSING_POLL: Duration = Duration::from_millis(10);

/// A device's primary context, with our kernels loaded.
pub(crate) struct CudaContext {
    device: sys::CUdevice,
    handle: sys::CUcontext,
    module: sys::CUmodule,
}

/// A kernel of the [`CudaContext`] that it keeps alive.
pub(crate) struct CudaFunction {
    handle: sys::CUfunction,
    _context: Rc<CudaContext>,
}

/// A stream, with a buffer on the device and a pinned one of the same length on the host.
pub(crate) struct CudaStream {
    handle: sys::CUstream,
    on_device: sys::CUdeviceptr,
    pinned: *mut c_void,
    len: usize,
    /// Whether the device may still be using the pinned buffer.
    is_busy: bool,
    context: Rc<CudaContext>,
}

/// The arguments of `KERNEL` in `cuda/rsa.cu`, with offsets in a stream's buffer for pointers.
pub(crate) struct KernelArguments {
    pub(crate) offsets: [usize; 4],
    pub(crate) numbers: [u32; 2],
}

pub(crate) fn check(what: &'static str, status: CUresult) -> Result<(), Error> {
    status.result().map_err(|_| Error::Driver(what, status))
}

impl CudaContext {
    pub(crate) fn open(device: &Device) -> Result<Rc<Self>, Error> {
        let mut handle = null_mut();
        // SAFETY: a `Device` proves that the driver is loaded, and the pointer is to a live handle.
        let status = unsafe { sys::cuDevicePrimaryCtxRetain(&mut handle, device.handle) };
        check("open the GPU", status)?;
        let mut context = Self {
            device: device.handle,
            handle,
            module: null_mut(),
        };
        context.enter()?;
        let mut module = null_mut();
        // SAFETY: the PTX ends with a zero byte.
        let status = unsafe { sys::cuModuleLoadData(&mut module, PTX.as_ptr().cast()) };
        check("compile the kernels", status)?;
        context.module = module;
        Ok(Rc::new(context))
    }

    pub(crate) fn kernel(self: &Rc<Self>, name: &CStr) -> Result<CudaFunction, Error> {
        self.enter()?;
        let mut handle = null_mut();
        // SAFETY: the module is loaded, and the name is a C string.
        let status = unsafe { sys::cuModuleGetFunction(&mut handle, self.module, name.as_ptr()) };
        check("find a kernel", status)?;
        Ok(CudaFunction {
            handle,
            _context: self.clone(),
        })
    }

    fn enter(&self) -> Result<(), Error> {
        // SAFETY: the context is retained.
        check("select the GPU", unsafe {
            sys::cuCtxSetCurrent(self.handle)
        })
    }
}

impl Drop for CudaContext {
    fn drop(&mut self) {
        // SAFETY: no kernel or stream is left, and each handle is given back once.
        unsafe {
            if !self.module.is_null() && self.enter().is_ok() {
                sys::cuModuleUnload(self.module);
            }
            // The last release resets the context, which frees whatever an error left behind.
            sys::cuDevicePrimaryCtxRelease_v2(self.device);
        }
    }
}

impl CudaStream {
    pub(crate) fn new(context: &Rc<CudaContext>, len: usize) -> Result<Self, Error> {
        context.enter()?;
        let (mut handle, mut on_device, mut pinned) = (null_mut(), 0, null_mut());
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the pointer is to a live handle.
        check("make a stream", unsafe {
            sys::cuStreamCreate(&mut handle, flags)
        })?;
        let mut stream = Self {
            handle,
            on_device,
            pinned,
            len,
            is_busy: false,
            context: context.clone(),
        };
        // SAFETY: the pointers are to live addresses, and the pinned buffer has `len` bytes.
        unsafe {
            check("allocate memory", sys::cuMemAlloc_v2(&mut on_device, len))?;
            stream.on_device = on_device;
            check("pin memory", sys::cuMemHostAlloc(&mut pinned, len, 0))?;
            stream.pinned = pinned;
            pinned.write_bytes(0, len);
        }
        Ok(stream)
    }

    /// The pinned buffer, unless work has been queued since [`Self::is_finished`] last said yes.
    pub(crate) fn buffer(&mut self) -> Result<&mut [u8], Error> {
        if self.is_busy {
            return Err(Error::Misuse("its stream is busy"));
        }
        // SAFETY: the buffer is initialised, and no copy to or from it is queued.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.pinned.cast(), self.len) })
    }

    /// Queues a whole batch: copies `input` in, runs the kernel, copies all that lies before
    /// `input` out, and wipes the device's buffer.
    ///
    /// # Safety
    ///
    /// With these arguments and this input, the kernel must stay below `input.end`.
    pub(crate) unsafe fn queue(
        &mut self,
        kernel: &CudaFunction,
        blocks: usize,
        arguments: &KernelArguments,
        input: Range<usize>,
    ) -> Result<(), Error> {
        assert!(input.start < input.end && input.end <= self.len);
        self.context.enter()?;
        self.is_busy = true;
        let (stream, on_device) = (self.handle, self.on_device);
        let addresses = arguments.offsets.map(|offset| on_device + offset as u64);
        let pointers = addresses
            .iter()
            .map(|address| from_ref(address).cast::<c_void>());
        let pointers = pointers.chain(arguments.numbers.iter().map(|n| from_ref(n).cast()));
        let mut pointers: Vec<_> = pointers.map(<*const c_void>::cast_mut).collect();
        // SAFETY: the ranges are inside both buffers, which outlive the stream's work, and the
        // driver copies a kernel's arguments before the launch returns.
        unsafe {
            let (to, from) = (
                on_device + input.start as u64,
                self.pinned.byte_add(input.start),
            );
            check(
                "copy a batch",
                sys::cuMemcpyHtoDAsync_v2(to, from, input.len(), stream),
            )?;
            let status = sys::cuLaunchKernel(
                kernel.handle,
                blocks as u32,
                1,
                1,
                BLOCK_THREADS as u32,
                1,
                1,
                0,
                stream,
                pointers.as_mut_ptr(),
                null_mut(),
            );
            check("launch a kernel", status)?;
            let status = sys::cuMemcpyDtoHAsync_v2(self.pinned, on_device, input.start, stream);
            check("fetch signatures", status)?;
            check(
                "wipe a batch",
                sys::cuMemsetD8Async(on_device, 0, input.end, stream),
            )
        }
    }

    /// Queues a copy of the first `len` bytes to the device, and from there to the next `len`.
    pub(crate) fn queue_echo(&mut self, len: usize) -> Result<(), Error> {
        assert!(len <= self.len / 2);
        self.context.enter()?;
        self.is_busy = true;
        let (stream, on_device, pinned) = (self.handle, self.on_device, self.pinned);
        // SAFETY: the ranges are inside both buffers, which outlive the stream's work.
        unsafe {
            check(
                "copy records",
                sys::cuMemcpyHtoDAsync_v2(on_device, pinned, len, stream),
            )?;
            let status = sys::cuMemcpyDtoHAsync_v2(pinned.byte_add(len), on_device, len, stream);
            check("fetch records", status)
        }
    }

    /// Whether all that was queued has been done. It does not wait.
    pub(crate) fn is_finished(&mut self) -> Result<bool, Error> {
        self.context.enter()?;
        // SAFETY: the stream is live.
        match unsafe { sys::cuStreamQuery(self.handle) } {
            CUresult::CUDA_ERROR_NOT_READY => return Ok(false),
            status => check("finish a batch", status)?,
        }
        self.is_busy = false;
        Ok(true)
    }

    /// Gives up on any batch under way: wipes the pinned buffer now, and the device's when it can.
    pub(crate) fn abandon(&mut self) {
        self.wipe_pinned();
        if self.is_busy && self.context.enter().is_ok() {
            // SAFETY: the stream is live, and its buffer has `len` bytes.
            unsafe { sys::cuMemsetD8Async(self.on_device, 0, self.len, self.handle) };
        }
    }

    /// Waits until all has finished or failed. The driver would spin, and a hang may never end.
    pub(crate) fn wait(&mut self) {
        while self.is_finished() == Ok(false) {
            std::thread::sleep(CLOSING_POLL);
        }
    }

    fn wipe_pinned(&mut self) {
        if !self.pinned.is_null() {
            // SAFETY: the buffer has `len` bytes, and no reference to it is live.
            unsafe { self.pinned.write_bytes(0, self.len) };
            optimization_barrier(&self.pinned);
        }
    }
}

/// A stream with work under way must first be abandoned, and have finished or failed.
impl Drop for CudaStream {
    fn drop(&mut self) {
        // Nothing can be done about an error here. A context that has failed refuses all of this,
        // and its memory is freed, unwiped, when it is released.
        let _ = self.context.enter();
        // SAFETY: each handle is live or skipped, and given back once. Freeing waits for the device.
        unsafe {
            self.wipe_pinned();
            if !self.pinned.is_null() {
                sys::cuMemFreeHost(self.pinned);
            }
            if self.on_device != 0 {
                sys::cuMemFree_v2(self.on_device);
            }
            sys::cuStreamDestroy_v2(self.handle);
        }
    }
}
