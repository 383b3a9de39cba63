//! A set of addresses, which may be as long as a block list.

use ipnet::IpNet;
use std::net::IpAddr;

/// In order, and with no overlap.
pub struct AddressSet(Vec<IpNet>);

impl AddressSet {
    /// The union of `networks`.
    pub fn new<'a>(networks: impl IntoIterator<Item = &'a IpNet>) -> Self {
        let mut networks: Vec<_> = networks.into_iter().map(IpNet::trunc).collect();
        networks.sort_by_key(|network| (network.addr(), network.prefix_len()));
        networks.dedup_by(|network, before| before.contains(&*network));
        Self(networks)
    }

    pub(super) fn has(&self, address: IpAddr) -> bool {
        let after = self.0.partition_point(|network| network.addr() <= address);
        self.0[..after]
            .last()
            .is_some_and(|network| network.contains(&address))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn is_all(&self) -> bool {
        matches!(self.0[..], [v4, v6] if v4.prefix_len() == 0 && v6.prefix_len() == 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_search_of_every_range() {
        let rng = &mut fastrand::Rng::with_seed(1);
        let address = |rng: &mut fastrand::Rng| match rng.bool() {
            true => IpAddr::from([rng.u8(..), 0, 0, 0]),
            false => IpAddr::from([rng.u16(..) & 0xff00, 0, 0, 0, 0, 0, 0, 0]),
        };
        for count in (0..200).map(|round| round % 20) {
            let network = |_| IpNet::new(address(rng), rng.u8(1..=8)).unwrap();
            let networks: Vec<_> = (0..count).map(network).collect();
            let set = AddressSet::new(&networks);
            for probe in (0..50).map(|_| address(rng)) {
                let is_in = networks.iter().any(|network| network.contains(&probe));
                assert_eq!(set.has(probe), is_in, "{probe} in {networks:?}");
            }
        }
    }
}
