//! A device's context, and its streams. Each stream is a thread, so work really is asynchronous:
//! a copy reads its source when its turn comes, not when it is asked for.

use crate::control::{self, DeviceFault, LaunchRecord, StandIn};
use crate::memory::AddressSpace;
use crate::ptx::Program;
use crate::warp::Grid;
use std::fs::File;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{sleep, spawn};
use std::time::Duration;

const PAUSE: Duration = Duration::from_millis(2);

pub struct FakeContext {
    pub device: usize,
    pub on_device: Mutex<AddressSpace>,
    pub pinned: Mutex<AddressSpace>,
    /// Once set, it stays set, as after a real kernel's error.
    has_failed: AtomicBool,
    unfinished: AtomicUsize,
    _descriptors: Vec<File>,
}

pub struct FakeStream {
    context: Arc<FakeContext>,
    queue: mpsc::Sender<Work>,
    unfinished: Arc<AtomicUsize>,
}

type Work = Box<dyn FnOnce(&FakeContext) -> Result<(), String> + Send>;

/// Returns once the device does not have this fault.
pub fn wait_out(device: usize, fault: DeviceFault) {
    while control::fault(device) == Some(fault) {
        sleep(PAUSE);
    }
}

impl FakeContext {
    pub fn new(device: usize) -> Option<Self> {
        let descriptors = (0..StandIn::DESCRIPTORS).map(|_| File::open("/dev/null").ok());
        Some(Self {
            device,
            on_device: Mutex::default(),
            pinned: Mutex::default(),
            has_failed: AtomicBool::new(false),
            unfinished: AtomicUsize::new(0),
            _descriptors: descriptors.collect::<Option<_>>()?,
        })
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed.load(SeqCst)
    }

    /// Before memory is freed. The real driver would spin here for as long as a hang lasts.
    pub fn require_idle(&self) {
        let unfinished = self.unfinished.load(SeqCst);
        assert_eq!(unfinished, 0, "memory was freed while the device was busy");
    }

    pub fn run(&self, program: &Program, grid: &Grid) -> Result<(), String> {
        wait_out(self.device, DeviceFault::Hang);
        let fault = control::fault(self.device);
        if fault == Some(DeviceFault::DriverError) {
            return Err("an injected error".into());
        }
        let memory = self.on_device.lock().unwrap().clone();
        let launch = LaunchRecord {
            kernel: grid.kernel.clone(),
            blocks: grid.blocks,
            trace: grid.run(program, &memory, fault == Some(DeviceFault::WrongResult))?,
        };
        control::record(self.device, &launch);
        Ok(())
    }
}

impl FakeStream {
    pub fn new(context: Arc<FakeContext>) -> Self {
        let (queue, works) = mpsc::channel::<Work>();
        let unfinished = Arc::<AtomicUsize>::default();
        let stream = Self {
            context: context.clone(),
            queue,
            unfinished: unfinished.clone(),
        };
        spawn(move || {
            for work in works {
                if !context.has_failed()
                    && let Err(why) = work(&context)
                {
                    eprintln!("stand-in driver: {why}");
                    context.has_failed.store(true, SeqCst);
                }
                context.unfinished.fetch_sub(1, SeqCst);
                unfinished.fetch_sub(1, SeqCst);
            }
        });
        stream
    }

    pub fn push(&self, work: impl FnOnce(&FakeContext) -> Result<(), String> + Send + 'static) {
        self.context.unfinished.fetch_add(1, SeqCst);
        self.unfinished.fetch_add(1, SeqCst);
        self.queue.send(Box::new(work)).unwrap();
    }

    pub fn is_idle(&self) -> bool {
        self.unfinished.load(SeqCst) == 0
    }
}
