//! The text of a call, so that one kernel serves in place and from one buffer to another.

use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
use std::marker::PhantomData;
use std::ptr;

use super::{Cpu, Vector};
use crate::aead::Source;

/// An input and an output, which are the same bytes or do not overlap.
pub struct Text<'a> {
    input: *const u8,
    /// At most `len`. Beyond it, the output holds the input.
    input_len: usize,
    output: *mut u8,
    len: usize,
    /// So many bytes at the start of the output stand in for those of the input.
    kept: usize,
    /// What is to be fetched into the cache, if the input lies apart.
    later: *const u8,
    borrow: PhantomData<&'a mut [u8]>,
}

impl<'a> Text<'a> {
    /// The output replaces the input.
    #[inline]
    pub fn in_place(text: &'a mut [u8]) -> Self {
        let (len, output) = (text.len(), text.as_mut_ptr());
        Text {
            input: output,
            input_len: len,
            output,
            len,
            kept: 0,
            later: ptr::null(),
            borrow: PhantomData,
        }
    }

    /// For sealing only.
    #[inline]
    pub fn apart(source: Source<'a>, text: &'a mut [u8]) -> Self {
        source.check_len(text);
        let Source { bytes, kept, later } = source;
        assert!(kept <= text.len().min(Source::MOST_KEPT));
        Text {
            input: bytes.as_ptr(),
            input_len: bytes.len(),
            kept,
            later,
            ..Self::in_place(text)
        }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The input as it lies, without what the output keeps.
    #[inline(always)]
    pub fn input(&self) -> &[u8] {
        // SAFETY: the bytes are borrowed for `'a`, and writing them needs `&mut self`.
        unsafe { &*ptr::slice_from_raw_parts(self.input, self.input_len) }
    }

    #[inline(always)]
    pub fn output(&mut self) -> &mut [u8] {
        // SAFETY: the bytes are borrowed uniquely for `'a`, and no slice from `input` is alive.
        unsafe { &mut *ptr::slice_from_raw_parts_mut(self.output, self.len) }
    }

    /// Vector `index` of the input.
    #[inline(always)]
    pub fn load<C: Cpu>(&mut self, cpu: C, index: usize) -> C::Vector {
        self.with_kept(cpu, cpu.load(self.input(), index), index)
    }

    /// As much of vector `index` as the input has, then zeros.
    #[inline(always)]
    pub fn load_partial<C: Cpu>(&mut self, cpu: C, index: usize) -> C::Vector {
        self.with_kept(cpu, cpu.load_partial(self.input(), index), index)
    }

    #[inline(always)]
    fn with_kept<C: Cpu>(&mut self, cpu: C, input: C::Vector, index: usize) -> C::Vector {
        let kept = self.kept;
        if index > 0 || kept == 0 {
            return input;
        }
        let own = cpu.load_partial(&self.output()[..kept], 0);
        input.xor3(input.truncate(kept, 0), own)
    }

    /// Fetches as much of what the caller will need later as this text is long.
    #[inline(always)]
    pub fn prefetch(&self) {
        if self.input != self.output {
            for line in 0..self.len.div_ceil(64) {
                // SAFETY: every x86-64 CPU has the instruction, and it faults at no address.
                unsafe { _mm_prefetch::<_MM_HINT_T1>(self.later.wrapping_add(64 * line).cast()) };
            }
        }
    }

    /// Splits off the first `len` bytes, which must be all, or at least a vector. Only what has been
    /// split off is sure to have all its input in one place.
    #[inline(always)]
    pub fn take(&mut self, len: usize) -> Text<'a> {
        assert!(len <= self.len);
        if len > self.input_len {
            self.move_in_place();
        }
        let front = Text {
            len,
            input_len: len,
            ..*self
        };
        *self = Text {
            input: self.input.wrapping_add(len),
            input_len: self.input_len - len,
            output: self.output.wrapping_add(len),
            len: self.len - len,
            kept: 0,
            later: self.later.wrapping_add(len),
            borrow: PhantomData,
        };
        front
    }

    /// Copies an input that is shorter than the output, and so lies apart, to the start of that.
    #[inline(always)]
    fn move_in_place(&mut self) {
        if let Some(len @ 1..) = self.input_len.checked_sub(self.kept) {
            let (from, to) = (
                self.input.wrapping_add(self.kept),
                self.output.wrapping_add(self.kept),
            );
            // SAFETY: both ranges end at `input_len`, within their borrows, which do not overlap.
            unsafe { ptr::copy_nonoverlapping(from, to, len) };
        }
        (self.input, self.input_len, self.kept) = (self.output, self.len, 0);
    }
}
