//! Gives httparse, which allocates nothing, room for all the fields of a head.

use crate::Error;

/// So many fit on the stack.
pub(super) const USUAL_FIELDS: usize = 256;

/// Runs `parse` with the `usual` room. If that is [`Error::TooLarge`], runs it once more with room
/// for every line of the head in `input`.
#[inline(always)]
pub(super) fn with_room<Slot: Copy, T>(
    input: &[u8],
    usual: &mut [Slot; USUAL_FIELDS],
    parse: impl Fn(&mut [Slot]) -> Result<T, Error>,
) -> Result<T, Error> {
    match parse(usual) {
        Err(Error::TooLarge) => {
            let lines = memchr::memchr_iter(b'\n', first_head(input)).count();
            parse(&mut vec![usual[0]; lines + 1])
        }
        result => result,
    }
}

/// Up to the end of the first empty line, or all of `input`. Pipelined requests may follow.
pub(super) fn first_head(input: &[u8]) -> &[u8] {
    let end = memchr::memchr_iter(b'\n', input).find_map(|at| match input[at + 1..] {
        [b'\n', ..] => Some(at + 2),
        [b'\r', b'\n', ..] => Some(at + 3),
        _ => None,
    });
    &input[..end.unwrap_or(input.len())]
}
