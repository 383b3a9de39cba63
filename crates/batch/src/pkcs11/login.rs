//! One login to a token: its sessions, and the handles of its keys.

use super::uri::{Object, spell};
use super::{Error, lock, mechanism};
use crate::SigningScheme;
use cryptoki::context::Pkcs11;
use cryptoki::error::RvError;
use cryptoki::object::{Attribute, AttributeType, ObjectClass, ObjectHandle};
use cryptoki::session::{Session, SessionState};
use cryptoki::slot::Slot;
use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

/// How long a job waits for one of our sessions when the token will open no more.
const SESSION_WAIT: Duration = Duration::from_secs(10);

pub(super) struct TokenLogin {
    /// `None` once the connection is closed.
    idle: Mutex<Option<Vec<Session>>>,
    session_returned: Condvar,
    handles: Mutex<HashMap<Object, ObjectHandle>>,
    slot: Slot,
    is_logged_in: bool,
    /// Last, so that the sessions are closed before the module may restart.
    context: Arc<Pkcs11>,
}

impl TokenLogin {
    pub(super) fn new(
        context: Arc<Pkcs11>,
        slot: Slot,
        first: Session,
        is_logged_in: bool,
    ) -> Self {
        Self {
            idle: Mutex::new(Some(vec![first])),
            session_returned: Condvar::new(),
            handles: Mutex::default(),
            slot,
            is_logged_in,
            context,
        }
    }

    /// The signature as TLS sends it. It has not been checked.
    pub(super) fn sign(
        &self,
        key: &Object,
        scheme: SigningScheme,
        message: &[u8],
    ) -> Result<Vec<u8>, Error> {
        let (mechanism, input) = mechanism::prepare(scheme, message)?;
        let raw = self.with_key(key, |session, key| session.sign(&mechanism, key, &input))?;
        mechanism::finish(scheme, raw)
    }

    /// Those of `wanted` that the key has.
    pub(super) fn attributes(
        &self,
        key: &Object,
        wanted: &[AttributeType],
    ) -> Result<Vec<Attribute>, Error> {
        self.with_key(key, |session, key| session.get_attributes(key, wanted))
    }

    /// Makes the next job look the key up again.
    pub(super) fn forget(&self, key: &Object) {
        lock(&self.handles).remove(key);
    }

    pub(super) fn is_dead(&self) -> bool {
        let result = self.with_session(|session| self.check(session));
        result.is_err_and(|error| error.is_lost)
    }

    /// Closes the idle sessions now, and the others as their jobs end.
    pub(super) fn close(&self) {
        let idle = lock(&self.idle).take();
        self.session_returned.notify_all();
        drop(idle);
    }

    fn with_key<T>(
        &self,
        key: &Object,
        work: impl Fn(&Session, ObjectHandle) -> cryptoki::error::Result<T>,
    ) -> Result<T, Error> {
        use RvError::{KeyHandleInvalid, ObjectHandleInvalid};
        let attempt = |session: &Session| -> Result<T, Error> {
            let known = lock(&self.handles).get(key).copied();
            match known.map(|handle| work(session, handle)) {
                Some(Err(cryptoki::error::Error::Pkcs11(
                    KeyHandleInvalid | ObjectHandleInvalid,
                    _,
                ))) => self.forget(key),
                Some(result) => return Ok(result?),
                None => {}
            }
            let handle = self.find(session, key)?;
            lock(&self.handles).insert(key.clone(), handle);
            Ok(work(session, handle)?)
        };
        self.with_session(|session| match attempt(session) {
            Err(mut error) if error.is_vague() => {
                self.check(session)?;
                error.is_lost = false;
                Err(error)
            }
            result => result,
        })
    }

    fn with_session<T>(&self, work: impl FnOnce(&Session) -> Result<T, Error>) -> Result<T, Error> {
        let session = self.take_session()?;
        let result = work(&session);
        let code = result.as_ref().err().and_then(|error| error.code);
        if let Some(RvError::SessionHandleInvalid | RvError::SessionClosed) = code {
            // Its number may be another session's by now, so it must not be closed.
            std::mem::forget(session);
        } else if let Some(idle) = &mut *lock(&self.idle) {
            idle.push(session);
            self.session_returned.notify_one();
        }
        result
    }

    fn take_session(&self) -> Result<Session, Error> {
        if let Some(session) = lock(&self.idle).as_mut().and_then(Vec::pop) {
            return Ok(session);
        }
        let error = match open_session(&self.context, self.slot) {
            Err(error) if error.code == Some(RvError::SessionCount) => error,
            result => return result,
        };
        let all_busy = |idle: &mut Option<Vec<_>>| idle.as_ref().is_some_and(Vec::is_empty);
        let (mut idle, _) = self
            .session_returned
            .wait_timeout_while(lock(&self.idle), SESSION_WAIT, all_busy)
            .unwrap_or_else(PoisonError::into_inner);
        match &mut *idle {
            Some(idle) => idle.pop().ok_or(error),
            None => Err(Error::lost("the sessions were lost")),
        }
    }

    fn find(&self, session: &Session, key: &Object) -> Result<ObjectHandle, Error> {
        let private = Attribute::Class(ObjectClass::PRIVATE_KEY);
        let mut template = vec![private.clone()];
        template.extend(key.label.clone().map(Attribute::Label));
        template.extend(key.id.clone().map(Attribute::Id));
        let found = session.find_objects(&template)?;
        if let [handle] = found[..] {
            return Ok(handle);
        }
        // A session that has lost its login sees no keys either.
        self.check(session)?;
        Err(Error::new(match found.is_empty() {
            true => {
                let all = session.find_objects(&[private])?;
                format!("no such private key; the token has {}", list(session, &all))
            }
            false => format!("several keys match; name one of {}", list(session, &found)),
        }))
    }

    fn check(&self, session: &Session) -> Result<(), Error> {
        self.context.get_token_info(self.slot)?;
        match session.get_session_info()?.session_state() {
            SessionState::RoPublic | SessionState::RwPublic if self.is_logged_in => {
                Err(Error::lost("the token has logged us out"))
            }
            _ => Ok(()),
        }
    }
}

/// Signing needs no more than a read-only session, but some tokens have none. They say so with
/// various codes.
pub(super) fn open_session(context: &Pkcs11, slot: Slot) -> Result<Session, Error> {
    match context.open_ro_session(slot).map_err(Error::from) {
        Err(error) if error.code != Some(RvError::SessionCount) => {
            Ok(context.open_rw_session(slot)?)
        }
        result => result,
    }
}

fn list(session: &Session, keys: &[ObjectHandle]) -> String {
    const MOST: usize = 10;
    let name = |&key| {
        let attributes = session.get_attributes(key, &[AttributeType::Label, AttributeType::Id]);
        let mut object = Object::default();
        for attribute in attributes.unwrap_or_default() {
            match attribute {
                Attribute::Label(label) => object.label = Some(label),
                Attribute::Id(id) => object.id = Some(id),
                _ => {}
            }
        }
        spell(object.attributes())
    };
    let names: Vec<_> = keys.iter().take(MOST).map(name).collect();
    match keys.len() {
        0 => "none".into(),
        1..=MOST => names.join(", "),
        count => format!("{} and {} more", names.join(", "), count - MOST),
    }
}
