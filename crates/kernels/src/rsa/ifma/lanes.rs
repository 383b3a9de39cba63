//! The six instructions that the path needs.

pub const LANES: usize = 8;

/// The bits of a factor that the multiplications read, and of each half of their product.
pub const DIGIT_BITS: usize = 52;
pub const DIGIT_MASK: u64 = (1 << DIGIT_BITS) - 1;

/// Eight unsigned 64-bit integers. Every operation works on each lane alone, and sums wrap.
///
/// # Safety
///
/// All zeros must be a valid value. The kernel computes with a type only on a CPU that has its
/// instructions, and implementations may rely on that.
pub unsafe trait Lanes: Copy + Send + Sync + 'static {
    /// Runs `work` in a function of its own that may use the instructions. For them to be inlined
    /// there, `work` and all that it calls must be `#[inline(always)]`.
    fn enabled(work: impl FnOnce());

    fn new(values: [u64; LANES]) -> Self;

    fn to_array(self) -> [u64; LANES];

    /// `vpaddq`.
    fn add(self, other: Self) -> Self;

    /// `vpandq`.
    fn and(self, other: Self) -> Self;

    /// `vpxorq`.
    fn xor(self, other: Self) -> Self;

    /// `vpsrlq`.
    fn shift_right<const BITS: u32>(self) -> Self;

    /// `vpmadd52luq`: adds the lower 52 bits of the product of the lower 52 bits of `x` and `y`.
    fn add_low(self, x: Self, y: Self) -> Self;

    /// `vpmadd52huq`: adds the upper 52 bits of that product.
    fn add_high(self, x: Self, y: Self) -> Self;

    #[inline(always)]
    fn splat(value: u64) -> Self {
        Self::new([value; LANES])
    }

    /// What belongs to the next digit.
    #[inline(always)]
    fn carry(self) -> Self {
        self.shift_right::<{ DIGIT_BITS as u32 }>()
    }

    /// What is left without the carry.
    #[inline(always)]
    fn digit(self) -> Self {
        self.and(Self::splat(DIGIT_MASK))
    }
}
