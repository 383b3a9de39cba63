//! Gives httparse, which allocates nothing, room for all the fields of a head.

use crate::Error;

/// So many fit on the stack.
pub(crate) const USUAL_FIELDS: usize = 256;

/// Runs `parse` with the `usual` room. If that is [`Error::TooLarge`], runs it once more with room
/// for every line of the head in `input`.
#[inline(always)]
pub(crate) fn with_header_buffer<Header: Copy, T>(
    input: &[u8],
    usual: &mut [Header; USUAL_FIELDS],
    parse: impl Fn(&mut [Header]) -> Result<T, Error>,
) -> Result<T, Error> {
    match parse(usual) {
        Err(Error::TooLarge) => {
            let head = &input[..head_end(input).unwrap_or(input.len())];
            let lines = memchr::memchr_iter(b'\n', head).count();
            parse(&mut vec![usual[0]; lines + 1])
        }
        result => result,
    }
}

/// The end of the first empty line. Pipelined requests may follow.
pub(super) fn head_end(input: &[u8]) -> Option<usize> {
    memchr::memchr_iter(b'\n', input).find_map(|at| match input[at + 1..] {
        [b'\n', ..] => Some(at + 2),
        [b'\r', b'\n', ..] => Some(at + 3),
        _ => None,
    })
}
