use super::*;
use crate::rsa::Components;
use std::collections::HashSet;

/// The signatures are the same with or without blinding, so this looks at the base itself.
#[test]
fn no_two_exponentiations_share_a_base() {
    const N: usize = 22;
    assert!(Cpu::detect().is_some(), "this test needs AVX2 and FMA");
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

    let (mut signer, mut bases) = (Signer::<N>::default(), HashSet::new());
    for _ in 0..70 {
        let mut blocks = [[1; 256]; BATCH];
        let mut batch = blocks.each_mut().map(|block| Operation { key, block });
        // SAFETY: the CPU was checked above.
        unsafe { signer.0.pass(&mut batch, random) }.unwrap();
        for lane in 0..LANES {
            // SAFETY: the CPU was checked above.
            let base = unsafe { limbs::to_digits(&signer.0.work.powers.0[1], lane) };
            assert!(bases.insert(canonical(&base, &digits::from_be_bytes(p))));
        }
    }
}
