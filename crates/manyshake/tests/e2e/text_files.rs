//! The encodings of the configuration and of other text files.

use crate::support::*;

const CONFIG: &str = "[[site]]\r\nroot = 'café'\r\n";

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn what_is_not_valid_text_is_refused_with_its_line_and_never_guessed_at() {
    let latin1 = |text: &str| text.chars().map(|letter| letter as u8).collect::<Vec<_>>();
    let cut_short = utf16("\u{feff}\n\n#")[..7].to_vec();
    for (bytes, line) in [(latin1(CONFIG), 2), (utf16("[[site]]"), 1), (cut_short, 3)] {
        let setup = Setup::new().file("café/index.html", "").config(bytes);
        let message = format!("config.toml, line {line}: is not valid text; save it as UTF-8");
        setup.run("check").fails(1, &[&message]);
    }
    for setting in ["basic_auth", "key_password_file"] {
        let setup = Setup::site("", &format!("{setting} = 'secrets'"));
        let setup = setup.file(
            "secrets",
            latin1("\nrené:{SHA}W6ph5Mm5Pz8GgiULbPgzG37mj9g="),
        );
        let outcome = setup.run("check");
        outcome.fails(1, &["secrets, line 2: is not valid text"]);
    }
}
