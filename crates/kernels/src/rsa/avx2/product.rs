//! The schoolbook product as 2 x 2 tiles. A tile is straight-line code, but there are only two
//! tile bodies, so that at 22 limbs the whole exponentiation loop fits the micro-op cache.

use super::lanes::Lanes;
use super::limbs::{Column, Number};

/// `for $index in 0..$count`, written out in full: the compiler declines loops this large.
macro_rules! unroll {
    ($count:expr, |$index:ident| $body:block) => {
        const { assert!($count <= 23) };
        unroll!($count, $index, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22)
    };
    ($count:expr, $index:ident, $body:block, $($value:literal)*) => {
        $(if const { $value < $count } {
            let $index: usize = $value;
            $body
        })*
    };
}
pub(crate) use unroll;

/// A tile is summed a few columns at a time: enough to cover the FMA latency, few enough for
/// 16 registers. A triangle takes fewer columns and keeps its operands in registers instead.
const fn group_count(columns: usize, triangle: bool) -> usize {
    columns.div_ceil(if triangle { 3 } else { 6 })
}

/// Adds `a[i] * b[j]` to column `i + j`, for halves `a` and `b` of a number. A `TRIANGLE` tile
/// takes `b = 2a` and adds only the terms with `i < j` and the squares `a[i] * a[i]`.
#[target_feature(enable = "avx2,fma")]
#[inline(never)]
fn tile<const N: usize, const TRIANGLE: bool>(columns: &mut [Column<N>], a: &[Lanes], b: &[Lanes]) {
    let (columns, a, b) = (&mut columns[..N - 1], &a[..N / 2], &b[..N / 2]);
    let read = |x: &Lanes| if TRIANGLE { *x } else { x.reload() };
    let group_start = |group| group * (N - 1) / group_count(N - 1, TRIANGLE);
    unroll!(group_count(N - 1, TRIANGLE), |group| {
        unroll!(N / 2, |i| {
            let first = group_start(group).max(if TRIANGLE { 2 * i } else { i });
            let end = group_start(group + 1).min(i + N / 2);
            if first < end {
                let x = read(&a[i]);
                for k in first..end {
                    let is_square = TRIANGLE && k == 2 * i;
                    columns[k].add_product(x, if is_square { x } else { read(&b[k - i]) });
                }
            }
        });
    });
}

#[target_feature(enable = "avx2,fma")]
pub fn add_product<const N: usize>(columns: &mut [Column<N>], a: &Number<N>, b: &Number<N>) {
    for (i, j) in [(0, 0), (N / 2, N / 2), (0, N / 2), (N / 2, 0)] {
        tile::<N, false>(&mut columns[i + j..], &a[i..], &b[j..]);
    }
}

/// Each cross term of a square occurs twice, so it is computed once, against `2a`.
#[target_feature(enable = "avx2,fma")]
pub fn add_square<const N: usize>(columns: &mut [Column<N>], a: &Number<N>) {
    let doubled: Number<N> = std::array::from_fn(|i| a[i] + a[i]);
    tile::<N, true>(columns, a, &doubled);
    tile::<N, false>(&mut columns[N / 2..], a, &doubled[N / 2..]);
    tile::<N, true>(&mut columns[N..], &a[N / 2..], &doubled[N / 2..]);
}
