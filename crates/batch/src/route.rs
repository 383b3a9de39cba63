//! Races the paths of `simd` against each other and against `scalar`, and keeps the quickest way
//! to do each size of batch.

#[cfg(all(test, target_arch = "x86_64"))]
mod tests;

use crate::simd::{MOST_LANES, Path};
use crate::speed::Sample;
use crate::{Fault, Stopwatch};
use std::array::from_fn;
use std::time::Duration;

/// Turns that each contestant gets at start-up. The first also pays for one-time set-up.
pub(crate) const TRIALS: usize = 5;
/// A path must beat `scalar` by this factor.
const MARGIN: f64 = 1.05;

/// A path of `simd`, or `None` for `scalar`.
pub(crate) type Way = Option<Path>;

/// How one algorithm is done, where `simd` is of use to it.
#[derive(Debug)]
pub(crate) struct Route {
    /// The path that does the most operations a second.
    pub(crate) fastest: Path,
    /// For batches of 1, 2, and so on.
    ways: [Way; MOST_LANES],
}

impl Route {
    /// Tests and times `paths` on `sample`. Gives `None` if `scalar` may compete and no path beats
    /// it, and an error if no path passes.
    pub(crate) fn measure(
        sample: &Sample,
        paths: &[Path],
        scalar_competes: bool,
    ) -> Result<Option<Self>, Fault> {
        let scalar = (scalar_competes && !paths.is_empty()).then_some(None);
        let ways = Vec::from_iter(scalar.into_iter().chain(paths.iter().copied().map(Some)));
        let stopwatches = ways.iter().map(|&way| Stopwatch::on(way, sample));
        let mut stopwatches = stopwatches.collect::<Result<Vec<_>, _>>()?;
        let times = race(&ways, |index| stopwatches[index].time_and_test())?;
        let (algorithm, times_text) = (sample.algorithm().name(), times.iter().map(describe));
        tracing::debug!("{algorithm}: {}", Vec::from_iter(times_text).join(", "));
        Ok(Self::choose(&times))
    }

    /// The quickest way to do `count` operations.
    pub(crate) fn way(&self, count: usize) -> Way {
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
    fn choose(times: &[(Way, Duration)]) -> Option<Self> {
        let quickest = |count: usize| {
            let cost = |&&(way, time): &&(Way, Duration)| {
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
    pub(crate) fn to(path: Path, smallest: usize) -> Self {
        Self {
            fastest: path,
            ways: from_fn(|index| (index + 1 >= smallest).then_some(path)),
        }
    }
}

/// The operations in a full batch.
pub(crate) fn lanes(way: Way) -> usize {
    way.map_or(1, Path::lanes)
}

/// The best time of each way that never fails. `turn` does and checks a full batch on the way at
/// an index, so this is also the self-test.
fn race(
    ways: &[Way],
    mut turn: impl FnMut(usize) -> Result<Duration, Fault>,
) -> Result<Vec<(Way, Duration)>, Fault> {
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

fn describe(&(way, time): &(Way, Duration)) -> String {
    let name = way.map_or("scalar", Path::name);
    format!("{name} does {} in {time:.0?}", lanes(way))
}
