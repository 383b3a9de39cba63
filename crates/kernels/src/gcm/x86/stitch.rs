//! The main loop: the AES rounds of one batch, stitched with the hash of one batch.
//!
//! It needs all sixteen vector registers, and an even mix of instructions for the AES and
//! multiplier ports. From intrinsics LLVM reorders it and spills, so it is assembly: `stitch.s`, one
//! text for both widths of vector. Its branches and addresses depend only on the number of batches.

use std::arch::asm;
use std::mem::MaybeUninit;

use super::aes::{LONG_ROUNDS, SHORT_ROUNDS};
use super::counter::CounterBlocks;
use super::ghash::{P_MIDDLE, REVERSE, Sum};
use super::input::Input;
use super::tables::Tables;
use super::vector::{Cpu, Vector, WIDTH};
use super::xmm::Aesni;
use super::ymm::Vaes;
use crate::gcm::{BLOCK_LEN, Block};

/// A path that has the main loop.
pub trait Stitched: Cpu {
    /// Makes `text` from `input` and the keystream of `run`, from its vector `LAG` on, and hashes as
    /// many batches from its start. `LAG` is 0 to hash an input that is in place, or [`WIDTH`] to
    /// hash the output.
    ///
    /// `APART` says whether the input lies apart from `text`. Batches open and end groups by turns,
    /// and `opens` says which the first to be hashed does.
    fn stitch<const LAG: usize, const ROUNDS: usize, const APART: bool>(
        self,
        tables: &Tables,
        run: CounterBlocks<'_>,
        opens: bool,
        sum: &mut Sum<Self>,
        input: Input<'_>,
        text: &mut [Block],
    );

    /// [`Stitched::stitch`] for this key and this input.
    #[inline(always)]
    fn stitch_any<const LAG: usize>(
        self,
        tables: &Tables,
        run: CounterBlocks<'_>,
        opens: bool,
        sum: &mut Sum<Self>,
        input: Input<'_>,
        text: &mut [Block],
    ) {
        match (tables.round_keys.is_long(), input.bytes().is_some()) {
            (false, false) => {
                self.stitch::<LAG, SHORT_ROUNDS, false>(tables, run, opens, sum, input, text)
            }
            (false, true) => {
                self.stitch::<LAG, SHORT_ROUNDS, true>(tables, run, opens, sum, input, text)
            }
            (true, false) => {
                self.stitch::<LAG, LONG_ROUNDS, false>(tables, run, opens, sum, input, text)
            }
            (true, true) => {
                self.stitch::<LAG, LONG_ROUNDS, true>(tables, run, opens, sum, input, text)
            }
        }
    }
}

/// A block for each lane of the widest vector, within one cache line.
#[repr(align(32))]
struct Lanes([Block; 2]);

static P: Lanes = Lanes([(P_MIDDLE as u128).to_le_bytes(); 2]);

macro_rules! stitch {
    ($cpu:ty, $class:ident, $features:literal) => {
        impl Stitched for $cpu {
            #[inline(always)]
            fn stitch<const LAG: usize, const ROUNDS: usize, const APART: bool>(
                self,
                tables: &Tables,
                run: CounterBlocks<'_>,
                opens: bool,
                sum: &mut Sum<Self>,
                input: Input<'_>,
                text: &mut [Block],
            ) {
                #[inline]
                #[target_feature(enable = $features)]
                fn assembly<const LAG: usize, const ROUNDS: usize, const APART: bool>(
                    cpu: $cpu,
                    tables: &Tables,
                    run: CounterBlocks<'_>,
                    opens: bool,
                    sum: &mut Sum<$cpu>,
                    input: Input<'_>,
                    text: &mut [Block],
                ) {
                    const { assert!(WIDTH == 8, "stitch.s is written for this") };
                    assert!(LAG > 0 || !APART, "the loop applies no patch, and hashes `text`");
                    let batches = run.offsets.len() / <$cpu>::BATCH;
                    let lag = LAG * <$cpu>::LANES;
                    let len = batches * <$cpu>::BATCH;
                    assert!(batches > 0 && text.len() >= lag + len);
                    let text = text.as_mut_ptr().wrapping_add(lag);
                    let (input, later) = match input.after(lag) {
                        Input::Apart { bytes, later, .. } => (bytes.as_chunks().0[..len].as_ptr(), later),
                        Input::InPlace => (text.cast_const(), std::ptr::null()),
                    };
                    let (powers, power_folds) = tables.powers.of_group::<$cpu>();
                    let mut base = Lanes(Default::default());
                    // Pinned, it is stored in one piece, which a load can take straight from the store.
                    cpu.spread(run.base).pin().store(&mut base.0, 0);
                    let mut carry = MaybeUninit::<Lanes>::uninit();
                    // SAFETY: the assertion covers `text`, the slices above gave `input` and
                    // `offsets` as many batches, the tables are whole, `carry` is written before it
                    // is read, and `later` is only prefetched, which cannot fault.
                    unsafe {
                        asm!(
                            include_str!("stitch.s"),
                            s0 = out($class) _,
                            s1 = out($class) _,
                            s2 = out($class) _,
                            s3 = out($class) _,
                            s4 = out($class) _,
                            s5 = out($class) _,
                            s6 = out($class) _,
                            s7 = out($class) _,
                            low = inout($class) *sum.low.register_mut(),
                            folds = inout($class) *sum.folds.register_mut(),
                            high = inout($class) *sum.high.register_mut(),
                            reverse = in($class) *cpu.splat(&REVERSE).register_mut(),
                            a = out($class) _,
                            b = out($class) _,
                            power = out($class) _,
                            t = out($class) _,
                            input = inout(reg) input => _,
                            text = inout(reg) text => _,
                            later = inout(reg) later => _,
                            offsets = inout(reg) run.offsets.as_ptr() => _,
                            base = in(reg) base.0.as_ptr(),
                            keys = in(reg) tables.round_keys.all().as_ptr(),
                            powers = in(reg) powers.as_ptr(),
                            power_folds = in(reg) power_folds.as_ptr(),
                            p = in(reg) P.0.as_ptr(),
                            carry = in(reg) carry.as_mut_ptr(),
                            batches = inout(reg) batches => _,
                            opens = in(reg) usize::from(opens),
                            size = const BLOCK_LEN * <$cpu>::LANES,
                            lag = const LAG,
                            apart = const APART as u8,
                            rounds = const ROUNDS,
                            options(nostack),
                        );
                    }
                }
                // SAFETY: `self` proves the features.
                unsafe { assembly::<LAG, ROUNDS, APART>(self, tables, run, opens, sum, input, text) }
            }
        }
    };
}

stitch!(Vaes, ymm_reg, "avx2,vaes,vpclmulqdq");
stitch!(Aesni, xmm_reg, "avx,aes,pclmulqdq");
