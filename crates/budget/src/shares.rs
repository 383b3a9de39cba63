//! Who holds most of something, by client, by site and by backend.
//!
//! Holders are counted in a fixed number of buckets, as in stochastic fair queueing. So counting
//! takes three additions, and no number of addresses can grow a table.

use std::cmp::Reverse;
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::sync::LazyLock;

const BUCKET_BITS: u32 = 12;
const BUCKETS: usize = 1 << BUCKET_BITS;
/// One who holds this many, or an eighth of all, can be made to give way. So a crowd of equals
/// does not undo one another's work.
const MANY: u32 = 32;

/// Secret, so that nobody can choose whose bucket to share.
static KEY: LazyLock<[u64; 2]> = LazyLock::new(|| [0, 1].map(|n| RandomState::new().hash_one(n)));

/// The buckets of a client, a site and a backend. Bucket 0 is for one that is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Owner {
    /// See [`Self::client`].
    pub client: u16,
    /// See [`Self::at_site`].
    pub site: u16,
    /// See [`Self::at_backend`].
    pub backend: u16,
}

impl Owner {
    /// An IPv4 address, or the /64 of an IPv6 one.
    pub fn client(address: IpAddr) -> Self {
        let client = bucket(match address.to_canonical() {
            IpAddr::V4(address) => address.to_bits().into(),
            IpAddr::V6(address) => (address.to_bits() >> 64) as u64,
        });
        Self {
            client,
            ..Self::default()
        }
    }

    /// `site` is its position.
    pub fn at_site(self, site: usize) -> Self {
        let site = (1 + site % (BUCKETS - 1)) as u16;
        Self { site, ..self }
    }

    /// `backend` is any number that is its own.
    pub fn at_backend(self, backend: usize) -> Self {
        let backend = bucket(backend as u64);
        Self { backend, ..self }
    }

    fn buckets(self) -> [usize; 3] {
        [self.client, self.site, self.backend].map(|bucket| usize::from(bucket) % BUCKETS)
    }
}

/// Multiply-shift hashing, under which two numbers meet by chance alone, and neighbours never.
fn bucket(number: u64) -> u16 {
    let mixed = (number >> 8).wrapping_mul(KEY[0] | 1).wrapping_add(KEY[1]);
    (1 + ((mixed >> (64 - BUCKET_BITS)) + (number & 0xff)) % (BUCKETS as u64 - 1)) as u16
}

/// One client, one site or one backend.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Holder {
    kind: usize,
    bucket: usize,
}

impl Holder {
    /// Or else it is a site or a backend.
    pub fn is_client(self) -> bool {
        self.kind == 0
    }

    /// Whether what `owner` has is among its holdings.
    pub fn includes(self, owner: Owner) -> bool {
        owner.buckets()[self.kind] == self.bucket
    }
}

/// How many of something each holder has.
pub struct Shares {
    counts: Box<[[u32; BUCKETS]]>,
    total: u32,
}

impl Default for Shares {
    fn default() -> Self {
        Self {
            counts: vec![[0; BUCKETS]; 3].into(),
            total: 0,
        }
    }
}

impl Shares {
    /// Of all holders.
    #[inline]
    pub fn total(&self) -> usize {
        self.total as usize
    }

    /// `owner` has taken one.
    #[inline]
    pub fn add(&mut self, owner: Owner) {
        self.total += 1;
        for (counts, bucket) in self.counts.iter_mut().zip(owner.buckets()) {
            counts[bucket] += 1;
        }
    }

    /// It has given one back.
    #[inline]
    pub fn remove(&mut self, owner: Owner) {
        self.total -= 1;
        for (counts, bucket) in self.counts.iter_mut().zip(owner.buckets()) {
            counts[bucket] -= 1;
        }
    }

    /// What its client, its site and its backend hold together. Of a [`Holder`]'s holdings, the one
    /// with the most should go first.
    pub fn weight(&self, owner: Owner) -> u32 {
        let known = (self.counts.iter().zip(owner.buckets())).filter(|&(_, bucket)| bucket != 0);
        known.map(|(counts, bucket)| counts[bucket]).sum()
    }

    /// Whether `owner` would still have no less than `newcomer` after giving one up to it. By this
    /// test, a client that has many gains nothing by spreading them over sites or backends.
    pub fn outweighs(&self, owner: Owner, newcomer: Owner) -> bool {
        self.weight(owner) > self.weight(newcomer) + 1
    }

    /// Who is to give way to `newcomer`: the client, or else the site or the backend, that holds
    /// most, if that is at least twice what the newcomer's own would hold.
    pub fn yielding_to(&self, newcomer: Owner) -> Option<Holder> {
        let known = newcomer
            .buckets()
            .into_iter()
            .enumerate()
            .filter(|&(_, bucket)| bucket != 0);
        let mut own = known.map(|(kind, bucket)| (kind, self.counts[kind][bucket]));
        own.find_map(|(kind, own)| self.top(kind, own))
    }

    /// The client that would give way to one that holds nothing.
    pub fn top_client(&self) -> Option<Holder> {
        self.top(0, 0)
    }

    fn top(&self, kind: usize, own: u32) -> Option<Holder> {
        let least = (2 * (own + 1)).max(MANY.min(self.total / 8));
        // So it costs next to nothing to refuse the one who holds most.
        if least > self.total - own {
            return None;
        }
        let counts = &self.counts[kind][1..];
        let most = counts.iter().copied().max().filter(|&most| most >= least)?;
        let bucket = 1 + counts.iter().position(|&count| count == most)?;
        Some(Holder { kind, bucket })
    }
}

/// A connection, as it is judged when memory is short.
#[derive(Clone, Copy, Debug)]
pub struct Holding<K> {
    /// Tells the caller which it is.
    pub key: K,
    /// Its backend does not count.
    pub owner: Owner,
    /// About how much closing it would free.
    pub bytes: usize,
    /// Since it last did anything.
    pub quiet_millis: u32,
}

impl<K> Holding<K> {
    /// Bytes that have not moved for four seconds count seventeen times.
    fn cost(&self) -> u64 {
        self.bytes as u64 * u64::from(1 + self.quiet_millis.min(4000) / 250)
    }
}

/// The order in which to close them: each time, the most stalled of the client that then holds
/// most. A site's holdings count against each of its clients, at an eighth.
pub fn shedding_order<K>(mut holdings: Vec<Holding<K>>) -> impl Iterator<Item = Holding<K>> {
    holdings.sort_unstable_by_key(|holding| (holding.cost(), holding.quiet_millis));
    // From the last to go to the first, each ranks by what its holders still have at its turn.
    let (mut clients, mut sites) = (vec![0; BUCKETS], vec![0; BUCKETS]);
    let rank = |holding: Holding<K>| {
        let [client, site, _] = holding.owner.buckets();
        clients[client] += holding.cost();
        sites[site] += holding.cost();
        (clients[client] + sites[site] / 8, holding)
    };
    let mut ranked: Vec<_> = holdings.into_iter().map(rank).collect();
    ranked.sort_unstable_by_key(|&(rank, _)| Reverse(rank));
    ranked.into_iter().map(|(_, holding)| holding)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owner(client: u16, site: u16, backend: u16) -> Owner {
        Owner {
            client,
            site,
            backend,
        }
    }

    fn shares(owners: impl IntoIterator<Item = Owner>) -> Shares {
        let mut shares = Shares::default();
        owners.into_iter().for_each(|owner| shares.add(owner));
        shares
    }

    #[test]
    fn a_client_is_an_ipv4_address_or_an_ipv6_network() {
        let client = |text: &str| Owner::client(text.parse().unwrap());
        assert_eq!(client("2001:db8:0:1::1"), client("2001:db8:0:1:ffff::2"));
        assert_eq!(client("::ffff:192.0.2.1"), client("192.0.2.1"));
        for pattern in ["2001:db8:0:N::1", "192.0.2.N", "::ffff:N.0.2.1"] {
            let nth = |n: u8| client(&pattern.replace('N', &n.to_string()));
            assert!((1..=255).any(|n| nth(n) != nth(0)));
        }
    }

    #[test]
    fn the_client_the_site_or_the_backend_that_holds_most_gives_way() {
        let of_one_client = shares((1..=20).map(|n| owner(1, n, n)));
        let of_one_site = shares((1..=20).map(|n| owner(n, 1, n)));
        let of_one_backend = shares((1..=20).map(|n| owner(n, n, 1)));
        for (kind, shares) in [of_one_client, of_one_site, of_one_backend]
            .iter()
            .enumerate()
        {
            assert_eq!(
                shares.yielding_to(owner(30, 30, 30)),
                Some(Holder { kind, bucket: 1 })
            );
            assert_eq!(shares.yielding_to(owner(1, 1, 1)), None);
        }
    }

    #[test]
    fn equals_do_not_push_one_another_out() {
        let crowd = shares((0..600).map(|n| owner(1 + n / 6, 1, 1)));
        assert_eq!(crowd.yielding_to(owner(999, 1, 1)), None);

        let mut two = shares([owner(1, 1, 1); 30]);
        while two.yielding_to(owner(2, 1, 1)).is_some() {
            two.remove(owner(1, 1, 1));
            two.add(owner(2, 1, 1));
        }
        assert_eq!(two.weight(owner(2, 0, 0)), 10);
        assert_eq!(two.yielding_to(owner(1, 1, 1)), None);
    }

    fn order(holdings: &[(u16, u16, usize, u32)]) -> Vec<usize> {
        let holdings = holdings.iter().enumerate();
        let holdings = holdings.map(|(key, &(client, site, bytes, quiet_millis))| Holding {
            key,
            owner: owner(client, site, 0),
            bytes,
            quiet_millis,
        });
        shedding_order(holdings.collect())
            .map(|holding| holding.key)
            .collect()
    }

    #[test]
    fn the_most_stalled_of_whoever_holds_most_is_shed_first() {
        let (stalled, moving) = (5000, 0);
        let of_two = [
            (1, 1, 100, stalled),
            (2, 1, 150, stalled),
            (1, 1, 100, 2 * stalled),
            (1, 1, 100, moving),
        ];
        assert_eq!(order(&of_two), [2, 1, 0, 3]);
        assert_eq!(order(&[(1, 1, 1000, moving), (2, 1, 100, stalled)]), [1, 0]);

        let mut crowd: Vec<_> = (1..=100).map(|n| (n, 1, 100, stalled)).collect();
        crowd.push((999, 2, 300, stalled));
        assert!(!order(&crowd)[..50].contains(&100));
    }
}
