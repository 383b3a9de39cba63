//! Reads a file of random bytes, raw or as text.

use std::path::Path;

use zeroize::Zeroizing;

use crate::error::{Error, Problem};
use crate::{file, pem, text};

pub const MIN_LEN: usize = 32;
/// Among 32 random bytes, fewer different ones turn up less than once in 2^80 times.
const MIN_DIFFERENT: usize = 8;

/// Reads at least 32 random bytes. Hex and base64 are decoded, so the same bytes are the same
/// secret in every form, whatever an editor or a secret store did to the line ends.
pub fn read_random(path: &Path) -> Result<Zeroizing<Vec<u8>>, Error> {
    let bytes = file::read(path).and_then(|raw| decode(path, raw));
    bytes.map_err(|problem| Error::new(path, problem))
}

fn decode(path: &Path, raw: Zeroizing<Vec<u8>>) -> Result<Zeroizing<Vec<u8>>, Problem> {
    if pem::ascii(&raw).contains("-----BEGIN") {
        return Err(Problem::NotRandom);
    }
    let mut text = text::decode(path, &raw).ok();
    (text.iter_mut()).for_each(|text| text.retain(|c| !c.is_ascii_whitespace()));
    let bytes = match text.filter(|text| text.bytes().all(|byte| byte.is_ascii_graphic())) {
        Some(text) => (hex(&text).or_else(|| base64(&text)))
            .unwrap_or_else(|| text.as_bytes().to_vec().into()),
        None => raw,
    };
    let mut is_seen = [false; 256];
    (bytes.iter()).for_each(|&byte| is_seen[usize::from(byte)] = true);
    if bytes.len() < MIN_LEN {
        Err(Problem::TooFewBytes(bytes.len()))
    } else if is_seen.iter().filter(|&&is_seen| is_seen).count() < MIN_DIFFERENT {
        Err(Problem::NotRandom)
    } else {
        Ok(bytes)
    }
}

fn hex(text: &str) -> Option<Zeroizing<Vec<u8>>> {
    let (pairs, []) = text.as_bytes().as_chunks::<2>() else {
        return None;
    };
    let mut bytes = Zeroizing::new(Vec::with_capacity(pairs.len()));
    for pair in pairs {
        let [high, low] = pair.map(|digit| char::from(digit).to_digit(16));
        bytes.push((high? << 4 | low?) as u8);
    }
    Some(bytes)
}

/// In either alphabet of RFC 4648.
fn base64(text: &str) -> Option<Zeroizing<Vec<u8>>> {
    let mut standard = Zeroizing::new(String::with_capacity(text.len()));
    standard.extend(text.chars().map(|c| match c {
        '-' => '+',
        '_' => '/',
        _ => c,
    }));
    pem::base64(&standard)
}
