//! Reads the integer subset of PTX that our kernels compile to. Anything else is an error.
//!
//! Registers, parameters and constants all become slots of 32 bits. A 64-bit value takes two in a
//! row. Nothing recurses, so each function's slots can be static.

use std::collections::HashMap;

pub const LANES: usize = 32;

pub type WarpValues = [u32; LANES];
pub type Register = usize;

/// The slots of `%tid.x` and `%ctaid.x`.
pub const THREAD: Register = 0;
pub const BLOCK: Register = 2;

pub struct Program {
    pub code: Vec<Instruction>,
    pub functions: HashMap<String, Function>,
    /// The value of each slot that holds a constant.
    pub slots: Vec<Option<u32>>,
}

#[derive(Clone, Default)]
pub struct Function {
    pub start: usize,
    pub parameters: Vec<Vec<Register>>,
    result: Vec<Register>,
    pub shared_words: usize,
}

/// An operation, its destination, and its sources.
pub struct Instruction(pub Op, pub Register, pub [Register; 4]);

#[derive(Clone, Copy)]
pub enum Op {
    Move,
    /// `add`, `mad.lo` and `mad.hi` that may read and write the carry flag.
    Carrying {
        term: Term,
        reads: bool,
        writes: bool,
    },
    Narrow(fn(&WarpValues, &WarpValues, &WarpValues) -> WarpValues),
    /// The mask has a bit for the destination, then one for each source, that is 64 bits wide.
    Wide(u8, fn([u64; 4]) -> u64),
    Shuffle,
    Ballot,
    Any,
    LoadGlobal,
    StoreGlobal,
    LoadShared,
    StoreShared,
    /// To the destination, if the first source equals the second.
    Branch,
    Call,
    Return,
}

#[derive(Clone, Copy)]
pub enum Term {
    Plain,
    LowProduct,
    HighProduct,
}

struct PtxParser {
    program: Program,
    /// The current function's names.
    names: HashMap<String, Register>,
    function: String,
    labels: HashMap<String, usize>,
    branches: Vec<(usize, String)>,
}

impl Program {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut parser = PtxParser {
            program: Self {
                code: Vec::new(),
                functions: HashMap::new(),
                slots: vec![None; BLOCK + 2],
            },
            names: HashMap::new(),
            function: String::new(),
            labels: HashMap::new(),
            branches: Vec::new(),
        };
        let uncommented = text.lines().filter_map(|line| line.split("//").next());
        let text = uncommented.collect::<Vec<_>>().join(" ").replace(':', ":;");
        for statement in text.split([';', '{', '}']) {
            let is_separator = |c: char| c.is_whitespace() || ",()[]".contains(c);
            let words = statement.split(is_separator).filter(|w| !w.is_empty());
            let parsed = parser.statement(&words.collect::<Vec<_>>());
            parsed.ok_or_else(|| format!("cannot interpret `{}`", statement.trim()))?;
        }
        for (at, label) in parser.branches {
            parser.program.code[at].1 = *parser.labels.get(&label).ok_or(label)?;
        }
        Ok(parser.program)
    }
}

impl PtxParser {
    fn statement(&mut self, words: &[&str]) -> Option<()> {
        if let Some(at) = words.iter().position(|w| [".func", ".entry"].contains(w)) {
            return self.header(&words[at + 1..]);
        }
        match *words {
            [] | [".reg" | ".param" | ".pragma", ..] => {}
            [".shared", ".align", _, ".b8", name, len] => {
                let function = self.program.functions.get_mut(&self.function)?;
                let address = 4 * function.shared_words;
                function.shared_words += len.parse::<usize>().ok()? / 4;
                let slot = self.slot(&address.to_string());
                self.names.insert(name.into(), slot);
            }
            [label] if label.ends_with(':') => {
                let name = label.trim_end_matches(':').into();
                self.labels.insert(name, self.program.code.len());
            }
            ["ret"] => self.emit(Op::Return, "0", &[]),
            ["bra.uni", label] => self.branch(label, ["0", "0"]),
            [guard, "bra", label] => match guard.strip_prefix("@!") {
                Some(predicate) => self.branch(label, [predicate, "0"]),
                None => self.branch(label, [guard.strip_prefix('@')?, "1"]),
            },
            ["call.uni", result, callee, ref arguments @ ..] => {
                self.call(result, callee, arguments)?;
            }
            ["ld.param.u32" | "ld.param.b32" | "st.param.b32", to, from] => {
                self.emit(Op::Move, to, &[from]);
            }
            ["ld.global.u32", to, from] => self.access(Op::LoadGlobal, to, from),
            ["st.global.u32", to, from] => self.access(Op::StoreGlobal, from, to),
            ["ld.volatile.shared.u32", to, from] => self.access(Op::LoadShared, to, from),
            ["st.volatile.shared.u32", to, from] => self.access(Op::StoreShared, from, to),
            [name, to, ref from @ ..] => {
                // A shuffle's second result is left as garbage.
                self.emit(operation(name)?, to.split('|').next()?, from);
            }
            _ => return None,
        }
        Some(())
    }

    fn header(&mut self, mut words: &[&str]) -> Option<()> {
        self.names = [("%tid.x".into(), THREAD), ("%ctaid.x".into(), BLOCK)].into();
        let mut function = Function {
            start: self.program.code.len(),
            ..Function::default()
        };
        if words.first() == Some(&".param") {
            (function.result, words) = self.parameter(words)?;
        }
        self.function = (*words.first()?).into();
        words = &words[1..];
        while words.first() == Some(&".param") {
            let (slots, rest) = self.parameter(words)?;
            function.parameters.push(slots);
            words = rest;
        }
        self.program
            .functions
            .insert(self.function.clone(), function);
        Some(())
    }

    fn parameter<'a, 'b>(
        &mut self,
        words: &'a [&'b str],
    ) -> Option<(Vec<Register>, &'a [&'b str])> {
        Some(match *words {
            [_, ".u32", name, ref rest @ ..] => (vec![self.slot(name)], rest),
            [_, ".u64", name, ref rest @ ..] => (vec![self.slot(name), self.slot(name) + 1], rest),
            [_, ".align", _, ".b8", name, len, ref rest @ ..] => {
                (self.array(name, len.parse::<usize>().ok()? / 4), rest)
            }
            _ => return None,
        })
    }

    fn array(&mut self, name: &str, words: usize) -> Vec<Register> {
        let element = |i| self.slot(&format!("{name}+{}", 4 * i));
        (0..words).map(element).collect()
    }

    fn call(&mut self, result: &str, callee: &str, arguments: &[&str]) -> Option<()> {
        let callee = self.program.functions.get(callee)?.clone();
        for (argument, parameter) in arguments.iter().zip(&callee.parameters) {
            let argument = self.array(argument, parameter.len());
            self.copy(parameter, &argument);
        }
        let call = Instruction(Op::Call, callee.start, [0; 4]);
        self.program.code.push(call);
        let result = self.array(result, callee.result.len());
        self.copy(&result, &callee.result);
        Some(())
    }

    fn copy(&mut self, to: &[Register], from: &[Register]) {
        let one = |(&to, &from)| Instruction(Op::Move, to, [from; 4]);
        self.program.code.extend(to.iter().zip(from).map(one));
    }

    fn branch(&mut self, label: &str, equal: [&str; 2]) {
        self.branches.push((self.program.code.len(), label.into()));
        self.emit(Op::Branch, "0", &equal);
    }

    /// The value takes the destination's place, even in a store.
    fn access(&mut self, op: Op, value: &str, address: &str) {
        let (base, offset) = address.split_once('+').unwrap_or((address, "0"));
        self.emit(op, value, &[base, offset]);
    }

    fn emit(&mut self, op: Op, to: &str, from: &[&str]) {
        let sources = std::array::from_fn(|i| self.slot(from.get(i).unwrap_or(&"0")));
        let instruction = Instruction(op, self.slot(to), sources);
        self.program.code.push(instruction);
    }

    fn slot(&mut self, name: &str) -> Register {
        let name = name.strip_suffix("+0").unwrap_or(name);
        let slots = &mut self.program.slots;
        *self.names.entry(name.into()).or_insert_with(|| {
            let constant = name.parse::<i64>().ok();
            slots.extend([0, 32].map(|shift| constant.map(|value| (value >> shift) as u32)));
            slots.len() - 2
        })
    }
}

/// An operation on 32 bits, given for one lane and compiled for all of them.
macro_rules! narrow {
    ($function:expr) => {
        Op::Narrow(|a, b, c| {
            let function: fn(u32, u32, u32) -> u32 = $function;
            std::array::from_fn(|i| function(a[i], b[i], c[i]))
        })
    };
}

fn operation(name: &str) -> Option<Op> {
    use Op::Wide;
    use Term::{HighProduct, LowProduct, Plain};
    let carrying = |term, reads, writes| Op::Carrying {
        term,
        reads,
        writes,
    };
    Some(match name {
        "mov.u32" | "mov.b32" | "cvt.u32.u64" => Op::Move,
        "add.cc.u32" => carrying(Plain, false, true),
        "addc.cc.u32" => carrying(Plain, true, true),
        "addc.u32" => carrying(Plain, true, false),
        "mad.lo.cc.u32" => carrying(LowProduct, false, true),
        "madc.lo.cc.u32" => carrying(LowProduct, true, true),
        "madc.hi.cc.u32" => carrying(HighProduct, true, true),
        "add.s32" => carrying(Plain, false, false),
        "mul.lo.s32" | "mad.lo.s32" => carrying(LowProduct, false, false),
        "shfl.sync.idx.b32" => Op::Shuffle,
        "vote.sync.ballot.b32" => Op::Ballot,
        "vote.sync.any.pred" => Op::Any,
        "sub.s32" => narrow!(|a, b, _| a.wrapping_sub(b)),
        "neg.s32" => narrow!(|a, _, _| a.wrapping_neg()),
        "min.u32" => narrow!(|a, b, _| a.min(b)),
        "and.b32" => narrow!(|a, b, _| a & b),
        "or.b32" => narrow!(|a, b, _| a | b),
        "xor.b32" => narrow!(|a, b, _| a ^ b),
        "not.b32" => narrow!(|a, _, _| !a),
        "not.pred" => narrow!(|a, _, _| a ^ 1),
        "shl.b32" => narrow!(|a, b, _| a.unbounded_shl(b)),
        "shr.u32" => narrow!(|a, b, _| a.unbounded_shr(b)),
        "selp.b32" | "selp.u32" => narrow!(|a, b, c| if c == 1 { a } else { b }),
        "setp.eq.s32" => narrow!(|a, b, _| (a == b).into()),
        "setp.ne.s32" => narrow!(|a, b, _| (a != b).into()),
        "setp.lt.s32" => narrow!(|a, b, _| ((a as i32) < b as i32).into()),
        "setp.gt.s32" => narrow!(|a, b, _| (a as i32 > b as i32).into()),
        "prmt.b32" => narrow!(permute),
        "ld.param.u64" | "cvta.to.global.u64" => Wide(0b11, |[a, ..]| a),
        "cvt.u64.u32" => Wide(0b1, |[a, ..]| a),
        "mul.wide.u32" => Wide(0b1, |[a, b, ..]| a * b),
        "add.s64" => Wide(0b111, |[a, b, ..]| a.wrapping_add(b)),
        "mul.lo.s64" => Wide(0b111, |[a, b, ..]| a.wrapping_mul(b)),
        "and.b64" => Wide(0b111, |[a, b, ..]| a & b),
        "shl.b64" => Wide(0b11, |[a, b, ..]| a.unbounded_shl(b as u32)),
        "shr.u64" => Wide(0b11, |[a, b, ..]| a.unbounded_shr(b as u32)),
        "setp.eq.b64" => Wide(0b110, |[a, b, ..]| (a == b).into()),
        "bfi.b64" => Wide(0b111, insert_bits),
        _ => return None,
    })
}

/// Each of four nibbles picks one of eight bytes, or with its top bit, that byte's sign.
fn permute(low: u32, high: u32, selector: u32) -> u32 {
    let bytes = (u64::from(high) << 32 | u64::from(low)).to_le_bytes();
    u32::from_le_bytes([0, 4, 8, 12].map(|shift| {
        let (byte, wants_sign) = (
            bytes[(selector >> shift & 7) as usize],
            selector >> shift & 8,
        );
        if wants_sign == 0 {
            byte
        } else {
            (byte as i8 >> 7) as u8
        }
    }))
}

fn insert_bits([field, into, start, len]: [u64; 4]) -> u64 {
    let mask = (!u64::MAX.unbounded_shl(len as u32)).unbounded_shl(start as u32);
    into & !mask | field.unbounded_shl(start as u32) & mask
}
