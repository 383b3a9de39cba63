//! A token in use: logs in, and does so again when the connection is lost.

use super::login::{TokenLogin, open_session};
use super::module::{Module, SlotList, TokenId, TokenSlot, why_no_login};
use super::pin::Pin;
use super::pin_failures::PinFailures;
use super::uri::PinSource;
use super::{Error, lock};
use cryptoki::context::Pkcs11;
use cryptoki::error::RvError;
use cryptoki::session::{Session, UserType};
use cryptoki::slot::Slot;
use cryptoki::types::RawAuthPin;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

/// How long a token that cannot be reached is left alone. Its jobs fail at once meanwhile.
const PAUSE: Duration = Duration::from_secs(1);

static TOKENS: Mutex<Vec<Weak<Token>>> = Mutex::new(Vec::new());

pub(super) struct Token {
    module: Arc<Module>,
    pub(super) identity: TokenId,
    first_slot: Slot,
    /// Held throughout a login, so that threads cannot each try the same wrong PIN.
    state: Mutex<LoginState>,
    /// Held by the one thread that asks whether the connection is dead, and may hang in that.
    probing: Mutex<()>,
}

#[derive(Default)]
struct LoginState {
    connection: Option<Arc<TokenLogin>>,
    pin: Option<Pin>,
    unreachable: Option<(Instant, Error)>,
}

impl Token {
    pub(super) fn new(module: Arc<Module>, found: &TokenSlot) -> Arc<Self> {
        let token = Arc::new(Self {
            module,
            identity: TokenId::of(&found.info),
            first_slot: found.slot,
            state: Mutex::default(),
            probing: Mutex::default(),
        });
        lock(&TOKENS).push(Arc::downgrade(&token));
        token
    }

    /// The tokens of `module` that are in use.
    pub(super) fn all_of(module: &Arc<Module>) -> Vec<Arc<Self>> {
        lock(&TOKENS).retain(|token| token.strong_count() > 0);
        // The lock is not held while any is dropped, since that may call a module that hangs.
        let mut tokens = Vec::from_iter(lock(&TOKENS).iter().filter_map(Weak::upgrade));
        tokens.retain(|token| Arc::ptr_eq(&token.module, module));
        tokens
    }

    pub(super) fn is(&self, module: &Arc<Module>, found: &TokenSlot) -> bool {
        Arc::ptr_eq(&self.module, module)
            && self.first_slot == found.slot
            && self.identity == TokenId::of(&found.info)
    }

    pub(super) fn add_pin(&self, source: PinSource) -> Result<(), Error> {
        let mut state = lock(&self.state);
        if let Some(pin) = &mut state.pin {
            return pin.agree(source);
        }
        state.pin = Some(Pin::new(source)?);
        // Whatever a key without a PIN led to, it was not a login.
        state.unreachable = None;
        drop(state);
        self.disconnect();
        Ok(())
    }

    /// Does `work` on the connection that there is. If that is lost it does so on a new one, and
    /// at last on a new one after restarting the module.
    pub(super) fn with<T>(
        &self,
        work: impl Fn(&TokenLogin) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let attempt = |is_last| {
            let connection = self.connection(is_last)?;
            work(&connection).inspect_err(|error| {
                if error.is_lost && lock(&self.state).discard(&connection) && !is_last {
                    tracing::debug!("{}: {error}; logging in again", self.identity);
                }
            })
        };
        let again = |error: Error, is_last| match error.is_lost {
            true => attempt(is_last),
            false => Err(error),
        };
        attempt(false)
            .or_else(|error| again(error, false))
            .or_else(|error| again(error, true))
    }

    pub(super) fn disconnect(&self) {
        let mut state = lock(&self.state);
        if let Some(connection) = state.connection.clone() {
            state.discard(&connection);
        }
    }

    /// A token without clients would not otherwise notice that its sessions are gone.
    fn disconnect_if_dead(&self) {
        let Ok(_probing) = self.probing.try_lock() else {
            return;
        };
        let connection = self
            .state
            .try_lock()
            .ok()
            .and_then(|s| s.connection.clone());
        if let Some(connection) = connection.filter(|connection| connection.is_dead())
            && let Ok(mut state) = self.state.try_lock()
        {
            state.discard(&connection);
        }
    }

    fn connection(&self, is_last_attempt: bool) -> Result<Arc<TokenLogin>, Error> {
        if is_last_attempt && lock(&self.state).known().is_none() {
            // Dead sessions would prevent the restart. This may hang, so our state is not locked.
            for token in Self::all_of(&self.module) {
                token.disconnect_if_dead();
            }
        }
        let mut state = lock(&self.state);
        if let Some(known) = state.known() {
            return known;
        }
        let restarted = match is_last_attempt {
            true => self.module.restart_if_unused(),
            false => Ok(()),
        };
        match restarted.and_then(|()| self.connect(state.pin.as_mut())) {
            Ok(connection) => Ok(state.connection.insert(Arc::new(connection)).clone()),
            Err(error) => {
                if is_last_attempt || !error.is_lost {
                    state.unreachable = Some((Instant::now(), error.clone()));
                }
                Err(error)
            }
        }
    }

    fn connect(&self, pin: Option<&mut Pin>) -> Result<TokenLogin, Error> {
        let context = self.module.lease();
        let token = self.find(&context)?;
        let session = open_session(&context, token.slot)?;
        let is_logged_in = pin.is_some();
        match pin {
            Some(pin) => log_in(&context, &token, &session, pin)?,
            None if token.info.login_required() => {
                return Err(Error::new(
                    "the token needs a PIN; add &pin-source=FILE, and put the URI in quotes",
                ));
            }
            None => {}
        }
        Ok(TokenLogin::new(context, token.slot, session, is_logged_in))
    }

    /// Only the token that was there at the start gets the PIN, whatever else the URI matches.
    fn find(&self, context: &Pkcs11) -> Result<TokenSlot, Error> {
        let mut slots = SlotList::read(context)?;
        let tokens = &mut slots.tokens;
        tokens.retain(|token| TokenId::of(&token.info) == self.identity);
        if tokens.len() > 1 {
            tokens.retain(|token| token.slot == self.first_slot);
        }
        let absent = "the module does not offer the token any more";
        tokens
            .pop()
            .ok_or_else(|| Error::lost(slots.explain(absent)))
    }
}

impl LoginState {
    /// The connection, or why there is none, unless it is time to connect.
    fn known(&self) -> Option<Result<Arc<TokenLogin>, Error>> {
        match (&self.connection, &self.unreachable) {
            (Some(connection), _) => Some(Ok(connection.clone())),
            (_, Some((since, error))) if since.elapsed() < PAUSE => Some(Err(error.clone())),
            _ => None,
        }
    }

    /// Returns whether `login` was still the current one.
    fn discard(&mut self, connection: &Arc<TokenLogin>) -> bool {
        connection.close();
        let is_it = |current: &mut Arc<TokenLogin>| Arc::ptr_eq(current, connection);
        self.connection.take_if(is_it).is_some()
    }
}

fn log_in(
    context: &Pkcs11,
    token: &TokenSlot,
    session: &Session,
    pin: &mut Pin,
) -> Result<(), Error> {
    use RvError::*;
    let secret = RawAuthPin::new(Box::new(pin.untried()?.to_vec()));
    if let Some(why) = why_no_login(&token.info) {
        return Err(Error::new(why));
    }
    let refusals = PinFailures::new(&TokenId::of(&token.info), pin.source());
    if !pin.has_logged_in() {
        refusals.check()?;
    }
    let error = match session.login_with_raw(UserType::User, &secret) {
        Ok(()) => {
            pin.accept();
            refusals.clear();
            return Ok(());
        }
        Err(error) => Error::from(error),
    };
    let cost_a_try = || {
        context.get_token_info(token.slot).is_ok_and(|now| {
            let is_newly_low = now.user_pin_count_low() && !token.info.user_pin_count_low();
            is_newly_low || why_no_login(&now).is_some()
        })
    };
    let may_be_wrong = match error.code {
        Some(UserAlreadyLoggedIn) => return Ok(()),
        Some(PinIncorrect | PinInvalid | PinLenRange | PinExpired | PinLocked) => true,
        // These say nothing of the PIN.
        Some(
            SessionClosed
            | SessionHandleInvalid
            | DeviceRemoved
            | DeviceMemory
            | HostMemory
            | TokenNotPresent
            | CryptokiNotInitialized,
        ) => false,
        // Some tokens answer a wrong PIN just as they report a fault.
        _ => !pin.has_logged_in(),
    };
    let is_named_wrong = matches!(error.code, Some(PinIncorrect | PinInvalid | PinLenRange));
    let is_wrong = is_named_wrong || cost_a_try();
    if !may_be_wrong && !is_wrong {
        return Err(error);
    }
    let verdict = match is_named_wrong {
        true => "wrong PIN",
        false => "the token refused the PIN",
    };
    pin.refuse();
    // A token that is out of order for a few starts must not stop all later ones.
    if is_wrong || error.code != Some(DeviceError) {
        refusals.add(is_wrong);
    }
    Err(Error::new(format!(
        "{verdict} ({error}); it is not tried again, since that could lock the token"
    )))
}
