//! The vector instructions that the kernels need, as traits.
//!
//! `avx512` and `avx2` implement them with the real instructions. `model` stands in for `avx512`, so
//! that its arithmetic is tested on any machine. The types are private to the kernel, and a `Path`
//! names one only on a CPU that has its instructions. Implementations rely on that.

#[cfg(target_arch = "x86_64")]
pub mod avx2;
#[cfg(target_arch = "x86_64")]
pub mod avx512;
#[cfg(test)]
pub mod faulty;
pub mod model;

/// The most lanes that a vector has.
pub const MAX_LANES: usize = 8;

/// The values that `Lanes::lookup` chooses among.
pub const CHOICES: usize = 32;

#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Choices(pub [u64; CHOICES]);

/// Repeats `body` for each listed index. Were it left a loop, the limbs would be in memory.
macro_rules! unrolled {
    ($i:ident in [$($index:literal)*] => $body:expr) => {{
        $({ let $i: usize = $index; $body; })*
    }};
}
pub(crate) use unrolled;

/// Unsigned 64-bit integers. Every operation works on each lane alone, and sums wrap.
pub trait Lanes: Copy + Send + Sync + 'static {
    /// A power of two.
    const LANES: usize;

    /// Runs `work` in a function of its own that may use the instructions. For them to be inlined
    /// there, `work` and all that it calls must be `#[inline(always)]`.
    fn enabled<T>(work: impl FnOnce() -> T) -> T;

    /// Runs `work` with the thread in the state that the instructions need.
    #[inline(always)]
    fn in_required_mode<T>(work: impl FnOnce() -> T) -> T {
        work()
    }

    /// Reads the first `LANES` values.
    fn load(values: &[u64]) -> Self;
    /// Writes the first `LANES` values.
    fn store(self, values: &mut [u64]);
    fn splat(value: u64) -> Self;

    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn and(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    /// `bits` is public and below 64.
    fn shift_left(self, bits: u32) -> Self;
    /// `bits` is public and below 64.
    fn shift_right(self, bits: u32) -> Self;

    /// Each lane of `self` must be all ones or all zeros.
    fn select(self, if_ones: Self, if_zeros: Self) -> Self;

    /// `choices[self % CHOICES]`. Reads all of them, and picks in registers.
    fn lookup(self, choices: &Choices) -> Self;

    /// All ones where this bit is set.
    #[inline(always)]
    fn mask_of_bit(self, bit: u32) -> Self {
        Self::splat(0).sub(self.shift_right(bit).and(Self::splat(1)))
    }

    #[inline(always)]
    fn to_array(self) -> [u64; MAX_LANES] {
        let mut values = [0; MAX_LANES];
        self.store(&mut values);
        values
    }
}

/// Lanes with 52-bit multiplications.
pub trait Ifma: Lanes {
    /// `vpmadd52luq`: adds the lower 52 bits of the product of the lower 52 bits of `x` and `y`.
    fn add_low(self, x: Self, y: Self) -> Self;
    /// `vpmadd52huq`: adds the upper 52 bits of that product.
    fn add_high(self, x: Self, y: Self) -> Self;
    /// `vpsraq`.
    fn shift_right_signed(self, bits: u32) -> Self;
}

/// Lanes whose bits can be taken as doubles. Results are rounded to the nearest.
#[cfg(target_arch = "x86_64")]
pub trait Fma: Lanes {
    fn float_add(self, other: Self) -> Self;
    fn float_sub(self, other: Self) -> Self;
    fn float_mul(self, other: Self) -> Self;
    /// `self + x * y`, rounded once.
    fn add_product(self, x: Self, y: Self) -> Self;

    /// The same value. The compiler keeps these calls in order, and so the work that leads to each.
    fn pinned(self) -> Self;

    #[inline(always)]
    fn float(value: f64) -> Self {
        Self::splat(value.to_bits())
    }
}

/// Turns a number per lane into a vector per word. Lanes beyond `numbers` repeat the first.
#[inline(always)]
pub fn transpose<V: Lanes, T, const N: usize>(
    numbers: &[T],
    words: impl Fn(&T) -> [u64; N],
) -> [V; N] {
    let rows = rows(&numbers[..numbers.len().min(V::LANES)], words);
    let mut vectors = [V::splat(0); N];
    for (vector, row) in vectors.iter_mut().zip(&rows) {
        *vector = V::load(row);
    }
    vectors
}

/// Inlined where AVX-512 is enabled, this would become gathers, which are harder to audit.
#[inline(never)]
fn rows<T, const N: usize>(numbers: &[T], words: impl Fn(&T) -> [u64; N]) -> [[u64; MAX_LANES]; N] {
    let mut rows = words(&numbers[0]).map(|word| [word; MAX_LANES]);
    for (lane, number) in numbers.iter().enumerate().skip(1) {
        for (row, word) in rows.iter_mut().zip(words(number)) {
            row[lane] = word;
        }
    }
    rows
}

/// `count` bits from `position` on, of numbers whose words come least significant first.
#[inline(always)]
pub fn bits<V: Lanes>(words: &[V], position: u32, count: u32) -> V {
    let (index, shift) = (position as usize / 64, position % 64);
    let mut bits = words[index].shift_right(shift);
    if shift + count > 64 && index + 1 < words.len() {
        bits = bits.xor(words[index + 1].shift_left(1).shift_left(63 - shift));
    }
    bits.and(V::splat((1 << count) - 1))
}
