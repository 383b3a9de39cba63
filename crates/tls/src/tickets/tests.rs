//! Ticket keys over time and over a fleet, and the store of sessions for 0-RTT.

use super::*;
use aws_lc_rs::{aead, hmac};

const HOUR: u64 = 60 * 60;
const START: u64 = 500_000 * HOUR;
const SCOPE: Scope = [1; 32];
const SESSION: &[u8] = b"a session, with its secret";

fn shared(number: u8, previous: Option<&TicketKeys>, now: u64) -> TicketKeys {
    TicketKeys::new(Some(TicketKey::new(&[number; 32])), previous, now)
}

fn seal(keys: &TicketKeys, now: u64) -> Vec<u8> {
    keys.seal(&SCOPE, SESSION, now).unwrap()
}

fn opens(keys: &TicketKeys, ticket: &[u8], now: u64) -> bool {
    let session = keys.open(&SCOPE, ticket, now);
    session
        .inspect(|session| assert_eq!(**session, SESSION))
        .is_some()
}

/// Servers of different releases must agree, so the derivation and the layout are fixed.
#[test]
fn a_ticket_is_as_its_format_says() {
    let ticket = seal(&shared(7, None, START), START + HOUR - 1);
    let mac =
        |algorithm, key: &[u8], data: &[u8]| hmac::sign(&hmac::Key::new(algorithm, key), data);
    let root = mac(hmac::HMAC_SHA256, b"manyshake ticket key 1", &[7; 32]);
    let derived = mac(hmac::HMAC_SHA512, root.as_ref(), &500_000_u64.to_be_bytes());
    assert_eq!(ticket[..8], derived.as_ref()[56..]);
    assert_eq!(ticket[8..10], [0, SESSION.len() as u8 + 16]);
    let key = aead::UnboundKey::new(&aead::AES_256_GCM_SIV, &derived.as_ref()[..32]).unwrap();
    let nonce = aead::Nonce::try_assume_unique_for_key(&ticket[10..22]).unwrap();
    let mut sealed = ticket[22..].to_vec();
    let opened =
        aead::LessSafeKey::new(key).open_in_place(nonce, aead::Aad::from(SCOPE), &mut sealed);
    assert_eq!(opened.unwrap(), SESSION);
}

#[test]
fn a_ticket_lasts_its_lifetime_on_any_server_whose_clock_is_near() {
    for made in [START, START + HOUR - 1] {
        let ticket = seal(&shared(1, None, START), made);
        let other = shared(1, None, START);
        for (now, expected) in [
            (made - 2 * HOUR, false),
            (made - HOUR, true),
            (made, true),
            (made + LIFETIME, true),
            (made + LIFETIME + HOUR, false),
        ] {
            assert_eq!(opens(&other, &ticket, now), expected, "{made} at {now}");
        }
        assert!(!opens(&shared(2, None, START), &ticket, made));
    }
}

#[test]
fn a_key_of_the_process_outlives_a_reload_and_is_lost_for_good_in_time() {
    let keys = TicketKeys::new(None, None, START);
    let ticket = seal(&keys, START);
    assert!(!opens(&TicketKeys::new(None, None, START), &ticket, START));
    let reloaded = TicketKeys::new(None, Some(&keys), START + 1);
    assert!(opens(&reloaded, &ticket, START + LIFETIME));
    assert!(!opens(&reloaded, &ticket, START + LIFETIME + HOUR));
    assert!(!opens(&reloaded, &ticket, START));
}

#[test]
fn a_fleet_whose_key_is_half_replaced_loses_no_session() {
    let behind = shared(1, None, START);
    let before = seal(&behind, START);
    let updated = shared(2, Some(&shared(1, None, START)), START);
    let reloaded = shared(2, Some(&updated), START + 60);
    let restarted = shared(2, None, START);

    let now = START + HOUR - 1;
    let during = seal(&reloaded, now);
    assert!(
        [&behind, &reloaded, &restarted]
            .iter()
            .all(|keys| opens(keys, &during, now))
    );
    assert!(opens(&reloaded, &seal(&behind, now), now + LIFETIME));
    assert!(opens(&reloaded, &before, now));

    let now = START + HOUR;
    let after = seal(&reloaded, now);
    assert!(opens(&restarted, &after, now) && !opens(&behind, &after, now));
    let now = START + HOUR + LIFETIME;
    assert!(!opens(&reloaded, &seal(&behind, now), now));
}

#[test]
fn no_two_tickets_are_alike_and_no_damaged_one_opens() {
    let keys = shared(1, None, START);
    let ticket = seal(&keys, START);
    assert_ne!(ticket[10..22], seal(&keys, START)[10..22]);
    assert!(keys.open(&[2; 32], &ticket, START).is_none());
    for position in 0..ticket.len() {
        let mut damaged = ticket.clone();
        damaged[position] ^= 1 << (position % 8);
        assert!(!opens(&keys, &damaged, START) && !opens(&keys, &ticket[..position], START));
    }
}

#[test]
fn a_stored_session_resumes_once_in_its_scope_and_its_lifetime() {
    let store = SessionCache::default();
    for (scope, now, expected) in [
        (SCOPE, START, true),
        ([2; 32], START, false),
        (SCOPE, START + LIFETIME, false),
    ] {
        assert!(store.put(&SCOPE, &[9; 32], SESSION.to_vec().into(), START));
        assert_eq!(store.take(&scope, &[9; 32], now).is_some(), expected);
        assert!(store.take(&SCOPE, &[9; 32], START).is_none());
    }
    assert!(store.take(&SCOPE, &[], START).is_none());
}

#[test]
fn a_full_store_drops_its_oldest_sessions() {
    const LEN: usize = 8 << 10;
    let (store, mut rng) = (SessionCache::default(), fastrand::Rng::with_seed(1));
    let id = |_| std::array::from_fn(|_| rng.u8(..));
    let ids: Vec<[u8; 32]> = (0..cache::MAX_BYTES / LEN * 3 / 2).map(id).collect();
    for id in &ids {
        assert!(store.put(&SCOPE, id, vec![0; LEN].into(), START));
    }
    let is_kept = |id: &[u8; 32]| store.take(&SCOPE, id, START).is_some();
    let kept: Vec<_> = ids.iter().map(is_kept).collect();
    assert!(kept.iter().filter(|&&is_kept| is_kept).count() * LEN <= cache::MAX_BYTES);
    assert!(!kept[0] && kept.iter().rev().take(1000).all(|&is_kept| is_kept));
}
