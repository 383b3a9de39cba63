//! The `traceparent` header of W3C Trace Context.

/// The 32 digits that name the trace, if `traceparent` is valid (section 3.2).
pub fn trace_id(traceparent: &[u8]) -> Option<&[u8]> {
    let mut parts = traceparent.split(|&byte| byte == b'-');
    let mut digits = |len| {
        let is_digit = |byte: &u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        (parts.next()).filter(|part| part.len() == len && part.iter().all(is_digit))
    };
    let (version, trace, parent, _flags) = (digits(2)?, digits(32)?, digits(16)?, digits(2)?);
    let is_zero = |id: &[u8]| id.iter().all(|&digit| digit == b'0');
    // A later version may add parts.
    let is_whole = version != b"00" || parts.next().is_none();
    (is_whole && version != b"ff" && !is_zero(trace) && !is_zero(parent)).then_some(trace)
}

#[cfg(test)]
mod tests {
    use super::trace_id;

    #[test]
    fn only_a_valid_header_names_a_trace() {
        let (trace, parent) = ("0123456789abcdef".repeat(2), "fedcba9876543210");
        let valid = format!("00-{trace}-{parent}-01");
        for text in [&valid, &format!("01-{trace}-{parent}-00-more")] {
            assert_eq!(trace_id(text.as_bytes()), Some(trace.as_bytes()));
        }
        for text in [
            valid.to_uppercase(),
            valid.replace("00-", "ff-"),
            valid.replace(&trace, &"0".repeat(32)),
            valid.replace(parent, &"0".repeat(16)),
            valid.replace("00-0", "00-"),
            valid[..52].into(),
            valid + "-more",
        ] {
            assert_eq!(trace_id(text.as_bytes()), None, "{text}");
        }
    }
}
