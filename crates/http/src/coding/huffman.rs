//! The Huffman code of field lines (RFC 7541, appendix B).
//!
//! The code is canonical: sorted by length and then by symbol, each code is the one before it
//! plus one, padded with zeros. So the lengths alone define it.

const LONGEST: usize = 30;

/// For each byte. The only other code, the last of the longest, is not allowed in a string.
#[rustfmt::skip]
const LENGTHS: [u8; 256] = [
    13, 23, 28, 28, 28, 28, 28, 28, 28, 24, 30, 28, 28, 30, 28, 28,
    28, 28, 28, 28, 28, 28, 30, 28, 28, 28, 28, 28, 28, 28, 28, 28,
     6, 10, 10, 12, 13,  6,  8, 11, 10, 10,  8, 11,  8,  6,  6,  6,
     5,  5,  5,  6,  6,  6,  6,  6,  6,  6,  7,  8, 15,  6, 12, 10,
    13,  6,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,
     7,  7,  7,  7,  7,  7,  7,  7,  8,  7,  8, 13, 19, 13, 14,  6,
    15,  5,  6,  5,  6,  5,  6,  6,  6,  5,  7,  7,  6,  6,  6,  5,
     6,  7,  6,  5,  5,  6,  7,  7,  7,  7,  7, 15, 11, 14, 13, 28,
    20, 22, 20, 20, 22, 22, 22, 23, 22, 23, 23, 23, 23, 23, 24, 23,
    24, 24, 22, 23, 24, 23, 23, 23, 23, 21, 22, 23, 22, 23, 23, 24,
    22, 21, 20, 22, 22, 23, 23, 21, 23, 22, 22, 24, 21, 22, 23, 23,
    21, 21, 22, 21, 23, 22, 23, 23, 20, 22, 22, 22, 23, 22, 22, 23,
    26, 26, 20, 19, 22, 23, 22, 25, 26, 26, 26, 27, 27, 26, 24, 25,
    19, 21, 26, 27, 27, 26, 27, 24, 21, 21, 26, 26, 28, 27, 27, 27,
    20, 24, 20, 21, 22, 21, 21, 23, 22, 22, 25, 25, 24, 24, 26, 23,
    26, 27, 26, 26, 27, 27, 27, 27, 27, 28, 27, 27, 27, 27, 27, 26,
];

struct HuffmanCode {
    /// For each byte, in the low bits.
    codes: [u32; 256],
    /// In the order of their codes.
    symbols: [u8; 256],
    /// For each length: where its codes end, as the top bits of a word, and where its symbols do.
    ends: [(u32, usize); LONGEST + 1],
    /// For the next eight bits: the symbol and its length, or a length of 0 if they are too few.
    short: [(u8, u8); 256],
}

static CODE: HuffmanCode = HuffmanCode::derive();

/// Appends what `input` stands for to `out`, unless it is not valid.
pub(super) fn decode(mut input: &[u8], out: &mut Vec<u8>) -> Option<()> {
    // The next `count` bits are at the top. Below them are more of the input, or zeros.
    let (mut bits, mut count) = (0u64, 0);
    out.reserve(input.len() * 8 / 5);
    loop {
        if let Some(word) = input.first_chunk() {
            bits |= u64::from_be_bytes(*word) >> count;
            input = &input[(63 - count) as usize / 8..];
            count |= 56;
        }
        while count < 56
            && let Some(&byte) = input.split_off_first()
        {
            bits |= u64::from(byte) << (56 - count);
            count += 8;
        }
        // A string is padded with fewer than eight ones (section 5.2).
        if count < 8 && bits.leading_ones() == count {
            return Some(());
        }
        let (symbol, len) = CODE.first((bits >> 32) as u32)?;
        count = count.checked_sub(len.into())?;
        bits <<= len;
        out.push(symbol);
        while count >= 8
            && let (symbol, len @ 1..) = CODE.short[(bits >> 56) as usize]
        {
            (bits, count) = (bits << len, count - u32::from(len));
            out.push(symbol);
        }
    }
}

/// The bytes that [`encode`] makes of `text`.
pub(super) fn coded_len(text: &[u8]) -> usize {
    let bits = |&byte: &u8| usize::from(LENGTHS[usize::from(byte)]);
    text.iter().map(bits).sum::<usize>().div_ceil(8)
}

pub(super) fn encode(text: &[u8], out: &mut Vec<u8>) {
    // The last `count` bits are yet to be written.
    let (mut bits, mut count) = (0u64, 0);
    for symbol in text.iter().map(|&byte| usize::from(byte)) {
        bits = bits << LENGTHS[symbol] | u64::from(CODE.codes[symbol]);
        count += usize::from(LENGTHS[symbol]);
        if count >= 32 {
            count -= 32;
            out.extend(((bits >> count) as u32).to_be_bytes());
        }
    }
    let padded = !(!bits << (32 - count)) as u32;
    out.extend_from_slice(&padded.to_be_bytes()[..count.div_ceil(8)]);
}

impl HuffmanCode {
    const fn derive() -> Self {
        let mut code = Self {
            codes: [0; 256],
            symbols: [0; 256],
            ends: [(0, 0); LONGEST + 1],
            short: [(0, 0); 256],
        };
        let (mut next, mut count, mut len) = (0u32, 0, 1);
        while len <= LONGEST {
            let mut symbol = 0;
            while symbol < 256 {
                if LENGTHS[symbol] as usize == len {
                    code.codes[symbol] = next >> (32 - len);
                    code.symbols[count] = symbol as u8;
                    let mut prefix = next >> 24;
                    (next, count) = (next + (1 << (32 - len)), count + 1);
                    while len <= 8 && prefix < next >> 24 {
                        code.short[prefix as usize] = (symbol as u8, len as u8);
                        prefix += 1;
                    }
                }
                symbol += 1;
            }
            code.ends[len] = (next, count);
            len += 1;
        }
        code
    }

    /// The symbol whose code starts `word`, and the length of that code.
    fn first(&self, word: u32) -> Option<(u8, u8)> {
        let (symbol, len) = self.short[(word >> 24) as usize];
        if len > 0 {
            return Some((symbol, len));
        }
        let len = (9..=LONGEST).find(|&len| word < self.ends[len].0)?;
        let (end, count) = self.ends[len];
        let from_last = (end - 1 - word) >> (32 - len);
        Some((self.symbols[count - 1 - from_last as usize], len as u8))
    }
}
