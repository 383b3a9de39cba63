//! Records start small, grow, and start over after a pause.

use super::*;
use crate::testing::records;
use std::time::Duration;

fn lengths(wire: &[u8]) -> Vec<usize> {
    records(wire).into_iter().map(<[u8]>::len).collect()
}

#[test]
fn records_start_within_a_packet_grow_and_shrink_after_a_pause() {
    for_each_suite(BOTH, |sites, suite| {
        let (mut peer, mut session) = Peer::connect(sites, suite);
        let full = peer.data(&[0; MAX_PLAINTEXT]).len();
        let (data, mut now) = (vec![0; 8 * MAX_PLAINTEXT], Instant::now());
        for _ in 0..2 {
            let mut first = lengths(&seal_at(&mut session, &data, now));
            first.pop();
            assert_eq!(first[..10], [1400; 10]);
            assert!(first.is_sorted() && first.last() == Some(&full));

            // Short pauses do not add up to a long one.
            for _ in 0..3 {
                now += Duration::from_millis(600);
                assert_eq!(lengths(&seal_at(&mut session, &data, now)), [full; 8]);
            }
            // A call that finds no data does not end a pause.
            now += Duration::from_millis(600);
            seal_at(&mut session, &[], now);
            now += Duration::from_millis(600);
        }
    });
}

#[test]
fn room_that_stays_empty_does_not_make_records_grow() {
    for_each_suite(BOTH, |sites, suite| {
        let (_, mut session) = Peer::connect(sites, suite);
        let now = Instant::now();
        for _ in 0..20 {
            seal_at(&mut session, b"a", now);
        }
        let wire = seal_at(&mut session, &[0; 20_000], now);
        assert_eq!(lengths(&wire)[..10], [1400; 10]);
    });
}
