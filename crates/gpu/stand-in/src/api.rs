//! The part of the CUDA driver API that the host code uses. Each function has the contract of its
//! namesake in `cuda.h`: pointers are valid, and handles are live ones that this driver made.

#![allow(non_snake_case)]

use crate::context::{FakeContext, FakeStream, wait_out};
use crate::control::{DeviceFault, device_count, fault};
use crate::memory::Mapping;
use crate::ptx::{LANES, Program};
use crate::warp::Grid;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};

type Status = u32;
type FunctionHandle = (Arc<Program>, String);

const SUCCESS: Status = 0;
const INVALID_VALUE: Status = 1;
const OUT_OF_MEMORY: Status = 2;
const NOT_INITIALIZED: Status = 3;
const NO_DEVICE: Status = 100;
const INVALID_CONTEXT: Status = 201;
const INVALID_PTX: Status = 218;
const NOT_FOUND: Status = 500;
const NOT_READY: Status = 600;
const LAUNCH_FAILED: Status = 719;

static IS_INITIALIZED: AtomicBool = AtomicBool::new(false);
/// Each device's primary context, and how often it is retained.
static CONTEXTS: Mutex<BTreeMap<i32, (Arc<FakeContext>, usize)>> = Mutex::new(BTreeMap::new());

thread_local! {
    static CURRENT: RefCell<Weak<FakeContext>> = const { RefCell::new(Weak::new()) };
}

/// Exports functions whose bodies may use `?` on a `Result<_, Status>`.
macro_rules! export {
    ($(fn $name:ident($($argument:ident: $type:ty),* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, clippy::redundant_closure_call)]
        unsafe extern "C" fn $name($($argument: $type),*) -> Status {
            // SAFETY: the caller keeps the contract in the module's comment.
            let result: Result<(), Status> = (|| unsafe { $body; Ok(()) })();
            result.err().unwrap_or(SUCCESS)
        }
    )*};
}

export! {
    fn cuInit(_flags: u32) {
        require(device_count() > 0, NO_DEVICE)?;
        IS_INITIALIZED.store(true, SeqCst);
    }

    fn cuDriverGetVersion(version: *mut i32) {
        *version = 11_000;
    }

    fn cuDeviceGetCount(count: *mut i32) {
        require(IS_INITIALIZED.load(SeqCst), NOT_INITIALIZED)?;
        *count = device_count() as i32;
    }

    fn cuDeviceGet(device: *mut i32, ordinal: i32) {
        require((ordinal as usize) < device_count(), INVALID_VALUE)?;
        wait_out(ordinal as usize, DeviceFault::StuckCall);
        require(fault(ordinal as usize) != Some(DeviceFault::Lost), INVALID_VALUE)?;
        *device = ordinal;
    }

    fn cuDeviceGetName(name: *mut c_char, len: i32, _device: i32) {
        write_text(name, len, "Stand-in (not a GPU)")?;
    }

    fn cuDeviceGetPCIBusId(id: *mut c_char, len: i32, device: i32) {
        write_text(id, len, &format!("FFFF:{device:02X}:00.0"))?;
    }

    fn cuDeviceGetAttribute(value: *mut i32, attribute: u32, _device: i32) {
        const MULTIPROCESSOR_COUNT: u32 = 16;
        require(attribute == MULTIPROCESSOR_COUNT, INVALID_VALUE)?;
        *value = 1;
    }

    fn cuDevicePrimaryCtxRetain(handle: *mut *const FakeContext, device: i32) {
        let mut contexts = CONTEXTS.lock().unwrap();
        let (context, count) = match contexts.remove(&device) {
            Some(retained) => retained,
            None => (Arc::new(FakeContext::new(device as usize).ok_or(OUT_OF_MEMORY)?), 0),
        };
        *handle = Arc::as_ptr(&context);
        contexts.insert(device, (context, count + 1));
    }

    fn cuDevicePrimaryCtxRelease_v2(device: i32) {
        let mut contexts = CONTEXTS.lock().unwrap();
        let (context, count) = contexts.remove(&device).ok_or(INVALID_CONTEXT)?;
        contexts.extend((count > 1).then_some((device, (context, count - 1))));
    }

    fn cuCtxSetCurrent(handle: *const FakeContext) {
        let contexts = CONTEXTS.lock().unwrap();
        let mut live = contexts.values().map(|(context, _)| Arc::downgrade(context));
        CURRENT.set(live.find(|context| context.as_ptr() == handle).ok_or(INVALID_CONTEXT)?);
    }

    fn cuModuleLoadData(module: *mut *mut Arc<Program>, image: *const c_char) {
        current()?;
        let program = Program::parse(&CStr::from_ptr(image).to_string_lossy());
        let program = program.inspect_err(|why| eprintln!("stand-in driver: {why}"));
        *module = Box::into_raw(Box::new(Arc::new(program.or(Err(INVALID_PTX))?)));
    }

    fn cuModuleUnload(module: *mut Arc<Program>) {
        drop(Box::from_raw(module));
    }

    fn cuModuleGetFunction(out: *mut *mut FunctionHandle, module: &Arc<Program>, name: *const c_char) {
        let name = CStr::from_ptr(name).to_string_lossy().into_owned();
        require(module.functions.contains_key(&name), NOT_FOUND)?;
        *out = Box::into_raw(Box::new((module.clone(), name)));
    }

    fn cuMemAlloc_v2(address: *mut u64, len: usize) {
        let context = current()?;
        let mapping = Mapping::new(context.device, len).ok_or(OUT_OF_MEMORY)?;
        *address = context.on_device.lock().unwrap().add_on_device(mapping);
    }

    fn cuMemHostAlloc(address: *mut u64, len: usize, _flags: u32) {
        let context = current()?;
        let mapping = Mapping::new(context.device, len).ok_or(OUT_OF_MEMORY)?;
        *address = context.pinned.lock().unwrap().add_pinned(mapping);
    }

    fn cuMemFree_v2(address: u64) {
        current()?.require_idle();
        current()?.on_device.lock().unwrap().free(address).ok_or(INVALID_VALUE)?;
    }

    fn cuMemFreeHost(address: u64) {
        current()?.require_idle();
        current()?.pinned.lock().unwrap().free(address).ok_or(INVALID_VALUE)?;
    }

    fn cuStreamCreate(stream: *mut *mut FakeStream, _flags: u32) {
        *stream = Box::into_raw(Box::new(FakeStream::new(current()?)));
    }

    fn cuStreamDestroy_v2(stream: *mut FakeStream) {
        drop(Box::from_raw(stream));
    }

    fn cuStreamQuery(stream: &FakeStream) {
        let is_idle = stream.is_idle();
        current()?;
        require(is_idle, NOT_READY)?;
    }

    fn cuMemcpyHtoDAsync_v2(to: u64, from: u64, len: usize, stream: &FakeStream) {
        current()?;
        stream.push(move |context| transfer(context, to, from, len, |to, from| to.copy_from(from, len)));
    }

    fn cuMemcpyDtoHAsync_v2(to: u64, from: u64, len: usize, stream: &FakeStream) {
        current()?;
        stream.push(move |context| transfer(context, from, to, len, |from, to| to.copy_from(from, len)));
    }

    fn cuMemsetD8Async(address: u64, value: u8, len: usize, stream: &FakeStream) {
        current()?;
        stream.push(move |context| {
            let memory = context.on_device.lock().unwrap();
            memory.find(address, len).ok_or("a fill out of bounds")?.write_bytes(value, len);
            Ok(())
        });
    }

    fn cuLaunchKernel(
        function: &FunctionHandle,
        grid_x: u32, grid_y: u32, grid_z: u32,
        block_x: u32, block_y: u32, block_z: u32,
        shared_bytes: u32,
        stream: &FakeStream,
        parameters: *const *const u32,
        extra: *const c_void,
    ) {
        wait_out(current()?.device, DeviceFault::StuckCall);
        let shape = [grid_y, grid_z, block_x, block_y, block_z, shared_bytes];
        require(grid_x > 0 && shape == [1, 1, LANES as u32, 1, 1, 0], INVALID_VALUE)?;
        require(extra.is_null(), INVALID_VALUE)?;
        let (program, kernel) = function.clone();
        let mut arguments = Vec::new();
        for (i, slots) in program.functions[&kernel].parameters.iter().enumerate() {
            let words = std::slice::from_raw_parts(*parameters.add(i), slots.len());
            arguments.extend(slots.iter().copied().zip(words.iter().copied()));
        }
        let grid = Grid { kernel, blocks: grid_x, arguments };
        stream.push(move |context| context.run(&program, &grid));
    }
}

fn current() -> Result<Arc<FakeContext>, Status> {
    let context = CURRENT.with_borrow(Weak::upgrade).ok_or(INVALID_CONTEXT)?;
    require(!context.has_failed(), LAUNCH_FAILED)?;
    Ok(context)
}

fn require(condition: bool, failure: Status) -> Result<(), Status> {
    condition.then_some(()).ok_or(failure)
}

/// Calls `copy` with the two ends of a transfer, the device's first.
fn transfer(
    context: &FakeContext,
    on_device: u64,
    pinned: u64,
    len: usize,
    copy: impl FnOnce(*mut u8, *mut u8),
) -> Result<(), String> {
    let (device, host) = (context.on_device.lock(), context.pinned.lock());
    let (device, host) = (device.unwrap(), host.unwrap());
    copy(
        device.find(on_device, len).ok_or("a copy out of bounds")?,
        host.find(pinned, len).ok_or("a copy that is not pinned")?,
    );
    Ok(())
}

/// # Safety
///
/// `out` must have room for `len` bytes.
unsafe fn write_text(out: *mut c_char, len: i32, text: &str) -> Result<(), Status> {
    require(text.len() < len as usize, INVALID_VALUE)?;
    // SAFETY: the text and its terminator fit.
    unsafe { out.copy_from(format!("{text}\0").as_ptr().cast(), text.len() + 1) };
    Ok(())
}
