use super::*;
use crate::rsa::Key;
use crate::rsa::{Components, ifma};
use std::collections::HashSet;

const N: usize = 22;

#[test]
#[cfg(target_arch = "x86_64")]
fn no_two_exponentiations_share_a_base_on_avx2() {
    use crate::rsa::avx2;
    assert!(avx2::detect().is_some(), "this test needs AVX2 and FMA");
    // SAFETY: the CPU was checked above.
    check_bases(
        &mut *unsafe { Signer::<avx2::modulus::Modulus<N>, N>::new() },
        70,
    );
}

#[test]
fn no_two_exponentiations_share_a_base_on_the_model() {
    // SAFETY: the model runs anywhere.
    check_bases(
        &mut *unsafe { Signer::<ifma::Modulus<ifma::Model, 2>, N>::new() },
        4,
    );
}

/// The signatures are the same with or without blinding, so this looks at the base itself, in
/// batches of every size.
fn check_bases<A: Arithmetic<N>>(signer: &mut Signer<A, N>, passes: usize) {
    // Blinding needs odd moduli, but no true key.
    let (mut odd, n) = ([0; 128], [0xff; 256]);
    fastrand::seed(1);
    fastrand::fill(&mut odd);
    (odd[0], odd[127]) = (0xc1, 0x01);
    let (p, q, dp, dq, q_inverse) = (&odd, &odd, &odd, &odd, &odd);
    let key = &Key::new(&Components {
        n: &n,
        e: &[1, 0, 1],
        p,
        q,
        dp,
        dq,
        q_inverse,
    })
    .unwrap();
    let random: Random = |bytes| {
        fastrand::fill(bytes);
        Ok(())
    };

    let mut bases = HashSet::new();
    for count in (1..=A::LANES / 2).cycle().take(passes) {
        let mut blocks = [[1; 256]; LARGEST_BATCH];
        let mut batch = blocks.each_mut().map(|block| Operation { key, block });
        signer.pass(&mut batch[..count], random).unwrap();
        for lane in 0..A::LANES {
            let base = signer.modulus.digits(&signer.powers[1], lane);
            assert!(bases.insert(canonical(&base, &digits::from_be_bytes(p))));
        }
    }
}
