//! A set of addresses, which may be as long as a block list.

use crate::config::rules::Clients;
use crate::config::values::List;
use ipnet::IpNet;
use std::net::IpAddr;

/// In order, and with no overlap.
pub struct Addresses(Vec<IpNet>);

impl Addresses {
    pub fn new(list: &List<Clients>) -> Self {
        let networks = list.0.iter().flat_map(|member| &member.0).map(IpNet::trunc);
        let mut networks: Vec<_> = networks.collect();
        networks.sort_by_key(|network| (network.addr(), network.prefix_len()));
        networks.dedup_by(|network, before| before.contains(&*network));
        Self(networks)
    }

    pub fn has(&self, address: IpAddr) -> bool {
        let after = self.0.partition_point(|network| network.addr() <= address);
        self.0[..after]
            .last()
            .is_some_and(|network| network.contains(&address))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_all(&self) -> bool {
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
            let set = Addresses::new(&List(vec![Clients(networks.clone())]));
            for probe in (0..50).map(|_| address(rng)) {
                let is_in = networks.iter().any(|network| network.contains(&probe));
                assert_eq!(set.has(probe), is_in, "{probe} in {networks:?}");
            }
        }
    }
}
