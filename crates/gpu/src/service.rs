//! The handle through which workers use one GPU's thread.

mod thread;

use crate::cost_curve::CostCurve;
use crate::engine::JOBS_FOR_A_MULTIPROCESSOR;
use crate::scheduler::{CostCurves, estimate, timeout};
use crate::{Device, Error, Estimate, RsaJob, TestVector};
use manyshake_kernels::rsa::Size;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};
use tokio::sync::oneshot;

/// The most operations in one call of [`GpuService::sign`]. They fit a batch on any GPU.
pub const MAX_SUBMISSION: usize = JOBS_FOR_A_MULTIPROCESSOR;
/// How long the driver may take to compile the kernels, and the GPU to be tested and timed.
const START_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a drop waits for the GPU to be closed.
const STOP_TIMEOUT: Duration = Duration::from_secs(1);

/// A GPU that signs for any number of threads. After a fault it is closed, opened again after a
/// pause and self-tested, and it takes no work meanwhile. Dropping this closes it.
#[derive(Debug)]
pub struct GpuService {
    shared: Arc<ServiceState>,
    /// `None` only wakes the thread.
    inbox: mpsc::Sender<Option<Submission>>,
    /// After `inbox`, whose drop tells the thread to end.
    _thread: JoinGuard,
}

/// Waits a little for the thread, so that the process does not exit while that is in the driver.
#[derive(Debug)]
struct JoinGuard(Mutex<mpsc::Receiver<()>>);

/// A submission's part in a batch.
#[derive(Clone, Copy, Debug)]
pub struct BatchInfo {
    /// When the batch was launched.
    pub started: Instant,
    /// Given to one submission of each batch, so that batches can be counted.
    pub batch_size: Option<usize>,
}

/// A submission, signed but unchecked.
pub type SignedJobs = (Vec<RsaJob>, BatchInfo);

#[derive(Debug)]
struct ServiceState {
    device: Device,
    curves: OnceLock<CostCurves>,
    in_service: AtomicBool,
    /// The [`CostCurve::work`] of all unanswered submissions, in nanoseconds.
    backlog: AtomicU64,
}

struct Submission {
    operations: Vec<RsaJob>,
    reply: Completion,
}

/// Dropping it tells the worker that there will be no signatures.
struct Completion {
    jobs: usize,
    sender: oneshot::Sender<SignedJobs>,
    _backlog: BacklogGuard,
}

/// A submission's part of the backlog.
struct BacklogGuard(Arc<ServiceState>, u64);

impl GpuService {
    /// Starts the thread, which opens, self-tests and times the GPU for the key size of each
    /// test vector. The function that comes with the service waits for that, and tells how it went.
    pub fn start(
        device: Device,
        vectors: Vec<TestVector>,
    ) -> Result<(Self, impl FnOnce() -> Result<(), Error>), Error> {
        let thread = std::thread::Builder::new().name(format!("gpu-{}", device.ordinal));
        let shared = Arc::new(ServiceState {
            device,
            curves: OnceLock::new(),
            in_service: AtomicBool::new(false),
            backlog: AtomicU64::new(0),
        });
        let ((inbox, submissions), (report, outcome)) = (mpsc::channel(), mpsc::channel());
        let (own, (alive, ended)) = (shared.clone(), mpsc::channel());
        let started = thread.spawn(move || {
            let life = AssertUnwindSafe(|| own.supervise(&vectors, &submissions, report));
            if catch_unwind(life).is_err() {
                own.take_out_of_service(Error::Thread);
            }
            drop((vectors, alive));
        });
        started.map_err(|_| Error::Thread)?;
        let outcome = move || outcome.recv_timeout(START_TIMEOUT).map_err(Error::from)?;
        let service = Self {
            shared,
            inbox,
            _thread: JoinGuard(ended.into()),
        };
        Ok((service, outcome))
    }

    /// The GPU that it drives.
    pub fn device(&self) -> &Device {
        &self.shared.device
    }

    /// What one more job can expect. `None` if the GPU is out of service or not timed for `size`.
    pub fn estimate(&self, size: Size) -> Option<Estimate> {
        let backlog = Duration::from_nanos(self.shared.backlog.load(Relaxed));
        Some(estimate(self.curve(size)?, backlog))
    }

    /// The smallest batch that comes near the most signatures a second. `None` as for `estimate`.
    pub fn peak_batch(&self, size: Size) -> Option<usize> {
        self.curve(size).map(CostCurve::peak_batch)
    }

    /// Hands over operations with keys of one size, at once. The future gives them back signed,
    /// but unchecked. It needs tokio's timer, for it keeps a deadline of its own: the GPU's thread
    /// cannot notice that it is stuck in the driver.
    pub fn sign(
        self: &Arc<Self>,
        operations: Vec<RsaJob>,
    ) -> impl Future<Output = Result<SignedJobs, Error>> + use<> {
        let (service, sent) = (self.clone(), self.send(operations));
        async move {
            let (answer, wait) = sent?;
            let Ok(answer) = tokio::time::timeout(2 * timeout(wait), answer).await else {
                service.take_out_of_service(Error::Hang);
                return Err(Error::Hang);
            };
            answer.map_err(|_| Error::OutOfService)
        }
    }

    /// Reports a fault that the caller has found, such as a signature that does not verify.
    pub fn take_out_of_service(&self, why: Error) {
        self.shared.take_out_of_service(why);
        let _ = self.inbox.send(None);
    }

    fn curve(&self, size: Size) -> Option<&CostCurve> {
        let curves = self.shared.curves.get()?;
        curves[size as usize]
            .as_ref()
            .filter(|_| self.shared.in_service.load(Relaxed))
    }

    /// Returns where the answer will come, and the time that it should take.
    fn send(
        &self,
        operations: Vec<RsaJob>,
    ) -> Result<(oneshot::Receiver<SignedJobs>, Duration), Error> {
        let jobs = operations.len();
        if !(1..=MAX_SUBMISSION).contains(&jobs) {
            return Err(Error::Misuse("it is empty or too large"));
        }
        // Checked here, or it would fail the batch of other workers too.
        let size = operations[0].key.size();
        if !operations.iter().all(|operation| operation.is_of(size)) {
            return Err(Error::Misuse("its keys and blocks differ in size"));
        }
        let curve = self.curve(size).ok_or(Error::OutOfService)?;
        let work = curve.work(jobs).as_nanos() as u64;
        let backlog = self.shared.backlog.fetch_add(work, Relaxed) + work;
        let (sender, answer) = oneshot::channel();
        let reply = Completion {
            jobs,
            sender,
            _backlog: BacklogGuard(self.shared.clone(), work),
        };
        let sent = self.inbox.send(Some(Submission { operations, reply }));
        sent.map_err(|_| Error::OutOfService)?;
        Ok((answer, estimate(curve, Duration::from_nanos(backlog)).wait))
    }
}

impl Drop for JoinGuard {
    fn drop(&mut self) {
        let _ = self
            .0
            .get_mut()
            .map(|ended| ended.recv_timeout(STOP_TIMEOUT));
    }
}

impl Drop for BacklogGuard {
    fn drop(&mut self) {
        self.0.backlog.fetch_sub(self.1, Relaxed);
    }
}
