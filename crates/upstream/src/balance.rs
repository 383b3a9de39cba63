//! Picks one of several backends, or one of a backend's addresses.

use std::cell::Cell;

/// One of those to pick from, as one worker sees it.
pub(crate) struct BalanceEntry<'a, T> {
    pub(crate) item: T,
    /// Above zero.
    pub(crate) weight: u32,
    /// Its requests or connections under way.
    pub(crate) active: u32,
    /// How far it is behind its share.
    pub(crate) credit: &'a Cell<i64>,
    /// A hash of its name, which is the same on every machine.
    pub(crate) identity: u64,
}

#[derive(Clone, Copy)]
pub(crate) enum Strategy {
    RoundRobin,
    LeastConnections,
    /// With the hash of the request's key.
    Hash(u64),
}

pub(crate) fn choose<'a, T>(
    strategy: Strategy,
    candidates: impl Iterator<Item = BalanceEntry<'a, T>> + Clone,
) -> Option<T> {
    match strategy {
        Strategy::RoundRobin => round_robin(candidates),
        Strategy::LeastConnections => {
            let load = |it: &BalanceEntry<T>| (u64::from(it.active) << 30) / u64::from(it.weight);
            let least = candidates.clone().map(|it| load(&it)).min()?;
            round_robin(candidates.filter(|it| load(it) == least))
        }
        Strategy::Hash(key) => {
            let scored = candidates.map(|it| (score(key, &it), it.item));
            let best = scored.max_by(|a, b| a.0.total_cmp(&b.0));
            best.map(|(_, item)| item)
        }
    }
}

/// Raises each one's credit by its weight, and the one with the most pays for the round, so that
/// a heavy backend's turns are spread out.
fn round_robin<'a, T>(candidates: impl Iterator<Item = BalanceEntry<'a, T>>) -> Option<T> {
    let (mut total, mut best) = (0, None::<BalanceEntry<T>>);
    for candidate in candidates {
        let weight = i64::from(candidate.weight);
        total += weight;
        candidate.credit.update(|credit| credit + weight);
        if (best.as_ref()).is_none_or(|best| candidate.credit > best.credit) {
            best = Some(candidate);
        }
    }
    let best = best?;
    best.credit.update(|credit| credit - total);
    Some(best.item)
}

/// Weighted rendezvous hashing: a score depends on no other candidate, so one that comes or goes
/// moves only its own keys.
fn score<T>(key: u64, candidate: &BalanceEntry<T>) -> f64 {
    let hash = xxhash_rust::xxh3::xxh3_64_with_seed(&key.to_le_bytes(), candidate.identity);
    let fraction = ((hash >> 12) as f64 + 0.5) / (1u64 << 52) as f64;
    f64::from(candidate.weight) / -fraction.ln()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default)]
    struct Three {
        active: [u32; 3],
        credits: [Cell<i64>; 3],
    }

    impl Three {
        fn next(&self, strategy: Strategy, weights: [u32; 3]) -> usize {
            let candidates = (0..3).filter(|&at| weights[at] > 0).map(|at| BalanceEntry {
                item: at,
                weight: weights[at],
                active: self.active[at],
                credit: &self.credits[at],
                identity: at as u64,
            });
            choose(strategy, candidates).unwrap()
        }
    }

    #[test]
    fn round_robin_spreads_a_heavy_backends_turns() {
        let three = Three::default();
        let turns = [(); 12].map(|()| three.next(Strategy::RoundRobin, [4, 1, 1]));
        assert_eq!(turns, [0, 0, 1, 0, 2, 0, 0, 0, 1, 0, 2, 0]);
    }

    #[test]
    fn least_connections_keeps_the_open_ones_in_proportion() {
        let mut three = Three::default();
        for count in [60, 10] {
            three.active[2] = 0;
            for _ in 0..count {
                three.active[three.next(Strategy::LeastConnections, [3, 2, 1])] += 1;
            }
            assert_eq!(three.active, [30, 20, 10]);
        }
    }

    #[test]
    fn a_hash_follows_the_weights_and_moves_only_the_keys_of_one_that_leaves() {
        let (three, mut counts) = (Three::default(), [0_i32; 3]);
        for key in (0..6000).map(Strategy::Hash) {
            let (before, after) = (three.next(key, [3, 2, 1]), three.next(key, [3, 0, 1]));
            assert!(before == after || before == 1);
            counts[before] += 1;
        }
        assert_eq!(counts.map(|count| (count + 125) / 250), [12, 8, 4]);
    }
}
