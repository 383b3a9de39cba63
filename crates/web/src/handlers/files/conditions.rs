//! Validators and conditional requests (RFC 9110, sections 8.8 and 13).

use manyshake_http::Fields;
use manyshake_os::files::{CLOCK_TICK, Stat};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub struct Validators {
    /// Strong, with its quotes. Copies on other servers agree on it, if the file has a digest.
    pub etag: String,
    /// When the file last changed on this machine, since a build may fix its modification time.
    /// In whole seconds, and never in the future (section 8.8.2.1).
    modified: SystemTime,
    /// What clients are told of that.
    shown: SystemTime,
    /// The second of `modified` is over, so no other version can get that date (section 8.8.2.2).
    pub is_date_strong: bool,
}

impl Validators {
    /// `digest` is that of the contents.
    pub fn new(file: &Stat, digest: Option<u64>, form: Option<&str>, now: SystemTime) -> Self {
        let since_1970 = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default();
        let (written, changed) = (since_1970(file.modified), since_1970(file.changed));
        // A copy that keeps its time cannot be told from a new build with a fixed one. And two
        // files that one link leads to in turn may have been stamped in the same tick.
        let version = digest.unwrap_or_else(|| {
            let times = [written, changed].map(|time| time.as_nanos().to_le_bytes());
            xxh3_64_with_seed(times.as_flattened(), file.inode.1)
        });
        let (dash, form) = form.map_or(("", ""), |form| ("-", form));
        let modified = written.max(changed).min(since_1970(now)).as_secs();
        let is_date_strong = modified < since_1970(now).saturating_sub(CLOCK_TICK).as_secs();
        // Until then, another version with the same fixed time could get this date.
        let is_early = !is_date_strong && written.as_secs() < modified;
        let date = |seconds| UNIX_EPOCH + Duration::from_secs(seconds);
        Self {
            etag: format!("\"{version:x}-{:x}{dash}{form}\"", file.size),
            modified: date(modified),
            shown: date(modified - u64::from(is_early)),
            is_date_strong,
        }
    }

    pub fn last_modified(&self) -> String {
        httpdate::fmt_http_date(self.shown)
    }

    /// The status for a GET or HEAD whose preconditions fail, in the order of section 13.2.2.
    pub fn unmet(&self, fields: &Fields) -> Option<u16> {
        let is_expected = self
            .is_listed(fields, "if-match", false)
            .or_else(|| Some(self.modified <= date(fields, "if-unmodified-since")?));
        if is_expected == Some(false) {
            return Some(412);
        }
        let is_known = self
            .is_listed(fields, "if-none-match", true)
            .or_else(|| Some(self.modified <= date(fields, "if-modified-since")?));
        (is_known == Some(true)).then_some(304)
    }

    /// Section 13.1.5.
    pub fn allows_range(&self, fields: &Fields) -> bool {
        fields.joined("if-range", ",").is_none_or(|value| {
            value == self.etag.as_bytes()
                || (self.is_date_strong && date(fields, "if-range") == Some(self.modified))
        })
    }

    /// `None` if there is no field `name`.
    fn is_listed(&self, fields: &Fields, name: &str, may_be_weak: bool) -> Option<bool> {
        let list = fields.joined(name, ",")?;
        // A comma may be inside a tag, but ours has none, and no tag has a quote inside.
        let mut tags = list.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
        let is_ours = |tag: &[u8]| {
            tag.strip_prefix(b"W/")
                .filter(|_| may_be_weak)
                .unwrap_or(tag)
                == self.etag.as_bytes()
        };
        Some(list == b"*" || tags.any(is_ours))
    }
}

/// A field that is not exactly one date is ignored (sections 13.1.3 and 13.1.4).
fn date(fields: &Fields, name: &str) -> Option<SystemTime> {
    httpdate::parse_http_date(str::from_utf8(&fields.joined(name, ",")?).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECONDS: u64 = 784_111_777;
    const BEFORE: &str = "Sun, 06 Nov 1994 08:49:36 GMT";
    const THEN: &str = "Sun, 06 Nov 1994 08:49:37 GMT";
    const AFTER: &str = "Sun, 06 Nov 1994 08:49:38 GMT";

    fn at(seconds: u64, nanoseconds: u32) -> SystemTime {
        UNIX_EPOCH + Duration::new(seconds, nanoseconds)
    }

    /// Of a large file, a second after [`THEN`].
    fn with_times(modified: SystemTime, changed: SystemTime) -> Validators {
        let file = Stat {
            inode: (1, 1),
            created: None,
            size: 10,
            modified,
            changed,
        };
        Validators::new(&file, None, None, at(SECONDS + 1, 0) + CLOCK_TICK)
    }

    fn validators(seconds: u64) -> Validators {
        with_times(at(seconds, 5), at(seconds, 5))
    }

    /// `TAG` stands for the file's own.
    fn fields(pairs: &[(&str, &str)]) -> Fields {
        let mut fields = Fields::default();
        for (name, value) in pairs {
            fields.push(name, value.replace("TAG", &validators(SECONDS).etag));
        }
        fields
    }

    #[test]
    fn each_precondition_alone() {
        for (name, value, status) in [
            ("If-Match", "\"a\", TAG", None),
            ("If-Match", "*", None),
            ("If-Match", "W/TAG", Some(412)),
            ("If-Match", "\"a,*,b\"", Some(412)),
            ("If-None-Match", "\"a\" , W/TAG", Some(304)),
            ("If-None-Match", "*", Some(304)),
            ("If-None-Match", "\"a\"", None),
            ("If-Unmodified-Since", BEFORE, Some(412)),
            ("If-Unmodified-Since", THEN, None),
            ("If-Unmodified-Since", "yesterday", None),
            ("If-Modified-Since", BEFORE, None),
            ("If-Modified-Since", THEN, Some(304)),
            ("If-Modified-Since", AFTER, Some(304)),
            (
                "If-Modified-Since",
                "Sunday, 06-Nov-94 08:49:37 GMT",
                Some(304),
            ),
            ("If-Modified-Since", "Sun Nov  6 08:49:37 1994", Some(304)),
        ] {
            assert_eq!(
                validators(SECONDS).unmet(&fields(&[(name, value)])),
                status,
                "{name}: {value}"
            );
        }
    }

    #[test]
    fn tags_come_before_dates_and_412_before_304() {
        for (pairs, status) in [
            ([("If-Match", "TAG"), ("If-Unmodified-Since", BEFORE)], None),
            (
                [("If-None-Match", "\"a\""), ("If-Modified-Since", THEN)],
                None,
            ),
            ([("If-None-Match", "TAG"), ("If-Match", "\"a\"")], Some(412)),
            (
                [("If-None-Match", "\"a\""), ("If-None-Match", "TAG")],
                Some(304),
            ),
            (
                [("If-Modified-Since", THEN), ("If-Modified-Since", THEN)],
                None,
            ),
        ] {
            assert_eq!(
                validators(SECONDS).unmet(&fields(&pairs)),
                status,
                "{pairs:?}"
            );
        }
    }

    #[test]
    fn if_range_needs_a_strong_and_exact_match() {
        let allows =
            |seconds, value| validators(seconds).allows_range(&fields(&[("If-Range", value)]));
        assert!(allows(SECONDS, "TAG") && allows(SECONDS, THEN));
        for value in ["W/TAG", "*", "", BEFORE, AFTER] {
            assert!(!allows(SECONDS, value), "{value}");
        }
        assert!(!allows(SECONDS + 1, AFTER));
    }

    #[test]
    fn the_date_is_that_of_the_last_change_and_never_in_the_future() {
        assert_eq!(validators(SECONDS * 2).last_modified(), AFTER);
        assert_eq!(with_times(at(1, 0), at(SECONDS, 0)).last_modified(), THEN);
        let just_now = with_times(at(1, 0), at(SECONDS + 1, 0));
        assert_eq!(just_now.last_modified(), THEN);
        assert_eq!(
            just_now.unmet(&fields(&[("If-Modified-Since", THEN)])),
            None
        );
    }

    #[test]
    fn the_tag_of_a_large_file_follows_its_ctime() {
        let agree = |time| with_times(time, at(7, 0)).etag == with_times(time, at(8, 0)).etag;
        assert_eq!([agree(at(1, 5)), agree(at(1, 0))], [false, false]);
    }
}
