//! Keeps a client's text from ending a string or a line.

/// How bytes that are not safe in a line are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Escape {
    /// `\xNN` for all but printable ASCII, and for `"` and `\`.
    Apache,
    /// As in a JSON string. A byte that is not part of valid UTF-8 is `\u00NN`.
    Json,
}

impl Escape {
    #[cold]
    pub(crate) fn append(self, text: &[u8], out: &mut Vec<u8>) {
        match self {
            Self::Apache => append_for_apache(text, out),
            Self::Json => append_for_json(text, out),
        }
    }
}

/// Zero unless one of the eight bytes [`is_special`]. Each term sets the top bit of such a byte,
/// and only such a byte can carry into the next.
#[inline(always)]
pub(crate) fn specials(word: u64) -> u64 {
    let each = |byte: u8| u64::from_ne_bytes([byte; 8]);
    let equal_to = |byte| (word ^ each(byte)).wrapping_sub(each(1));
    let (below_space, above_tilde) = (
        word.wrapping_sub(each(b' ')),
        word | word.wrapping_add(each(1)),
    );
    (below_space | above_tilde | equal_to(b'"') | equal_to(b'\\')) & each(0x80)
}

/// Text with no such byte is the same in either escape.
fn is_special(byte: u8) -> bool {
    !(b' '..=b'~').contains(&byte) | (byte == b'"') | (byte == b'\\')
}

fn append_for_apache(text: &[u8], out: &mut Vec<u8>) {
    for &byte in text {
        if is_special(byte) {
            out.extend(b"\\x");
            out.extend(hex(byte));
        } else {
            out.push(byte);
        }
    }
}

fn append_for_json(text: &[u8], out: &mut Vec<u8>) {
    let by_number = |number: u16, out: &mut Vec<u8>| {
        out.extend(b"\\u");
        out.extend(number.to_be_bytes().map(hex).as_flattened());
    };
    for chunk in text.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '"' | '\\' => out.extend([b'\\', character as u8]),
                // Some readers end a line at U+0085, U+2028 and U+2029.
                ..' ' | '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' => {
                    by_number(character as u16, out)
                }
                _ => out.extend(character.encode_utf8(&mut [0; 4]).as_bytes()),
            }
        }
        for &byte in chunk.invalid() {
            by_number(byte.into(), out);
        }
    }
}

fn hex(byte: u8) -> [u8; 2] {
    [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)])
}
