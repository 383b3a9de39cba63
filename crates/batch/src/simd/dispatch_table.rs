//! Races the paths of `simd` against each other and against `scalar`, and keeps the quickest way
//! to do each size of batch.

#[cfg(all(test, target_arch = "x86_64"))]
mod tests;

use super::{KernelEngines, KernelPath, MAX_LANES};
use crate::{Benchmark, Fault, Workload, scalar};
use std::array::from_fn;
use std::time::Duration;

/// Turns that each contestant gets at start-up. The first also pays for one-time set-up.
const TRIALS: usize = 5;
/// A path must beat `scalar` by this factor.
const MARGIN: f64 = 1.05;

/// A path of `simd`, or `None` for `scalar`.
pub(crate) type Implementation = Option<KernelPath>;

/// How one algorithm is done, where `simd` is of use to it.
#[derive(Debug)]
pub(crate) struct DispatchTable {
    /// The path that does the most operations a second.
    pub(crate) fastest: KernelPath,
    /// For batches of 1, 2, and so on.
    ways: [Implementation; MAX_LANES],
}

impl DispatchTable {
    /// Tests and times `paths` on `workload`. Gives `None` if `scalar` may compete and no path beats
    /// it, and an error if no path passes.
    pub(crate) fn measure(
        workload: &Workload,
        paths: &[KernelPath],
        scalar_competes: bool,
    ) -> Result<Option<Self>, Fault> {
        let scalar = (scalar_competes && !paths.is_empty()).then_some(None);
        let ways = Vec::from_iter(scalar.into_iter().chain(paths.iter().copied().map(Some)));
        let benchmarks = ways.iter().map(|&way| benchmark(way, workload, lanes(way)));
        let mut benchmarks = benchmarks.collect::<Result<Vec<_>, _>>()?;
        let times = race(&ways, |index| benchmarks[index].time_and_test())?;
        let (algorithm, times_text) = (workload.algorithm().name(), times.iter().map(describe));
        tracing::debug!("{algorithm}: {}", Vec::from_iter(times_text).join(", "));
        Ok(Self::choose(&times))
    }

    /// The quickest way to do `count` operations.
    pub(crate) fn way(&self, count: usize) -> Implementation {
        self.ways[count.clamp(1, self.fastest.lanes()) - 1]
    }

    /// The largest batch that `scalar` does, or 0.
    pub(crate) fn most_for_scalar(&self) -> usize {
        let mut counts = 1..=self.fastest.lanes();
        counts
            .rfind(|&count| self.way(count).is_none())
            .unwrap_or(0)
    }

    /// From the time that each way takes for a full batch. A batch costs the same however full.
    fn choose(times: &[(Implementation, Duration)]) -> Option<Self> {
        let quickest = |count: usize| {
            let cost = |&&(way, time): &&(Implementation, Duration)| {
                let margin = way.map_or(1.0, |_| MARGIN);
                time.mul_f64(margin * count.div_ceil(lanes(way)) as f64)
            };
            times.iter().min_by_key(cost)?.0
        };
        Some(Self {
            // That many fill whole batches of every way.
            fastest: quickest(times.iter().map(|&(way, _)| lanes(way)).product())?,
            ways: from_fn(|index| quickest(index + 1)),
        })
    }

    /// Batches from `smallest` to full go to `path`.
    #[cfg(test)]
    pub(crate) fn to(path: KernelPath, smallest: usize) -> Self {
        Self {
            fastest: path,
            ways: from_fn(|index| (index + 1 >= smallest).then_some(path)),
        }
    }
}

pub(crate) fn benchmark(
    way: Implementation,
    workload: &Workload,
    count: usize,
) -> Result<Benchmark, Fault> {
    let mut kernels = KernelEngines::default();
    Benchmark::on_cpu(workload, count, move |batch| match way {
        Some(path) => kernels.compute(path, batch),
        None => scalar::compute_all(batch),
    })
}

/// The time of one operation in a full batch.
pub(crate) fn cost(way: Implementation, workload: &Workload) -> Result<Duration, Fault> {
    let mut benchmark = benchmark(way, workload, lanes(way))?;
    let better = |best: Duration, _| Ok(best.min(benchmark.time_batch()?));
    Ok((0..TRIALS).try_fold(Duration::MAX, better)? / lanes(way) as u32)
}

/// The operations in a full batch.
fn lanes(way: Implementation) -> usize {
    way.map_or(1, KernelPath::lanes)
}

/// The best time of each way that never fails. `turn` does and checks a full batch on the way at
/// an index, so this is also the self-test.
fn race(
    ways: &[Implementation],
    mut turn: impl FnMut(usize) -> Result<Duration, Fault>,
) -> Result<Vec<(Implementation, Duration)>, Fault> {
    let mut results = vec![Ok(Duration::MAX); ways.len()];
    for _ in 0..TRIALS {
        for (index, result) in results.iter_mut().enumerate() {
            *result = result.and_then(|best| Ok(best.min(turn(index)?)));
        }
    }
    let entries = || ways.iter().copied().zip(results.iter().copied());
    let has_a_path = entries().any(|(way, result)| way.is_some() && result.is_ok());
    let mut times = Vec::new();
    for (way, result) in entries() {
        match (way, result) {
            (_, Ok(time)) => times.push((way, time)),
            (Some(path), Err(fault)) if has_a_path => tracing::error!(
                "provider simd leaves out its {} path, which failed its self-test: {fault}",
                path.name()
            ),
            (_, Err(fault)) => return Err(fault),
        }
    }
    Ok(times)
}

fn describe(&(way, time): &(Implementation, Duration)) -> String {
    let name = way.map_or("scalar", KernelPath::name);
    format!("{name} does {} in {time:.0?}", lanes(way))
}
