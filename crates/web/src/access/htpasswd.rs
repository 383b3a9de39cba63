//! Files of users and their password hashes.

use super::hash_pool::PendingHashes;
use super::password_hash::PasswordHash;
use anyhow::{Result, bail};
use manyshake_credentials::{FileCache, Loader};
use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

/// More than this many kinds of hash in a file make a wrong password costly.
const USUAL_KINDS: usize = 8;

/// An htpasswd file.
#[derive(Default)]
pub struct PasswordFile {
    by_name: HashMap<Vec<u8>, Arc<User>>,
    /// One hash of each kind in the file.
    samples: Vec<PasswordHash>,
    pub(super) pending: PendingHashes,
}

pub struct User {
    pub name: String,
    hash: PasswordHash,
    /// A keyed digest of the password, once that has been given.
    pub(super) proof: OnceLock<[u8; 32]>,
}

impl PasswordFile {
    /// A file that goes bad while it is in use keeps its last good users.
    pub fn load(
        path: &Path,
        files: &mut FileCache<Self>,
        earlier: Option<&FileCache<Self>>,
        loader: &mut Loader,
    ) -> Result<Arc<Self>> {
        if path.as_os_str().is_empty() || path.is_dir() {
            bail!("give `basic_auth` the name of an htpasswd file");
        }
        if let Some(users) = files.held(path) {
            return Ok(users.clone());
        }
        let known = earlier.and_then(|files| files.held(path));
        let read = |path: &Path| Self::read(path, known.map(Arc::as_ref));
        let users = files.get(path, earlier, loader, read)?;
        loader.keep_secret(path);
        let warning = users
            .warning()
            .map(|what| format!("{} {what}", path.display()));
        loader.warnings.extend(warning);
        Ok(users)
    }

    fn warning(&self) -> Option<&'static str> {
        if self.by_name.is_empty() {
            Some("has no users, so nobody can log in")
        } else if self.samples.len() > USUAL_KINDS {
            Some("has hashes of many kinds and costs, and a wrong password runs one of each")
        } else {
            None
        }
    }

    fn read(path: &Path, previous: Option<&Self>) -> Result<Self> {
        let text = manyshake_keyfiles::read_text(path)?;
        match Self::parse(&text, previous) {
            Ok(users) => Ok(users),
            // The line is not shown, since it may hold a password.
            Err(line) => bail!(
                "{}:{line}: this is not NAME:HASH with a bcrypt, SHA-crypt, apr1 or SHA-1 hash; write it with `htpasswd -B`",
                path.display()
            ),
        }
    }

    /// The error is the number of a bad line.
    fn parse(text: &str, previous: Option<&Self>) -> Result<Self, usize> {
        let mut users = Self::default();
        let lines = text.lines().map(str::trim).zip(1_usize..);
        for (line, number) in lines.filter(|(line, _)| line.starts_with(|c| c != '#')) {
            // A third field is a comment.
            let mut fields = line.split(':');
            let name = fields
                .next()
                .filter(|name| !name.is_empty())
                .ok_or(number)?;
            let hash = fields.next().and_then(PasswordHash::parse).ok_or(number)?;
            if !users.samples.iter().any(|sample| sample.kind == hash.kind) {
                users.samples.push(hash.clone());
            }
            let known = previous.and_then(|users| users.by_name.get(name.as_bytes()));
            let user = known
                .filter(|user| user.hash == hash)
                .cloned()
                .unwrap_or_else(|| {
                    let (name, proof) = (name.into(), OnceLock::new());
                    Arc::new(User { name, hash, proof })
                });
            // The first line counts, as in Apache and nginx.
            users.by_name.entry(name.into()).or_insert(user);
        }
        Ok(users)
    }

    pub(super) fn get(&self, name: &[u8]) -> Option<&User> {
        self.by_name.get(name).map(|user| &**user)
    }

    /// This may take seconds.
    pub(super) fn verify(&self, name: &[u8], password: &[u8]) -> bool {
        self.verify_by(name, |hash| hash.verify(password))
    }

    /// Every failure runs one hash of each kind, so its time does not tell who is a user.
    fn verify_by(&self, name: &[u8], mut verify: impl FnMut(&PasswordHash) -> bool) -> bool {
        let own = self.get(name).map(|user| &user.hash);
        if own.is_some_and(&mut verify) {
            return true;
        }
        for sample in &self.samples {
            if own.is_none_or(|own| own.kind != sample.kind) {
                std::hint::black_box(verify(sample));
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file() -> String {
        let (bcrypt, apr1) = (".".repeat(53), ".".repeat(22));
        format!(
            "# users\n\na:$2y$05${bcrypt}\nb:$2b$05${bcrypt}:note\nc:$2y$09${bcrypt}\nd:$apr1$salt${apr1}\n"
        )
    }

    #[test]
    fn a_failure_takes_the_same_work_whoever_is_named() {
        let users = PasswordFile::parse(&file(), None).ok().unwrap();
        for name in ["a", "b", "c", "d", "nobody", ""] {
            let mut kinds = Vec::new();
            let is_known = users.get(name.as_bytes()).is_some();
            // A stranger stays out even with the password of one of the samples.
            assert!(!users.verify_by(name.as_bytes(), |hash| {
                kinds.push(format!("{:?}", hash.kind));
                !is_known
            }));
            kinds.sort();
            assert_eq!(kinds, ["Apr1", "Bcrypt(5)", "Bcrypt(9)"], "{name}");
        }
    }

    #[test]
    fn a_password_is_remembered_only_while_its_hash_stays() {
        let before = PasswordFile::parse(&file(), None).ok().unwrap();
        for name in [b"a", b"d"] {
            before.get(name).unwrap().proof.set([1; 32]).unwrap();
        }
        let after = PasswordFile::parse(&file().replace("salt", "sand"), Some(&before));
        let after = after.ok().unwrap();
        let is_kept = [b"a", b"d"].map(|name| after.get(name).unwrap().proof.get().is_some());
        assert_eq!(is_kept, [true, false]);
    }

    #[test]
    fn a_line_that_is_cut_anywhere_is_refused() {
        let sha = [
            "e:{SHA}".to_owned() + &"A".repeat(27) + "=",
            "f:$5$s$".to_owned() + &".".repeat(43),
        ];
        let file = file();
        for line in [file.lines().nth(2), file.lines().last()]
            .into_iter()
            .flatten()
            .chain(sha.iter().map(String::as_str))
        {
            assert!(PasswordFile::parse(line, None).is_ok(), "{line}");
            for len in 1..line.len() {
                assert_eq!(
                    PasswordFile::parse(&line[..len], None).err(),
                    Some(1),
                    "{line}"
                );
            }
        }
    }
}
