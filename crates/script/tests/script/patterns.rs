//! Our patterns against Lua's.

use manyshake_script::PatternOracle;

#[test]
fn generated_patterns_give_what_luas_own_do() {
    let items: Vec<_> =
        "a a b . . ( ) () (a) (.) (%a+) * * + - ? ^ $ % %a %A %d %s %W %p %. %1 %2 %0 %b() %baa \
        %f[a] %f[^%z] %f [ ] [ab] [^a] []] [a-c] [a-] [%d-] [%]b] [^%s(] 1"
            .split(' ')
            .collect();
    let (oracle, mut random) = (PatternOracle::default(), fastrand::Rng::with_seed(1));
    let mut join = |parts: &[&str], most| -> String {
        let parts = (0..random.usize(..=most)).map(|_| parts[random.usize(..parts.len())]);
        parts.collect()
    };
    for round in 0..3000 {
        let text = join(
            &["a", "a", "b", "(", ")", "1", " ", "]", "-", "^", "\0", "é"],
            8,
        );
        let template = join(&["x", "x", "%0", "%1", "%2", "%%", "%"], 2);
        let (pattern, start) = (join(&items, 4), [1, 1, 1, 0, 3, -2, -20, 9][round % 8]);
        oracle.compare(
            text.as_bytes(),
            pattern.as_bytes(),
            template.as_bytes(),
            start,
        );
    }
}

#[test]
fn each_class_has_the_same_bytes() {
    let (oracle, all) = (PatternOracle::default(), Vec::from_iter(0..=255));
    for name in (b'a'..=b'z').chain(b'A'..=b'Z') {
        oracle.compare(&all, &[b'%', name, b'+'], b"", 1);
    }
}
