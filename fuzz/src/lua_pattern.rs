//! The patterns of scripts, against Lua's own.
//!
//! Input: the position to start at, and then the pattern, the replacement and the text, with a line
//! feed after each.

use crate::tools::byte;
use manyshake_script::PatternOracle;

/// Of each part, since the time can grow exponentially.
const MAX_LEN: usize = 16;

/// `find`, `match`, `gmatch` and `gsub` give the same results, and fail for the same inputs.
pub fn check(mut input: &[u8]) {
    thread_local!(static ORACLE: PatternOracle = PatternOracle::default());
    let start = byte(&mut input).cast_signed();
    let mut parts = input.splitn(3, |&byte| byte == b'\n');
    let [pattern, template, text] = [(); 3].map(|()| {
        let part = parts.next().unwrap_or_default();
        &part[..part.len().min(MAX_LEN)]
    });
    ORACLE.with(|oracle| oracle.compare(text, pattern, template, start));
}

/// Each kind of item.
pub fn seeds() -> Vec<Vec<u8>> {
    let patterns = ["^(%w+)=(.-)$", "%b()", "%f[%a]%a*", "()([^]a-c%d])%2?", ""];
    let seed = |pattern| format!("\x01{pattern}\n<%1%%%0>\nab=(c(d)) ee]1").into_bytes();
    patterns.map(seed).into()
}

crate::tools::test_seeds!();
