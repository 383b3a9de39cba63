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
    #[inline]
    pub(crate) fn append(self, text: &[u8], out: &mut Vec<u8>) {
        match self {
            _ if is_plain(text) => out.extend_from_slice(text),
            Self::Apache => append_for_apache(text, out),
            Self::Json => append_for_json(text, out),
        }
    }
}

/// Looks at whole blocks with no early exit, which compiles to vector instructions.
#[inline]
fn is_plain(text: &[u8]) -> bool {
    let has_special = |block: &[u8; 16]| {
        let found = block.map(|byte| if is_special(byte) { 0xff } else { 0 });
        u128::from_ne_bytes(found) != 0
    };
    if let Some(last) = text.last_chunk() {
        !has_special(last) && !text.as_chunks().0.iter().any(has_special)
    } else if let (Some(first), Some(last)) = (text.first_chunk::<8>(), text.last_chunk::<8>()) {
        let mut block = [0; 16];
        block[..8].copy_from_slice(first);
        block[8..].copy_from_slice(last);
        !has_special(&block)
    } else {
        !text.iter().any(|&byte| is_special(byte))
    }
}

#[inline]
fn is_special(byte: u8) -> bool {
    !(b' '..=b'~').contains(&byte) | (byte == b'"') | (byte == b'\\')
}

#[cold]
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

#[cold]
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
