//! Turns the bytes of a text file into a string.

use std::path::Path;

use encoding_rs::{DecoderResult, UTF_8};
use zeroize::Zeroizing;

use crate::error::{Error, Problem};

/// Decodes UTF-8, or what a byte order mark announces, and makes every line end `\n`. `bytes` are
/// those of the file at `path`.
pub fn decode(path: &Path, bytes: &[u8]) -> Result<Zeroizing<String>, Error> {
    // No byte becomes more than three, so neither string grows and leaves a copy behind.
    let mut decoded = Zeroizing::new(String::with_capacity(3 * bytes.len() + 16));
    let mut decoder = UTF_8.new_decoder();
    let (result, _) = decoder.decode_to_string_without_replacement(bytes, &mut decoded, true);

    let mut text = Zeroizing::new(String::with_capacity(decoded.len()));
    for line in decoded.split_inclusive('\n') {
        let (line, end) = match line.strip_suffix('\n') {
            Some(line) => (line.trim_end_matches('\r'), "\n"),
            None => (line, ""),
        };
        // Files that are joined keep their marks.
        let chars = line.chars().filter(|&c| c != '\u{feff}');
        text.extend(chars.map(|c| if c == '\r' { '\n' } else { c }));
        text.push_str(end);
    }
    let stop = (result != DecoderResult::InputEmpty).then_some(text.len());
    match text.find('\0').or(stop) {
        Some(end) => {
            let line = 1 + text[..end].matches('\n').count();
            Err(Error::at(path, Some(line), Problem::NotText))
        }
        None => Ok(text),
    }
}
