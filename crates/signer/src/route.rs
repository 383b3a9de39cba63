//! Races the paths of `simd` against each other and against `scalar`, and keeps the quickest way
//! to sign each size of batch.

#[cfg(all(test, target_arch = "x86_64"))]
mod tests;

use crate::{Fault, PrivateKey, Stopwatch};
use manyshake_kernels::rsa::{LARGEST_BATCH, Path};
use std::array::from_fn;
use std::sync::Arc;
use std::time::Duration;

/// Turns that each contestant gets at start-up. The first also pays for one-time set-up.
pub(crate) const TRIALS: usize = 5;
/// A path must beat `scalar` by this factor.
const MARGIN: f64 = 1.05;

/// A path of `simd`, or `None` for `scalar`.
pub(crate) type Way = Option<Path>;

/// How keys of one size sign, where `simd` is of use to them.
#[derive(Debug)]
pub(crate) struct Route {
    /// The path that makes the most signatures a second.
    pub(crate) fastest: Path,
    /// For batches of 1, 2, and so on.
    ways: [Way; LARGEST_BATCH],
}

impl Route {
    /// Tests and times every path of this CPU with `key`. Gives `None` if `scalar` may compete and
    /// no path beats it, and an error if no path passes.
    pub(crate) fn measure(
        key: &Arc<PrivateKey>,
        scalar_competes: bool,
    ) -> Result<Option<Self>, Fault> {
        let paths = Path::detect();
        let scalar = (scalar_competes && !paths.is_empty()).then_some(None);
        let ways: Vec<_> = scalar
            .into_iter()
            .chain(paths.into_iter().map(Some))
            .collect();
        let mut stopwatches: Vec<_> = ways.iter().map(|&way| Stopwatch::on(way, key)).collect();
        let times = race(&ways, |index| stopwatches[index].time_batch())?;
        let (algorithm, times_text) = (key.algorithm().name(), times.iter().map(describe));
        tracing::debug!("{algorithm}: {}", Vec::from_iter(times_text).join(", "));
        Ok(Self::choose(&times))
    }

    /// The quickest way to make `count` signatures, up to a full batch.
    pub(crate) fn way(&self, count: usize) -> Way {
        self.ways[count.clamp(1, self.fastest.batch()) - 1]
    }

    /// The largest batch that `scalar` signs, or 0.
    pub(crate) fn most_for_scalar(&self) -> usize {
        let mut counts = 1..=self.fastest.batch();
        counts
            .rfind(|&count| self.way(count).is_none())
            .unwrap_or(0)
    }

    /// From the time that each way takes for a full batch. A batch costs the same however full.
    fn choose(times: &[(Way, Duration)]) -> Option<Self> {
        let quickest = |count: usize| {
            let cost = |&&(way, time): &&(Way, Duration)| {
                let margin = way.map_or(1.0, |_| MARGIN);
                time.mul_f64(margin * count.div_ceil(batch(way)) as f64)
            };
            times.iter().min_by_key(cost)?.0
        };
        Some(Self {
            // That many fill whole batches of every way.
            fastest: quickest(times.iter().map(|&(way, _)| batch(way)).product())?,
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

/// The signatures in a full batch.
pub(crate) fn batch(way: Way) -> usize {
    way.map_or(1, Path::batch)
}

/// The best time of each way that never fails. `turn` signs and checks a full batch on the way at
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
    format!("{name} signs {} in {time:.0?}", batch(way))
}
