//! Spreads one worker's requests over backends.

use crate::settings::Balance;
use std::cell::Cell;
use std::ops::Deref;
use std::rc::Rc;

/// What one worker has given one backend.
#[derive(Default)]
pub struct Load {
    /// Each request or connection under way holds a clone.
    pub(crate) users: Rc<()>,
    /// How far it is behind its share.
    credit: Cell<i64>,
}

impl Load {
    fn active(&self) -> u64 {
        Rc::strong_count(&self.users) as u64 - 1
    }
}

/// Picks among backends, each given with its weight and its load.
///
/// Round-robin raises each one's credit by its weight, and the one with the most pays for the
/// round, so that a heavy backend's turns are spread out. Least-connections does the same among
/// those with the fewest requests for their weight.
pub(crate) fn choose<T, L: Deref<Target = Load>>(
    balance: Balance,
    candidates: impl Iterator<Item = (T, u16, L)> + Clone,
) -> Option<T> {
    let burden = |weight: u16, load: &Load| match balance {
        Balance::RoundRobin => 0,
        Balance::LeastConnections => (load.active() << 20) / u64::from(weight),
    };
    let least = candidates
        .clone()
        .map(|(_, weight, load)| burden(weight, &load))
        .min()?;
    let (mut total, mut best) = (0, None::<(T, L)>);
    for (item, weight, load) in
        candidates.filter(|(_, weight, load)| burden(*weight, load) == least)
    {
        total += i64::from(weight);
        load.credit.set(load.credit.get() + i64::from(weight));
        if best
            .as_ref()
            .is_none_or(|(_, best)| load.credit.get() > best.credit.get())
        {
            best = Some((item, load));
        }
    }
    let (item, load) = best?;
    load.credit.set(load.credit.get() - total);
    Some(item)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(balance: Balance, weights: [u16; 3], loads: &[Load; 3]) -> usize {
        choose(balance, (0..3).map(|i| (i, weights[i], &loads[i]))).unwrap()
    }

    #[test]
    fn round_robin_spreads_a_heavy_backends_turns() {
        let loads = Default::default();
        let turns = [(); 12].map(|()| next(Balance::RoundRobin, [4, 1, 1], &loads));
        assert_eq!(turns, [0, 0, 1, 0, 2, 0, 0, 0, 1, 0, 2, 0]);
    }

    #[test]
    fn least_connections_keeps_the_open_ones_in_proportion() {
        let loads: [Load; 3] = Default::default();
        let open = |_| {
            loads[next(Balance::LeastConnections, [3, 2, 1], &loads)]
                .users
                .clone()
        };
        let mut users: Vec<_> = (0..60).map(open).collect();
        assert_eq!(loads.each_ref().map(Load::active), [30, 20, 10]);
        users.retain(|user| !Rc::ptr_eq(user, &loads[2].users));
        users.extend((0..10).map(open));
        assert_eq!(loads.each_ref().map(Load::active), [30, 20, 10]);
    }
}
