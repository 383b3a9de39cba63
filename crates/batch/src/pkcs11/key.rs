//! A key in a token, from its URI to its checked signatures.
//!
//! A token need not hold a key's public half. So the key signs a test message, and its public half
//! is taken from the certificate that verifies this.

use super::login::TokenLogin;
use super::mechanism::UNSUPPORTED;
use super::module::{self, Module};
use super::thread_pool::{KeyHandle, TokenThreadPool};
use super::token::Token;
use super::uri::Object;
use super::{Error, Uri, with_timeout};
use crate::batch::{Batch, Job};
use crate::key::{KeyMaterial, Pkcs11Key, rsa_algorithm, verification};
use crate::provider::{BatchOutcome, Provider};
use crate::scheduler::Batching;
use crate::{Algorithm, BadKey, PrivateKey, ProviderId, SignRequest, SigningScheme};
use aws_lc_rs::signature::UnparsedPublicKey;
use cryptoki::object::{Attribute, AttributeType, KeyType};
use der::Decode;
use std::sync::Arc;
use zeroize::Zeroizing;

/// No peer could pass this off as part of a handshake.
const TEST_MESSAGE: &[u8] = b"manyshake tests a key in a token";

/// A key that has signed, but whose public half is not known yet.
pub struct FoundKey {
    name: String,
    handle: KeyHandle,
    test_signatures: TestSignatures,
}

/// One for each scheme that works. A wrong one could reveal the key.
type TestSignatures = Vec<(SigningScheme, Zeroizing<Vec<u8>>)>;

impl FoundKey {
    /// Loads the module, logs in, and finds the key. The error starts with the key's name.
    pub fn open(uri: Uri) -> Result<Self, Error> {
        let name = uri.to_string();
        with_timeout(|| Self::find(uri)).map_err(|error| Error::new(format!("{name}: {error}")))
    }

    /// Its URI, without the PIN.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether `public`, a certificate's `subjectPublicKey`, belongs to this key.
    pub fn has_public_half(&self, public: &[u8]) -> bool {
        self.proven(public).next().is_some()
    }

    /// The key, ready to sign with the schemes whose test signature `public` verifies.
    pub fn with_public_half(&self, public: &[u8]) -> Result<PrivateKey, BadKey> {
        let proven: Vec<_> = self.proven(public).collect();
        let algorithm = match proven.first().ok_or(BadKey)? {
            SigningScheme::EcdsaP256 => Algorithm::EcdsaP256,
            SigningScheme::EcdsaP384 => Algorithm::EcdsaP384,
            _ => {
                let key = pkcs1::RsaPublicKeyRef::from_der(public).map_err(|_| BadKey)?;
                rsa_algorithm(key.modulus.as_bytes())
            }
        };
        let key = Pkcs11Key {
            name: self.name.clone(),
            public: public.to_vec(),
            schemes: proven,
            handle: Box::new(self.handle.clone()),
        };
        Ok(PrivateKey::new(algorithm, KeyMaterial::Token(key), None))
    }

    fn find(uri: Uri) -> Result<Self, Error> {
        let name = uri.to_string();
        let module = Module::load(&uri.module)?;
        let found = module::choose(&module.lease(), &uri.token)?;
        let pool = TokenThreadPool::of(&module, &found)?;
        let token = pool.token()?;
        if let Some(pin) = uri.pin {
            token.add_pin(pin)?;
        }
        Ok(Self {
            name,
            test_signatures: token.with(|connection| test(connection, &uri.object))?,
            handle: KeyHandle {
                pool,
                object: uri.object,
            },
        })
    }

    fn proven(&self, public: &[u8]) -> impl Iterator<Item = SigningScheme> {
        self.test_signatures
            .iter()
            .filter_map(move |(scheme, signature)| {
                let key = UnparsedPublicKey::new(verification(*scheme), public);
                key.verify(TEST_MESSAGE, signature).ok().map(|()| *scheme)
            })
    }
}

/// Closes every session, restarts every module, and has each of `keys` that is in a token sign
/// again. After a change of user, this shows that tokens work and can be regained when lost.
pub fn start_over(keys: impl IntoIterator<Item = Arc<PrivateKey>>) -> Result<(), Error> {
    for module in Module::all() {
        with_timeout(move || {
            for token in Token::all_of(&module) {
                token.disconnect();
            }
            module.restart_if_unused()
        })?;
    }
    for key in keys {
        let Some((in_token, handle)) = KeyHandle::of(&key) else {
            continue;
        };
        let (token, handle) = (handle.pool.token()?, handle.clone());
        let request = SignRequest {
            key: key.clone(),
            scheme: in_token.schemes[0],
            message: TEST_MESSAGE.into(),
        };
        with_timeout(move || handle.sign(&token, &request))
            .map_err(|error| Error::new(format!("{}: {error}", in_token.name)))?;
    }
    Ok(())
}

pub(crate) fn provider() -> Option<Box<dyn Provider>> {
    Some(Box::new(TokenProvider))
}

/// Takes the jobs for keys in tokens, and puts each in its token's pool.
struct TokenProvider;

impl Provider for TokenProvider {
    fn id(&self) -> ProviderId {
        ProviderId::Pkcs11
    }

    fn offer(&self, job: &Job, _: &dyn Fn() -> usize) -> Option<Batching> {
        job.operation.key()?.in_token().map(|_| Batching::AT_ONCE)
    }

    fn run(&self, batch: Batch) -> BatchOutcome {
        let key = batch.operations()[0]
            .request()
            .map(|asked| asked.key.clone());
        let Some((key, handle)) = key.as_deref().ok().and_then(KeyHandle::of) else {
            return BatchOutcome::GivenBack(batch);
        };
        handle.pool.submit(&key.name, batch);
        BatchOutcome::Taken
    }
}

fn test(connection: &TokenLogin, key: &Object) -> Result<TestSignatures, Error> {
    const RSA_LENGTHS: std::ops::RangeInclusive<usize> = 256..=1024;
    let (mut signatures, mut refusal) = (Vec::new(), None);
    for &scheme in schemes_to_test(connection, key)? {
        let is_rsa = SigningScheme::RSA.contains(&scheme);
        match connection
            .sign(key, scheme, TEST_MESSAGE)
            .map(Zeroizing::new)
        {
            Ok(signature) if is_rsa && !RSA_LENGTHS.contains(&signature.len()) => {
                return Err(Error::new(UNSUPPORTED));
            }
            Ok(signature) => signatures.push((scheme, signature)),
            Err(error) if error.is_refusal() => refusal = Some(error),
            Err(error) => return Err(error),
        }
    }
    match refusal.filter(|_| signatures.is_empty()) {
        Some(error) => Err(Error::new(format!("the key cannot sign: {error}"))),
        None => Ok(signatures),
    }
}

fn schemes_to_test(
    connection: &TokenLogin,
    key: &Object,
) -> Result<&'static [SigningScheme], Error> {
    /// The DER of the curves' object identifiers (RFC 5480, section 2.1.1.1).
    const P256: &[u8] = &[6, 8, 0x2a, 0x86, 0x48, 0xce, 0x3d, 3, 1, 7];
    const P384: &[u8] = &[6, 5, 0x2b, 0x81, 4, 0, 0x22];
    let wanted = [
        AttributeType::KeyType,
        AttributeType::EcParams,
        AttributeType::AlwaysAuthenticate,
    ];
    let attributes = connection.attributes(key, &wanted)?;
    let has = |attribute| attributes.contains(&attribute);
    if has(Attribute::AlwaysAuthenticate(true)) {
        Err(Error::new(
            "the key wants its PIN for each signature (CKA_ALWAYS_AUTHENTICATE); use one that does not",
        ))
    } else if has(Attribute::KeyType(KeyType::RSA)) {
        Ok(&SigningScheme::RSA)
    } else if has(Attribute::EcParams(P256.into())) {
        Ok(&[SigningScheme::EcdsaP256])
    } else if has(Attribute::EcParams(P384.into())) {
        Ok(&[SigningScheme::EcdsaP384])
    } else {
        Err(Error::new(UNSUPPORTED))
    }
}
