//! A vendor's shared library, and the tokens that it offers.

use super::uri::{TOKEN_ATTRIBUTES, spell};
use super::{Error, lock, mechanism, with_timeout};
use crate::DeviceInfo;
use cryptoki::context::{CInitializeArgs, CInitializeFlags, Pkcs11};
use cryptoki::error::{Error as Failure, RvError};
use cryptoki::slot::{Slot, TokenInfo};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// A module's state belongs to the process, so each is loaded once and stays.
static MODULES: Mutex<Vec<(PathBuf, Arc<Module>)>> = Mutex::new(Vec::new());
static HAS_LOADED: AtomicBool = AtomicBool::new(false);

/// Whether a module's code may be running on some thread, or be set to run at exit.
pub fn has_loaded_a_module() -> bool {
    HAS_LOADED.load(Relaxed)
}

/// The tokens that the module at `path` offers. It logs in to none.
pub fn devices(path: &Path) -> Result<Vec<DeviceInfo>, Error> {
    let path = path.to_owned();
    with_timeout(move || {
        let module = Module::load(&path)?;
        let context = module.lease();
        let device = |TokenSlot { slot, info }| {
            let mechanisms = context.get_mechanism_list(slot).unwrap_or_default();
            let algorithms = mechanism::algorithms(&mechanisms);
            let why_unusable = why_no_login(&info).or(algorithms
                .is_empty()
                .then_some("it has no usable mechanism"));
            DeviceInfo {
                name: TokenId::of(&info).to_string(),
                why_unusable: why_unusable.map(Into::into),
                algorithms,
            }
        };
        Ok(SlotList::read(&context)?
            .tokens
            .into_iter()
            .map(device)
            .collect())
    })
}

pub(super) struct Module {
    /// Whoever has sessions open or is making a call holds a clone.
    context: Mutex<Arc<Pkcs11>>,
}

impl Module {
    pub(super) fn load(path: &Path) -> Result<Arc<Self>, Error> {
        let failure = |why: &dyn fmt::Display| {
            Error::new(format!("cannot load the module {}: {why}", path.display()))
        };
        let real_path = path.canonicalize().map_err(|error| failure(&error))?;
        let mut modules = lock(&MODULES);
        if let Some((_, module)) = modules.iter().find(|(path, _)| *path == real_path) {
            return Ok(module.clone());
        }
        HAS_LOADED.store(true, Relaxed);
        // `dlopen` would look for a bare name in the system's folders.
        let context = Pkcs11::new(Path::new(".").join(path)).map_err(|error| match error {
            Failure::LibraryLoading(why) => failure(&why),
            Failure::MissingSymbol(_) => failure(&"it is a library, but not a PKCS#11 module"),
            _ => failure(&Error::from(error)),
        })?;
        initialize(&context).map_err(|error| failure(&error))?;
        let module = Arc::new(Self {
            context: Mutex::new(Arc::new(context)),
        });
        modules.push((real_path, module.clone()));
        Ok(module)
    }

    pub(super) fn all() -> Vec<Arc<Self>> {
        let modules = lock(&MODULES);
        modules.iter().map(|(_, module)| module.clone()).collect()
    }

    /// The way to call the module. It is not restarted while this is held.
    pub(super) fn lease(&self) -> Arc<Pkcs11> {
        lock(&self.context).clone()
    }

    /// Many modules notice a token's return only when they are initialised. That ends the
    /// sessions of all their tokens, so it is left undone while one of them works.
    pub(super) fn restart_if_unused(&self) -> Result<(), Error> {
        let context = lock(&self.context);
        if Arc::strong_count(&context) > 1 {
            return Ok(());
        }
        // This fails if the last restart got no further than here.
        let _ = Pkcs11::clone(&context).finalize();
        initialize(&context)
    }
}

fn initialize(context: &Pkcs11) -> Result<(), Error> {
    match context.initialize(CInitializeArgs::new(CInitializeFlags::OS_LOCKING_OK)) {
        Err(Failure::Pkcs11(RvError::CryptokiAlreadyInitialized, _)) => Ok(()),
        result => Ok(result?),
    }
}

/// A token in its slot.
pub(super) struct TokenSlot {
    pub(super) slot: Slot,
    pub(super) info: TokenInfo,
}

/// What a token is known by when it comes back, perhaps in another slot.
#[derive(PartialEq)]
pub(super) struct TokenId([String; 4]);

impl TokenId {
    pub(super) fn of(info: &TokenInfo) -> Self {
        let (label, serial) = (info.label(), info.serial_number());
        Self([label, serial, info.manufacturer_id(), info.model()].map(text))
    }
}

impl fmt::Display for TokenId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [label, serial, ..] = self.0.each_ref().map(String::as_bytes);
        f.write_str(&spell([("token", label), ("serial", serial)]))
    }
}

/// What a module offers. One slot that is out of order does not hide the others.
#[derive(Default)]
pub(super) struct SlotList {
    pub(super) tokens: Vec<TokenSlot>,
    faults: Vec<(Slot, Error)>,
}

impl SlotList {
    pub(super) fn read(context: &Pkcs11) -> Result<Self, Error> {
        let mut slots = Self::default();
        for slot in context.get_slots_with_token()? {
            match context.get_token_info(slot) {
                Ok(info) if info.token_initialized() => slots.tokens.push(TokenSlot { slot, info }),
                Ok(_) => {}
                Err(error) => slots.faults.push((slot, error.into())),
            }
        }
        Ok(slots)
    }

    /// Adds the slots that are out of order to a message that a token was not found.
    pub(super) fn explain(&self, message: &str) -> String {
        let fault = |(slot, error): &(Slot, _)| format!("; slot {} failed: {error}", slot.id());
        format!(
            "{message}{}",
            String::from_iter(self.faults.iter().map(fault))
        )
    }
}

/// The token that has all of `attributes`. There must be just one, or it might get another's PIN.
pub(super) fn choose(context: &Pkcs11, attributes: &[(&str, Vec<u8>)]) -> Result<TokenSlot, Error> {
    let (mut matching, mut others) = (Vec::new(), Vec::new());
    let mut slots = SlotList::read(context)?;
    for token in slots.tokens.drain(..) {
        let own = match describe(context, &token) {
            Ok(values) => TOKEN_ATTRIBUTES.into_iter().zip(values),
            Err(error) => {
                slots.faults.push((token.slot, error));
                continue;
            }
        };
        let own: Vec<_> = own.map(|(name, value)| (name, value.into())).collect();
        match attributes.iter().all(|attribute| own.contains(attribute)) {
            true => matching.push(token),
            false => others.push(token),
        }
    }
    let list = |tokens: &[TokenSlot]| {
        let names = tokens.iter().map(|t| TokenId::of(&t.info).to_string());
        names.collect::<Vec<_>>().join(", ")
    };
    let message = match (matching.len(), others.len()) {
        (1, _) => return Ok(matching.remove(0)),
        (0, 0) if !slots.faults.is_empty() => "no token can be read".into(),
        (0, 0) => "no such token: the module offers none to this user".into(),
        (0, _) => format!("no such token; the module has {}", list(&others)),
        _ => format!("several tokens match; name one of {}", list(&matching)),
    };
    Err(Error::new(slots.explain(&message)))
}

/// The values of [`TOKEN_ATTRIBUTES`].
fn describe(
    context: &Pkcs11,
    token: &TokenSlot,
) -> Result<[String; TOKEN_ATTRIBUTES.len()], Error> {
    let TokenId([label, serial, manufacturer, model]) = TokenId::of(&token.info);
    let (slot, library) = (
        context.get_slot_info(token.slot)?,
        context.get_library_info()?,
    );
    Ok([
        label,
        serial,
        manufacturer,
        model,
        token.slot.id().to_string(),
        text(slot.slot_description()),
        text(slot.manufacturer_id()),
        text(library.library_description()),
        text(library.manufacturer_id()),
        library.library_version().to_string(),
    ])
}

/// Some modules pad with zeros in place of blanks.
fn text(field: &str) -> String {
    field.trim_end_matches([' ', '\0']).into()
}

/// The last try is never used, lest a service that restarts with a wrong PIN lock the token.
pub(super) fn why_no_login(info: &TokenInfo) -> Option<&'static str> {
    if info.user_pin_locked() {
        Some("the token's PIN is locked; have its security officer unlock it")
    } else if info.user_pin_final_try() {
        Some("one more wrong PIN would lock the token; log in once with its own tools first")
    } else {
        None
    }
}
