//! Runs a kernel, one block at a time, with the 32 threads of the block's one warp in step.

use crate::memory::AddressSpace;
use crate::ptx::{BLOCK, Instruction, LANES, Op, Program, Register, THREAD, Term, WarpValues};
use std::array::from_fn;
use std::hash::{DefaultHasher, Hash, Hasher};

/// What registers and shared memory hold before they are written.
const GARBAGE: u32 = 0xbad0_bad1;

/// One launch.
pub struct Grid {
    pub kernel: String,
    pub blocks: u32,
    pub arguments: Vec<(Register, u32)>,
}

struct Warp<'a> {
    slots: Vec<WarpValues>,
    carry: WarpValues,
    shared: Vec<u32>,
    global: &'a AddressSpace,
    /// Flipped in the next word that is stored.
    damage: u32,
    trace: &'a mut DefaultHasher,
}

impl Grid {
    /// Returns a hash of the branches and addresses.
    pub fn run(
        &self,
        program: &Program,
        global: &AddressSpace,
        is_faulty: bool,
    ) -> Result<u64, String> {
        let (function, mut trace) = (&program.functions[&self.kernel], DefaultHasher::new());
        for block in 0..self.blocks {
            let initial = |constant: &Option<u32>| [constant.unwrap_or(GARBAGE); LANES];
            let mut warp = Warp {
                slots: program.slots.iter().map(initial).collect(),
                carry: [1; LANES],
                shared: vec![GARBAGE; function.shared_words],
                global,
                damage: (is_faulty && block == 0).into(),
                trace: &mut trace,
            };
            warp.slots[THREAD] = from_fn(|lane| lane as u32);
            for &(slot, value) in self.arguments.iter().chain(&[(BLOCK, block)]) {
                warp.slots[slot] = [value; LANES];
            }
            let result = warp.run_widely(&program.code, function.start);
            result.map_err(|why| format!("{}: {why}", self.kernel))?;
            if warp.shared.iter().any(|&word| word != 0) {
                return Err(format!("{} left data in shared memory", self.kernel));
            }
        }
        Ok(trace.finish())
    }
}

impl Warp<'_> {
    /// `run`, on the widest vectors that this CPU has.
    fn run_widely(&mut self, code: &[Instruction], start: usize) -> Result<(), &'static str> {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            #[target_feature(enable = "avx2")]
            fn run(warp: &mut Warp, code: &[Instruction], at: usize) -> Result<(), &'static str> {
                warp.run(code, at)
            }
            // SAFETY: the CPU has AVX2.
            return unsafe { run(self, code, start) };
        }
        self.run(code, start)
    }

    #[inline(always)]
    fn run(&mut self, code: &[Instruction], mut next: usize) -> Result<(), &'static str> {
        let mut callers = Vec::new();
        loop {
            let &Instruction(op, to, from) = &code[next];
            let (a, b, c) = (
                &self.slots[from[0]],
                &self.slots[from[1]],
                &self.slots[from[2]],
            );
            next += 1;
            match op {
                Op::Move => self.slots[to] = *a,
                Op::Carrying {
                    term,
                    reads,
                    writes,
                } => {
                    let carry = if reads { &self.carry } else { &[0; LANES] };
                    let (sum, carry) = match term {
                        Term::Plain => add(a, b, carry),
                        Term::LowProduct => add(&product(a, b, 0), c, carry),
                        Term::HighProduct => add(&product(a, b, 32), c, carry),
                    };
                    self.slots[to] = sum;
                    if writes {
                        self.carry = carry;
                    }
                }
                Op::Narrow(function) => self.slots[to] = function(a, b, c),
                Op::Wide(widths, function) => self.wide(widths, function, to, from),
                Op::Shuffle => {
                    whole_warp(&self.slots[from[3]])?;
                    self.slots[to] = shuffle(a, b, c);
                }
                Op::Ballot | Op::Any => {
                    whole_warp(b)?;
                    let votes = (0..LANES).fold(0, |votes, lane| votes | a[lane] << lane);
                    let is_ballot = matches!(op, Op::Ballot);
                    self.slots[to] = [if is_ballot { votes } else { votes.min(1) }; LANES];
                }
                Op::LoadGlobal | Op::StoreGlobal => self.access_global(op, to, from)?,
                Op::LoadShared | Op::StoreShared => self.access_shared(op, to, from)?,
                Op::Branch => {
                    if *a != [a[0]; LANES] {
                        return Err("the threads of a warp branched apart");
                    }
                    next = if a[0] == b[0] { to } else { next };
                    next.hash(self.trace);
                }
                Op::Call => callers.push(std::mem::replace(&mut next, to)),
                Op::Return => match callers.pop() {
                    Some(caller) => next = caller,
                    None => return Ok(()),
                },
            }
        }
    }

    fn read(&self, slot: Register, lane: usize, is_wide: bool) -> u64 {
        let high = if is_wide {
            self.slots[slot + 1][lane]
        } else {
            0
        };
        u64::from(high) << 32 | u64::from(self.slots[slot][lane])
    }

    fn wide(
        &mut self,
        widths: u8,
        function: fn([u64; 4]) -> u64,
        to: Register,
        from: [Register; 4],
    ) {
        for lane in 0..LANES {
            let value = function(from_fn(|i| self.read(from[i], lane, widths >> i & 2 != 0)));
            self.slots[to][lane] = value as u32;
            if widths & 1 != 0 {
                self.slots[to + 1][lane] = (value >> 32) as u32;
            }
        }
    }

    fn access_global(
        &mut self,
        op: Op,
        value: Register,
        from: [Register; 4],
    ) -> Result<(), &'static str> {
        for lane in 0..LANES {
            let [base, offset] = [0, 1].map(|i| self.read(from[i], lane, true));
            let address = base.wrapping_add(offset);
            address.hash(self.trace);
            let word = self
                .global
                .find(address, 4)
                .filter(|_| address.is_multiple_of(4));
            let word = word.ok_or("an illegal global address")?.cast::<u32>();
            if matches!(op, Op::LoadGlobal) {
                // SAFETY: the word is aligned, and in a mapping that `self.global` keeps alive.
                self.slots[value][lane] = unsafe { word.read_volatile() };
                // A load into a 64-bit register extends with zeros.
                self.slots[value + 1][lane] = 0;
            } else {
                let stored = self.slots[value][lane] ^ std::mem::take(&mut self.damage);
                // SAFETY: as above.
                unsafe { word.write_volatile(stored) };
            }
        }
        Ok(())
    }

    fn access_shared(
        &mut self,
        op: Op,
        value: Register,
        from: [Register; 4],
    ) -> Result<(), &'static str> {
        let [base, offset] = [0, 1].map(|i| &self.slots[from[i]]);
        let addresses: WarpValues = from_fn(|lane| base[lane].wrapping_add(offset[lane]));
        addresses.hash(self.trace);
        for (address, value) in addresses.into_iter().zip(&mut self.slots[value]) {
            let word = self.shared.get_mut(address as usize / 4);
            let word = word.filter(|_| address.is_multiple_of(4));
            let word = word.ok_or("an illegal shared address")?;
            if matches!(op, Op::LoadShared) {
                *value = *word;
            } else {
                *word = *value;
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn whole_warp(members: &WarpValues) -> Result<(), &'static str> {
    let is_whole = members.iter().fold(u32::MAX, |all, mask| all & mask) == u32::MAX;
    is_whole.then_some(()).ok_or("part of a warp synchronised")
}

#[inline(always)]
fn product(a: &WarpValues, b: &WarpValues, shift: u32) -> WarpValues {
    let mut part = [0; LANES];
    for i in 0..LANES {
        part[i] = ((u64::from(a[i]) * u64::from(b[i])) >> shift) as u32;
    }
    part
}

/// The sums, and their carries.
#[inline(always)]
fn add(a: &WarpValues, b: &WarpValues, carry: &WarpValues) -> (WarpValues, WarpValues) {
    let (mut sums, mut carries) = ([0; LANES], [0; LANES]);
    for i in 0..LANES {
        sums[i] = a[i].wrapping_add(b[i]).wrapping_add(carry[i]);
        carries[i] = (a[i] & b[i] | (a[i] | b[i]) & !sums[i]) >> 31;
    }
    (sums, carries)
}

/// `shfl.sync.idx`. The control word holds a clamp in bits 0 to 4, and in bits 8 to 12 the bits
/// of a lane's number that name its segment.
#[inline(always)]
fn shuffle(values: &WarpValues, wanted: &WarpValues, control: &WarpValues) -> WarpValues {
    let mut sources = [0; LANES];
    for (i, lane) in (0..LANES).zip(0..) {
        let (clamp, segment) = (control[i] & 31, control[i] >> 8 & 31);
        let source = lane & segment | wanted[i] & 31 & !segment;
        let last = lane & segment | clamp & !segment;
        sources[i] = if source <= last { source } else { lane };
    }
    for source in &mut sources {
        *source = values[*source as usize % LANES];
    }
    sources
}
