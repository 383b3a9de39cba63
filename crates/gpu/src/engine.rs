//! Runs batches on one GPU, several at a time so that copies overlap kernels.

use crate::batch::BatchLayout;
use crate::driver::{CudaContext, CudaFunction, CudaStream, KernelArguments};
use crate::variant::SIZES;
use crate::{Device, Error, RsaJob, Variant};
use std::time::{Duration, Instant};
use zeroize::optimization_barrier;

/// The batches that can be under way at once.
pub const STREAMS: usize = 4;
/// A full batch of RSA-2048 gives each of a multiprocessor's four schedulers two warps.
pub(crate) const JOBS_FOR_A_MULTIPROCESSOR: usize = 32;
/// How often [`GpuEngine::run`] asks whether its batch has finished.
const POLL: Duration = Duration::from_micros(50);

/// An open GPU. Keys and blinding values travel with each batch, and are wiped from the device and
/// from pinned memory before its signatures are returned. Registers cannot be wiped.
///
/// After a driver error or a hang it must be dropped, which waits for a hang to end.
pub struct GpuEngine {
    /// By size, then by variant.
    kernels: Vec<CudaFunction>,
    streams: Vec<CudaStream>,
    batches: [Option<(BatchLayout, Vec<RsaJob>)>; STREAMS],
    capacity: usize,
}

impl GpuEngine {
    /// Has the driver compile the kernels, and allocates the buffers.
    pub fn open(device: &Device) -> Result<Self, Error> {
        let context = CudaContext::open(device)?;
        let capacity = device.multiprocessors * JOBS_FOR_A_MULTIPROCESSOR;
        let names = SIZES.map(|size| Variant::ALL.map(|variant| variant.kernel_name(size)));
        let kernels = names.as_flattened().iter().map(|name| context.kernel(name));
        let streams =
            (0..STREAMS).map(|_| CudaStream::new(&context, BatchLayout::largest(capacity)));
        Ok(Self {
            kernels: kernels.collect::<Result<_, _>>()?,
            streams: streams.collect::<Result<_, _>>()?,
            batches: Default::default(),
            capacity,
        })
    }

    /// The largest batch.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Starts a batch on a free stream, numbered below [`STREAMS`]. There may be any mix of keys,
    /// all of one size.
    pub fn launch(
        &mut self,
        stream: usize,
        variant: Variant,
        operations: Vec<RsaJob>,
    ) -> Result<(), Error> {
        if operations.len() > self.capacity {
            return Err(Error::Misuse("it is too large"));
        }
        let layout = BatchLayout::write(&operations, variant, self.streams[stream].buffer()?)?;
        let kernel = &self.kernels[layout.size as usize * Variant::ALL.len() + variant as usize];
        let arguments = KernelArguments {
            offsets: [layout.keys, layout.jobs, layout.random, 0],
            numbers: [layout.count as u32, layout.public_exponent_bits],
        };
        let input = layout.jobs..layout.end;
        // SAFETY: the layout is this kernel's, and each job names one of its keys.
        unsafe { self.streams[stream].queue(kernel, layout.blocks, &arguments, input)? };
        self.batches[stream] = Some((layout, operations));
        Ok(())
    }

    /// The batch on `stream`, signed but unchecked, if it has one that has finished.
    pub fn collect(&mut self, stream: usize) -> Result<Option<Vec<RsaJob>>, Error> {
        let (batch, stream) = (&mut self.batches[stream], &mut self.streams[stream]);
        let has_finished = batch.is_some() && stream.is_finished()?;
        let Some((layout, mut operations)) = batch.take_if(|_| has_finished) else {
            return Ok(None);
        };
        let used = &mut stream.buffer()?[..layout.end];
        layout.read(used, &mut operations);
        used.fill(0);
        optimization_barrier(used);
        Ok(Some(operations))
    }

    /// Launches a batch on the first stream, and waits for it for as long as `timeout`.
    pub fn run(
        &mut self,
        variant: Variant,
        operations: Vec<RsaJob>,
        timeout: Duration,
    ) -> Result<Vec<RsaJob>, Error> {
        self.launch(0, variant, operations)?;
        let deadline = Instant::now() + timeout;
        loop {
            let is_late = Instant::now() >= deadline;
            match self.collect(0)? {
                Some(signed) => return Ok(signed),
                None if is_late => return Err(Error::Hang),
                None => std::thread::sleep(POLL),
            }
        }
    }
}

impl Drop for GpuEngine {
    fn drop(&mut self) {
        self.batches = Default::default();
        self.streams.iter_mut().for_each(CudaStream::abandon);
        self.streams.iter_mut().for_each(CudaStream::wait);
    }
}
