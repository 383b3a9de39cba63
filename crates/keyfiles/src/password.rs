//! The password file.

use std::path::Path;

use zeroize::Zeroizing;

use crate::error::{Error, Problem};
use crate::{file, text};

/// Each try costs a key derivation, so a wrong file of many lines must not be tried in full.
const MAX_LINES: usize = 64;

/// The passwords to try: one on each line, as in nginx's `ssl_password_file`.
pub struct Passwords(Option<Zeroizing<String>>);

impl Passwords {
    pub fn read(path: Option<&Path>) -> Result<Self, Error> {
        let Some(path) = path else {
            return Ok(Self(None));
        };
        match file::read(path) {
            Ok(bytes) => Ok(Self(Some(text::decode(path, &bytes)?))),
            Err(problem @ (Problem::Denied | Problem::Refused(_))) => {
                Err(Error::new(path, problem))
            }
            Err(_) if may_be_a_password(path) => Err(Error::plain(
                "the password file does not exist (its name is not shown, in case it is the \
                 password); --key-password-file and key_password_file take the path of a file",
            )),
            Err(problem) => Err(Error::new(path, problem)),
        }
    }

    /// Calls `open` with each password, and last with the empty one, until it gives a result.
    pub fn unlock<T>(
        &self,
        what: &'static str,
        mut open: impl FnMut(&str) -> Result<Option<T>, Problem>,
    ) -> Result<T, Problem> {
        let lines = self.0.iter().flat_map(|text| text.lines());
        // `echo secret > file` on Windows saves the blank before the `>`.
        let spellings = lines
            .filter(|line| !line.is_empty())
            .take(MAX_LINES)
            .flat_map(|line| {
                let trimmed = Some(line.trim()).filter(|&trimmed| trimmed != line);
                [line].into_iter().chain(trimmed)
            });
        for password in spellings.chain([""]) {
            if let Some(opened) = open(password)? {
                return Ok(opened);
            }
        }
        Err(match self.0 {
            Some(_) => Problem::WrongPassword(what),
            None => Problem::NoPassword(what),
        })
    }
}

/// People give the password where its file belongs, and a password can look like anything.
fn may_be_a_password(path: &Path) -> bool {
    const ENDINGS: [&str; 6] = ["txt", "pw", "pwd", "pass", "passwd", "password"];
    let named_like_a_file = path
        .extension()
        .is_some_and(|e| ENDINGS.iter().any(|&x| e == x));
    !named_like_a_file && path.symlink_metadata().is_err()
}
