//! gRPC calls, which may be quiet for as long as their own deadline allows.

use bytes::Bytes;
use manyshake_http::Response;
use std::time::Duration;

/// As for the time limits in the configuration.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(366 * 24 * 3600);

/// A value of `grpc-timeout`: one to eight digits, and a unit.
pub fn parse_grpc_timeout(value: &[u8]) -> Option<Duration> {
    let (unit, digits) = value.split_last()?;
    if digits.len() > 8 || !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let unit = match unit {
        b'H' => Duration::from_secs(3600),
        b'M' => Duration::from_secs(60),
        b'S' => Duration::from_secs(1),
        b'm' => Duration::from_millis(1),
        b'u' => Duration::from_micros(1),
        b'n' => Duration::from_nanos(1),
        _ => return None,
    };
    Some((unit * str::from_utf8(digits).ok()?.parse().ok()?).min(LONGEST_TIMEOUT))
}

/// A head alone, as gRPC sends an error.
pub fn deadline_exceeded() -> (Response, Bytes) {
    let mut response = Response {
        length: Some(0),
        ..Response::new(200)
    };
    response.fields.push("Content-Type", "application/grpc");
    response.fields.push("grpc-status", "4");
    (response, Bytes::new())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_is_digits_and_a_unit() {
        let parse = |text: &str| parse_grpc_timeout(text.as_bytes());
        for text in ["2H", "120M", "7200S", "07200000m"] {
            assert_eq!(parse(text), Some(Duration::from_secs(7200)), "{text}");
        }
        assert_eq!(parse("3u"), parse("3000n"));
        assert_eq!(parse("99999999H"), Some(LONGEST_TIMEOUT));
        for text in ["", "S", "1", "1s", "+1S", "1.5S", "123456789n"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
