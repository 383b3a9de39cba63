//! X25519 with faults put in. `tests/curves` shows that no input passes for one.

use super::fixed_base::FixedBase;
use super::ladder::agree;
use super::{Fraction, write_quotients};
use crate::curves::field::Field;
use crate::curves::field::ifma::p25519::Element;
use crate::curves::injection::corrupt_next_pass;
use crate::curves::lanes::MAX_LANES;
use crate::curves::lanes::faulty::{Faulty, Glitch, PENDING};
use crate::curves::lanes::model::Model;
use crate::curves::scratch::{PASS, Scratch};
use crate::curves::{Engine, Error, Path};
use fastrand::Rng;
use std::ops::Range;

type Values = [[u8; 32]; MAX_LANES];

#[test]
fn a_fault_withholds_the_whole_batch_and_spares_the_engine() {
    let inputs = [[9; 32]; PASS + 2];
    for engine in Path::detected().chain([Path::model()]).map(Engine::new) {
        for is_agreement in [false, true] {
            let mut outputs = inputs;
            let mut run = || match is_agreement {
                true => (engine.x25519_agree(&inputs, &inputs, &mut outputs), outputs),
                false => (engine.x25519_public_keys(&inputs, &mut outputs), outputs),
            };
            corrupt_next_pass();
            assert_eq!(run(), (Err(Error::Fault), [[0; 32]; PASS + 2]));
            assert_eq!(run().0, Ok(()));
        }
    }
}

#[test]
fn a_zeroed_lane_does_not_pass_for_a_point_of_low_order() {
    let [zero, one] = [0, 1].map(|value| Element::<Model>::constant([value, 0, 0, 0]));
    for (numerator, denominator) in [(zero, zero), (zero, one), (one, zero)] {
        let fractions = [Fraction {
            numerator,
            denominator,
            residue: zero,
        }];
        let verdict = Scratch::with(|scratch| {
            write_quotients(scratch, &fractions, |_| false, &mut [[0; 32]])
        });
        assert_eq!(verdict, Err(Error::Fault));
    }
}

#[test]
fn a_corrupt_table_is_caught() {
    let (mut base, secrets) = (FixedBase::<Element<Model>>::new(), values(1));
    for (row, element) in (0..42).flat_map(|row| [0, 1, 2].map(|element| (row, element))) {
        for expected in [Err(Error::Fault), Ok(())] {
            let limb = &mut base.table.limbs_mut(row, element)[2];
            limb.0.iter_mut().for_each(|x| *x ^= 1 << 30);
            let verdict =
                Scratch::with(|scratch| base.public_keys(scratch, &secrets[..1], &mut [[0; 32]]));
            assert_eq!(verdict, expected);
        }
    }
}

#[test]
fn flipped_bits_in_the_ladder_let_no_wrong_secret_out() {
    let (secrets, mut peers) = (values(1), values(2));
    peers[3] = [0; 32];
    flip_bits(|scratch, shared| agree::<Element<Faulty>>(scratch, &secrets, &peers, shared));
}

#[test]
fn flipped_bits_in_the_comb_let_no_wrong_public_key_out() {
    let (base, secrets) = (FixedBase::<Element<Faulty>>::new(), values(1));
    flip_bits(|scratch, publics| base.public_keys(scratch, &secrets, publics));
}

/// Some flips do no harm, being in bits that nothing reads. The few instructions that read the secret
/// are not covered: a flip there can give the right result for another secret.
fn flip_bits(work: impl Fn(&mut Scratch<'_>, &mut Values) -> Result<(), Error>) {
    const TRIALS: usize = 150;
    let run = |fault| {
        PENDING.set(Some(fault));
        let mut outputs = Values::default();
        Scratch::with(|scratch| work(scratch, &mut outputs)).map(|()| outputs)
    };
    let never = Glitch {
        in_window: false,
        after: usize::MAX,
        flips: [0; MAX_LANES],
    };
    let right = run(never).unwrap();
    let end = usize::MAX - PENDING.get().unwrap().after;
    // The steps after the loop get a share of their own.
    let places: [Range<usize>; 3] = [0..end, end - 4000..end, end - 400..end];
    let (rng, mut caught) = (&mut Rng::with_seed(3), 0);
    for place in places.iter().cycle().take(TRIALS) {
        let mut fault = Glitch {
            after: rng.usize(place.clone()),
            ..never
        };
        fault.flips[rng.usize(..MAX_LANES)] = 1 << rng.u32(..52);
        match run(fault) {
            Ok(outputs) => assert_eq!(outputs, right, "{fault:?}"),
            Err(_) => caught += 1,
        }
    }
    assert!(caught > TRIALS / 3, "only {caught} faults had an effect");
}

fn values(seed: u64) -> Values {
    let mut values = Values::default();
    Rng::with_seed(seed).fill(values.as_flattened_mut());
    values
}
