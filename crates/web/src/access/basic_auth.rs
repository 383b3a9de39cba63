//! Basic authentication (RFC 7617).

use super::denial::Denial;
use super::hash_pool;
use super::htpasswd::{PasswordFile, User};
use super::rate_limit::RateLimiter;
use crate::blocking;
use anyhow::{Result, anyhow, bail};
use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::hmac;
use aws_lc_rs::rand::SystemRandom;
use base64ct::{Base64, Encoding};
use manyshake_http::{Client, Request};
use std::net::IpAddr;
use std::num::NonZero;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use zeroize::Zeroizing;

/// For a name, a colon and a password. `htpasswd` takes 255 bytes of each, and SHA-crypt's time
/// grows with the square of the length.
const MOST_BYTES: usize = 512;

/// Keys the digests by which right passwords are remembered.
static KEY: LazyLock<Option<hmac::Key>> =
    LazyLock::new(|| hmac::Key::generate(hmac::HMAC_SHA256, &SystemRandom::new()).ok());

/// Passwords from one client that are not remembered.
static GUESSES: LazyLock<RateLimiter> = LazyLock::new(|| {
    let period = Duration::from_millis(200);
    RateLimiter::new(NonZero::<u32>::MIN, period, NonZero::new(200), "passwords")
});

/// A `basic_auth` rule.
pub struct BasicAuth {
    users: Arc<PasswordFile>,
    challenge: String,
    key: &'static hmac::Key,
}

impl BasicAuth {
    /// `users` is called only if the rest is right.
    pub fn new(
        realm: Option<&str>,
        users: impl FnOnce() -> Result<Arc<PasswordFile>>,
    ) -> Result<Self> {
        let realm = realm.unwrap_or("Restricted");
        if realm.contains(|c: char| c.is_control() || c == '"' || c == '\\') {
            bail!("a `realm` is one line of text, with no quote or backslash");
        }
        Ok(Self {
            users: users()?,
            challenge: format!(r#"Basic realm="{realm}", charset="UTF-8""#),
            key: KEY
                .as_ref()
                .ok_or(anyhow!("the system gives no random bytes"))?,
        })
    }

    pub(super) async fn admit(
        &self,
        request: &Request,
        address: IpAddr,
        client: &mut dyn Client,
    ) -> Result<&User, Denial<'_>> {
        let wrong = || Denial::Password(&self.challenge);
        let given = BasicCredentials::of(request, self.key).ok_or_else(wrong)?;
        let user = self.users.get(given.name());
        // A remembered password is answered at once, so a guesser need not wait for a hash to
        // know that it has missed. Once its guesses are used up, right and wrong look alike.
        GUESSES
            .peek(address, Instant::now())
            .map_err(Denial::Rate)?;
        if !given.is_remembered(user) {
            let mut has_begun = false;
            let verify = async {
                has_begun = true;
                self.verify(given, address).await
            };
            // Boxed, so that a remembered password has no room in it for this.
            let verdict = Box::pin(blocking::unless_gone(client, verify)).await;
            // The client had already left, but a remembered password would have let its request in.
            if !has_begun {
                GUESSES
                    .take(address, Instant::now())
                    .map_err(Denial::Rate)?;
            }
            if !verdict.map_err(|_| Denial::Busy)?? {
                return Err(wrong());
            }
        }
        user.ok_or_else(wrong)
    }

    /// Requests that come together with one password share one hash. It costs a guess to start
    /// that, and a guess to learn from it that the password is wrong.
    async fn verify(
        &self,
        given: BasicCredentials,
        address: IpAddr,
    ) -> Result<bool, Denial<'static>> {
        let guess = || GUESSES.take(address, Instant::now()).map_err(Denial::Rate);
        let (outcome, mut has_guessed) = (self.users.pending.join(given.proof), false);
        let hash = || async {
            has_guessed = true;
            guess()?;
            let users = self.users.clone();
            (hash_pool::run(move || given.verify(&users)).await).ok_or(Denial::Busy)
        };
        let is_right = *outcome.get_or_try_init(hash).await?;
        if !is_right && !has_guessed {
            guess()?;
        }
        Ok(is_right)
    }
}

struct BasicCredentials {
    text: Zeroizing<Vec<u8>>,
    colon: usize,
    proof: [u8; 32],
}

impl BasicCredentials {
    fn of(request: &Request, key: &hmac::Key) -> Option<Self> {
        let mut values = request.fields.values("authorization");
        // A backend that goes by the name must not be able to pick another one than we checked.
        let value = values.next().filter(|_| values.next().is_none())?;
        let (scheme, encoded) = value.split_at_checked("basic ".len())?;
        if !scheme.eq_ignore_ascii_case(b"basic ") {
            return None;
        }
        let mut text = Zeroizing::new(vec![0; encoded.len().min(MOST_BYTES)]);
        let len = Base64::decode(encoded.trim_ascii(), &mut text).ok()?.len();
        text.truncate(len);
        // RFC 7617, section 2, rules out control characters, and bcrypt ends a password with a NUL.
        if text.contains(&0) {
            return None;
        }
        Some(Self {
            colon: text.iter().position(|&byte| byte == b':')?,
            proof: hmac::sign(key, &text).as_ref().try_into().ok()?,
            text,
        })
    }

    fn name(&self) -> &[u8] {
        &self.text[..self.colon]
    }

    fn is_remembered(&self, user: Option<&User>) -> bool {
        let proof = user.and_then(|user| user.proof.get());
        proof.is_some_and(|proof| verify_slices_are_equal(proof, &self.proof).is_ok())
    }

    fn verify(&self, users: &PasswordFile) -> bool {
        let user = users.get(self.name());
        // A request ahead in the queue may have had the same password.
        let is_right =
            self.is_remembered(user) || users.verify(self.name(), &self.text[self.colon + 1..]);
        if let Some(user) = user.filter(|_| is_right) {
            let _ = user.proof.set(self.proof);
        }
        is_right
    }
}
