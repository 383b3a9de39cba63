//! The lane traits in portable code, as wide as `avx512`, so that its schedule and its transform
//! are tested on any machine.
//!
//! Nothing here is inlined: at each of its many uses, it would take long to compile.

use super::keccak::State;
use super::lanes::{Cpu, N, Q, Sampled, Shorts, Words};
use super::ntt::Twiddles;
use std::array::from_fn;

#[derive(Clone, Copy)]
pub struct Model;

#[derive(Clone, Copy)]
pub struct Vector<T, const LEN: usize>([T; LEN]);

type WordVector = Vector<u64, 8>;
type ShortVector = Vector<i16, 32>;

impl<T: Copy, const LEN: usize> Vector<T, LEN> {
    #[inline(never)]
    fn new(lane: impl Fn(usize) -> T) -> Self {
        Self(from_fn(lane))
    }

    #[inline(never)]
    fn with(self, other: Self, operation: impl Fn(T, T) -> T) -> Self {
        Self(from_fn(|i| operation(self.0[i], other.0[i])))
    }
}

impl ShortVector {
    fn pair(&self, index: usize) -> i32 {
        i32::from(self.0[2 * index] as u16) | i32::from(self.0[2 * index + 1]) << 16
    }

    fn from_pairs(pair: impl Fn(usize) -> i32) -> Self {
        Self::new(|i| (pair(i / 2) >> (i % 2 * 16)) as i16)
    }

    #[inline(never)]
    fn pack(self, width: usize, bytes: &mut [u8]) {
        let bit = |at: usize| (self.0[at / width] >> (at % width)) as u8 & 1;
        for (i, byte) in bytes[..4 * width].iter_mut().enumerate() {
            *byte = (0..8).fold(0, |byte, j| byte | bit(8 * i + j) << j);
        }
    }
}

fn bit(bytes: &[u8], at: usize) -> i16 {
    i16::from(bytes[at / 8] >> (at % 8) & 1)
}

fn field_12(bytes: &[u8], index: usize) -> i16 {
    let at = index * 3 / 2;
    i16::from_le_bytes([bytes[at], bytes[at + 1]]) >> (index % 2 * 4) & 0xfff
}

impl Cpu for Model {
    const SPONGES: usize = 8;
    const TWIDDLES: &'static Twiddles = &Twiddles::new(32);
    type Words = WordVector;
    type Shorts = ShortVector;

    #[inline(never)]
    fn enabled<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    fn splat_word(self, word: u64) -> WordVector {
        Vector([word; 8])
    }

    fn gather(self, states: &[State; 8]) -> [WordVector; 25] {
        from_fn(|i| Vector::new(|lane| u64::from_le_bytes(states[lane].0.as_chunks().0[i])))
    }

    fn scatter(self, words: &[WordVector; 25], states: &mut [State; 8]) {
        for (lane, state) in states.iter_mut().enumerate() {
            for (bytes, word) in state.0.as_chunks_mut().0.iter_mut().zip(words) {
                *bytes = word.0[lane].to_le_bytes();
            }
        }
    }

    fn splat(self, value: i16) -> ShortVector {
        Vector([value; 32])
    }

    fn load(self, values: &[i16], index: usize) -> ShortVector {
        Vector::new(|i| values[32 * index + i])
    }

    fn unpack_12(self, bytes: &[u8]) -> ShortVector {
        Vector::new(|i| field_12(bytes, i))
    }

    fn binomial(self, bytes: &[u8]) -> ShortVector {
        let sum = |at| bit(bytes, at) + bit(bytes, at + 1);
        Vector::new(|i| sum(4 * i) - sum(4 * i + 2))
    }

    fn select(self, bytes: &[u8], value: i16) -> ShortVector {
        Vector::new(|i| -bit(bytes, i)).and(self.splat(value))
    }

    fn sample(self, state: &State, poly: &mut Sampled, mut count: usize) -> usize {
        for value in (0..112).map(|i| field_12(&state.0, i)) {
            if value < Q && count < N {
                poly.0[count] = value;
                count += 1;
            }
        }
        count
    }
}

impl Words for WordVector {
    fn xor(self, other: Self) -> Self {
        self.with(other, |x, y| x ^ y)
    }

    fn xor3(self, b: Self, c: Self) -> Self {
        self.xor(b).xor(c)
    }

    fn chi(self, b: Self, c: Self) -> Self {
        self.xor(b.with(c, |b, c| !b & c))
    }

    fn rotate<const LEFT: i32, const RIGHT: i32>(self) -> Self {
        Self::new(|i| self.0[i].rotate_left(LEFT as u32))
    }
}

impl Shorts for ShortVector {
    fn add(self, other: Self) -> Self {
        self.with(other, i16::wrapping_add)
    }

    fn sub(self, other: Self) -> Self {
        self.with(other, i16::wrapping_sub)
    }

    fn and(self, other: Self) -> Self {
        self.with(other, |x, y| x & y)
    }

    fn max(self, other: Self) -> Self {
        self.with(other, i16::max)
    }

    fn mul_low(self, other: Self) -> Self {
        self.with(other, i16::wrapping_mul)
    }

    fn mul_high(self, other: Self) -> Self {
        self.with(other, |x, y| (product(x, y) >> 16) as i16)
    }

    fn mul_round(self, other: Self) -> Self {
        self.with(other, |x, y| ((product(x, y) + (1 << 14)) >> 15) as i16)
    }

    fn sign(self) -> Self {
        Self::new(|i| self.0[i] >> 15)
    }

    fn any_above(self, other: Self) -> bool {
        (0..32).any(|i| self.0[i] > other.0[i])
    }

    fn dot(self, other: Self) -> Self {
        let term = |i: usize| product(self.0[i], other.0[i]);
        Self::from_pairs(|i| term(2 * i).wrapping_add(term(2 * i + 1)))
    }

    fn add_32(self, other: Self) -> Self {
        Self::from_pairs(|i| self.pair(i).wrapping_add(other.pair(i)))
    }

    fn swap_pairs(self) -> Self {
        Self::new(|i| self.0[i ^ 1])
    }

    fn halves(self, other: Self) -> (Self, Self) {
        let half = |high: usize| Self::new(|i| [&self, &other][i % 2].0[i & !1 | high]);
        (half(0), half(1))
    }

    fn zip(self, other: Self) -> (Self, Self) {
        let from = |start: usize| Self::from_pairs(|i| [&self, &other][i % 2].pair(start + i / 2));
        (from(0), from(8))
    }

    fn unzip(self, other: Self) -> (Self, Self) {
        let from =
            |start: usize| Self::from_pairs(|i| [&self, &other][i / 8].pair(start + i % 8 * 2));
        (from(0), from(1))
    }

    fn pack_10(self, bytes: &mut [u8]) {
        self.pack(10, bytes);
    }

    fn pack_4(self, bytes: &mut [u8]) {
        self.pack(4, bytes);
    }
}

fn product(x: i16, y: i16) -> i32 {
    i32::from(x) * i32::from(y)
}
