//! Turns the bytes of a text file into a string.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use zeroize::Zeroizing;

/// Decodes `bytes`, drops byte order marks, and makes every line end `\n`.
pub fn decode(bytes: &[u8]) -> Zeroizing<String> {
    // No byte becomes more than three, so neither string grows and leaves a copy behind.
    let mut decoded = Zeroizing::new(String::with_capacity(3 * bytes.len() + 16));
    let mut decoder = encoding(bytes).new_decoder_without_bom_handling();
    let _ = decoder.decode_to_string(bytes, &mut decoded, true);

    let mut text = Zeroizing::new(String::with_capacity(decoded.len()));
    for line in decoded.split_inclusive('\n') {
        let (line, end) = match line.strip_suffix('\n') {
            Some(line) => (line.trim_end_matches('\r'), "\n"),
            None => (line, ""),
        };
        let chars = line.chars().filter(|&c| c != '\u{feff}');
        text.extend(chars.map(|c| if c == '\r' { '\n' } else { c }));
        text.push_str(end);
    }
    text
}

fn encoding(bytes: &[u8]) -> &'static Encoding {
    match (Encoding::for_bom(bytes), bytes) {
        (Some((encoding, _)), _) => encoding,
        (None, [1..=0xff, 0, ..]) => UTF_16LE,
        (None, [0, 1..=0xff, ..]) => UTF_16BE,
        _ if str::from_utf8(bytes).is_ok() => UTF_8,
        _ => WINDOWS_1252,
    }
}
