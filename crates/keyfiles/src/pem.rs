//! Finds PEM blocks (RFC 7468) in whatever surrounds them.
//!
//! Blocks are found by their markers and not by lines, since pasting and `cat` both lose line
//! ends. A marker without its partner is an error, unless it is only mentioned in prose.

use base64ct::{Base64Unpadded, Encoding};
use zeroize::Zeroizing;

use crate::error::Problem;

/// Base64 runs of this length do not occur in prose.
const PAYLOAD_RUN: usize = 40;
const MAX_LABEL: usize = 48;

pub struct Block<'a> {
    pub label: &'a str,
    pub body: &'a str,
    /// The line of the BEGIN marker.
    pub line: usize,
}

/// Reduces a file to the ASCII that PEM is made of.
///
/// Dropping every other byte reads UTF-8, UTF-16, UTF-32 and the 8-bit encodings alike, even
/// when `cat` has mixed them. Escaped line ends, as in JSON or an env file, become blanks.
pub fn ascii(bytes: &[u8]) -> Zeroizing<String> {
    let mut text = Zeroizing::new(String::with_capacity(bytes.len()));
    let mut bytes = bytes.iter().filter(|b| (1..0x80).contains(*b)).peekable();
    while let Some(&byte) = bytes.next() {
        match (byte, bytes.peek()) {
            (b'\r', Some(b'\r' | b'\n')) | (b'\\', Some(b'\\' | b'/' | b'\r' | b'\n')) => {}
            (b'\r', _) => text.push('\n'),
            (b'\\', Some(b'n' | b'r' | b't')) => {
                bytes.next();
                text.push(' ');
            }
            _ => text.push(byte.into()),
        }
    }
    text
}

/// The blocks of `text`, or the line at which one is broken.
pub fn blocks(text: &str) -> Result<Vec<Block<'_>>, (usize, Problem)> {
    let mut blocks = Vec::new();
    let mut open: Option<Block> = None;
    let mut rest = text;
    let mut line = 1;
    loop {
        let marker = Marker::find(rest);
        let gap = marker.as_ref().map_or(rest, |marker| marker.before);
        line += gap.matches('\n').count();
        let is_closed_by = |begin: &Block| {
            marker
                .as_ref()
                .is_some_and(|end| !end.is_begin && end.label == begin.label)
        };
        match open.take() {
            Some(_) if is_prose(gap) => {}
            Some(begin) if is_closed_by(&begin) => blocks.push(Block { body: gap, ..begin }),
            Some(begin) => {
                let problem = Problem::CutShort("this BEGIN line has no matching END line");
                return Err((begin.line, problem));
            }
            None if marker.as_ref().is_some_and(|m| !m.is_begin) && has_payload(gap) => {
                return Err((line, Problem::NoBegin));
            }
            None => {}
        }
        let Some(marker) = marker else {
            if !blocks.is_empty() && ends_inside_a_marker(text) {
                return Err((
                    line,
                    Problem::CutShort("it ends inside a BEGIN or END line"),
                ));
            }
            return Ok(blocks);
        };
        let label = marker.label;
        open = marker.is_begin.then_some(Block {
            label,
            body: "",
            line,
        });
        rest = marker.after;
    }
}

/// Decodes base64 in constant time, whatever its line lengths, with or without padding.
pub fn base64(text: &str) -> Option<Zeroizing<Vec<u8>>> {
    let mut bytes = Zeroizing::new(Vec::with_capacity(text.len()));
    bytes.extend(text.bytes().filter(|b| !b.is_ascii_whitespace()));
    while bytes.pop_if(|b| *b == b'=').is_some() {}
    let mut decoded = Zeroizing::new(vec![0; bytes.len()]);
    let length = Base64Unpadded::decode(&*bytes, &mut decoded).ok()?.len();
    decoded.truncate(length);
    Some(decoded)
}

pub fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

/// A BEGIN or END marker, and the text on each side of its dashes.
struct Marker<'a> {
    is_begin: bool,
    label: &'a str,
    before: &'a str,
    after: &'a str,
}

impl<'a> Marker<'a> {
    fn find(text: &'a str) -> Option<Self> {
        text.match_indices(' ')
            .find_map(|(blank, _)| Self::around(text, blank))
    }

    /// The marker whose first word ends at `blank`.
    fn around(text: &'a str, blank: usize) -> Option<Self> {
        let (head, tail) = (text.get(..blank)?, text.get(blank + 1..)?);
        let begin = head.strip_suffix("BEGIN");
        let before = begin.or_else(|| head.strip_suffix("END"))?;
        let in_label = |b: &u8| b.is_ascii_uppercase() || b.is_ascii_digit() || b" #.".contains(b);
        let length = tail.bytes().take(MAX_LABEL).take_while(in_label).count();
        let (label, after) = tail.split_at_checked(length)?;
        let label = label.trim();
        // Word processors turn the dashes into ones that `ascii` drops.
        let lost_its_dashes = (label == "CERTIFICATE" || label.ends_with("PRIVATE KEY"))
            && after.starts_with(['-', '\n']);
        // A PGP signed message has no END marker.
        let is_marker = (before.ends_with("--") || lost_its_dashes) && !label.starts_with("PGP");
        // An END marker may share a row of dashes with the BEGIN marker that follows it.
        let after = if begin.is_some() {
            after.trim_start_matches('-')
        } else {
            after
        };
        is_marker.then(|| Self {
            is_begin: begin.is_some(),
            label,
            before: before.trim_end_matches('-'),
            after,
        })
    }
}

/// Whether the text after a BEGIN marker is a sentence about it, or a block commented out.
fn is_prose(gap: &str) -> bool {
    let gap = gap.trim();
    let is_commented_out = gap.starts_with('#') && gap.lines().all(|l| l.trim().starts_with('#'));
    // The base64 of a DER SEQUENCE starts with M.
    let starts_a_body = gap.is_empty() || gap.starts_with(['M', 'P']) && !gap.contains("...");
    is_commented_out || !(starts_a_body || has_payload(gap))
}

fn has_payload(gap: &str) -> bool {
    gap.as_bytes()
        .split(|&b| !is_base64(b))
        .any(|run| run.len() >= PAYLOAD_RUN)
}

fn ends_inside_a_marker(text: &str) -> bool {
    let last_line = text.rsplit('\n').next().unwrap_or_default().trim_start();
    let starts_a_begin = |text: &str| !text.is_empty() && "-----BEGIN".starts_with(text);
    match last_line.rsplit_once("-----END ") {
        Some((_, end)) => end
            .split_once("-----")
            .is_none_or(|(_, after)| starts_a_begin(after.trim())),
        None => starts_a_begin(last_line),
    }
}
