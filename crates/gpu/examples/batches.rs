//! Checks every kernel on the first GPU against aws-lc-rs, and times it at each batch size.
//!
//! `batches [SECONDS]`, where that is the time for one row. Every signature is compared, the timed
//! ones too. Padding and verification, which the server adds, are not timed.

#[path = "../../kernels/tests/rsa/keys.rs"]
mod keys;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::RSA_PKCS1_SHA256;
use fastrand::Rng;
use keys::{F4, LARGE_E, Parts, SIZES};
use manyshake_gpu::{Device, Error, GpuEngine, GpuKey, RsaJob, STREAMS, TestVector, Variant};
use manyshake_kernels::rsa::Size;
use manyshake_os::process::thread_cpu_time;
use std::sync::Arc;
use std::time::{Duration, Instant};

const TIMEOUT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_micros(100);
/// Odd, so that neighbours in a warp keep changing.
const VECTORS: usize = 61;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let seconds = std::env::args()
        .nth(1)
        .map_or(Ok(0.5), |text| text.parse())?;
    let row_time = Duration::try_from_secs_f64(seconds)?;
    let device = &Device::all(TIMEOUT).map_err(|why| why.to_string())?[0];
    let mut engine = GpuEngine::open(device)?;
    let capacity = engine.capacity();
    println!("{device}");
    println!("bits  variant      batch  ms alone  a second on {STREAMS} streams  host µs for each");
    for size in SIZES {
        let primes = keys::primes(size, 3, &mut Rng::with_seed(1));
        let with_exponents = |exponents: &[u64]| {
            let keys = exponents.iter().flat_map(|&e| keys::pairs(&primes, e));
            vectors(size, &keys.collect::<Vec<_>>())
        };
        let (usual, mixed) = (with_exponents(&[F4]), with_exponents(&[3, F4, LARGE_E]));
        for variant in Variant::ALL {
            for count in [1, 3, 7, capacity - 1] {
                check(&engine.run(variant, batch(&mixed, count), TIMEOUT)?, &mixed)?;
            }
            let next = |&count: &usize| (count < capacity).then(|| capacity.min(2 * count));
            for count in std::iter::successors(Some(1), next) {
                let row = Row {
                    vectors: &usual,
                    variant,
                    count,
                    time: row_time / 2,
                };
                let alone = 1e3 * row.latency(&mut engine)?.as_secs_f64();
                let (rate, cost) = row.throughput(&mut engine)?;
                let (bits, name) = (8 * size.bytes(), format!("{variant:?}").to_lowercase());
                let cost = 1e6 * cost.as_secs_f64();
                println!("{bits}  {name:10}{count:8}{alone:10.2}{rate:23.0}{cost:18.2}");
            }
        }
    }
    println!("ok: every signature equals that of aws-lc-rs");
    Ok(())
}

struct Row<'a> {
    vectors: &'a [TestVector],
    variant: Variant,
    count: usize,
    time: Duration,
}

impl Row<'_> {
    /// The median time of a batch on an idle GPU.
    fn latency(&self, engine: &mut GpuEngine) -> Result<Duration, Error> {
        let (end, mut times) = (Instant::now() + self.time, Vec::new());
        while times.is_empty() || Instant::now() < end {
            let (batch, start) = (batch(self.vectors, self.count), Instant::now());
            let signed = engine.run(self.variant, batch, TIMEOUT)?;
            times.push(start.elapsed());
            check(&signed, self.vectors)?;
        }
        times.sort_unstable();
        Ok(times[times.len() / 2])
    }

    /// Signatures a second with every stream busy, and this thread's CPU time for each.
    fn throughput(&self, engine: &mut GpuEngine) -> Result<(f64, Duration), Error> {
        let (start, cpu_start) = (Instant::now(), thread_cpu_time());
        for stream in 0..STREAMS {
            engine.launch(stream, self.variant, batch(self.vectors, self.count))?;
        }
        let (mut launched, mut finished) = (STREAMS, 0);
        while finished < launched {
            if start.elapsed() > self.time + TIMEOUT {
                return Err(Error::Hang);
            }
            std::thread::sleep(POLL);
            for stream in 0..STREAMS {
                let Some(signed) = engine.collect(stream)? else {
                    continue;
                };
                check(&signed, self.vectors)?;
                finished += 1;
                if start.elapsed() < self.time {
                    engine.launch(stream, self.variant, batch(self.vectors, self.count))?;
                    launched += 1;
                }
            }
        }
        let signatures = (finished * self.count) as f64;
        let cost = (thread_cpu_time() - cpu_start).div_f64(signatures);
        Ok((signatures / start.elapsed().as_secs_f64(), cost))
    }
}

fn vectors(size: Size, keys: &[Parts]) -> Vec<TestVector> {
    let prepare = |parts: &Parts| (Arc::new(GpuKey::new(&parts.key())), parts.library_key());
    let (keys, mut rng): (Vec<_>, _) = (keys.iter().map(prepare).collect(), Rng::with_seed(2));
    let vector = |number: usize| {
        let ((key, library), message) = (&keys[rng.usize(..keys.len())], number.to_le_bytes());
        let mut signature = vec![0; size.bytes()];
        let signed = library.sign(
            &RSA_PKCS1_SHA256,
            &SystemRandom::new(),
            &message,
            &mut signature,
        );
        signed.expect("the library signs with a valid key");
        let operation = RsaJob {
            key: key.clone(),
            block: keys::encode(&message, size).into(),
        };
        TestVector {
            operation,
            signature,
        }
    };
    (0..VECTORS).map(vector).collect()
}

fn batch(vectors: &[TestVector], count: usize) -> Vec<RsaJob> {
    let vectors = vectors.iter().cycle().take(count);
    vectors.map(|vector| vector.operation.clone()).collect()
}

fn check(signed: &[RsaJob], vectors: &[TestVector]) -> Result<(), Error> {
    let mut pairs = signed.iter().zip(vectors.iter().cycle());
    let is_right = pairs.all(|(operation, vector)| *operation.block == vector.signature);
    is_right.then_some(()).ok_or(Error::WrongResult)
}
