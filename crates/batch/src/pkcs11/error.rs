//! What went wrong with a token, and whether a new connection may cure it.

use cryptoki::error::RvError;

/// Why a token or its key cannot be used. It never holds the PIN.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    /// The sessions are not to be trusted any more.
    pub(super) is_lost: bool,
    /// What the module returned, if it was the one to complain.
    pub(super) code: Option<RvError>,
}

impl Error {
    pub(super) fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            is_lost: false,
            code: None,
        }
    }

    pub(super) fn lost(message: impl Into<String>) -> Self {
        Self {
            is_lost: true,
            ..Self::new(message)
        }
    }

    /// Whether the token works, but will not do this with this key. A shortage may pass.
    pub(super) fn is_refusal(&self) -> bool {
        use RvError::*;
        !self.is_lost
            && !matches!(
                self.code,
                None | Some(HostMemory | DeviceMemory | SessionCount)
            )
    }

    /// Whether it may mean a broken link, or just as well a request that the token dislikes.
    pub(super) fn is_vague(&self) -> bool {
        use RvError::*;
        self.is_lost
            && !matches!(
                self.code,
                None | Some(
                    SessionClosed
                        | SessionHandleInvalid
                        | OperationActive
                        | UserNotLoggedIn
                        | PinExpired
                        | DeviceRemoved
                        | TokenNotPresent
                        | TokenNotRecognized
                        | SlotIdInvalid
                        | CryptokiNotInitialized
                )
            )
    }
}

impl From<cryptoki::error::Error> for Error {
    fn from(error: cryptoki::error::Error) -> Self {
        use RvError::*;
        let cryptoki::error::Error::Pkcs11(code, function) = error else {
            return Self::new(error.to_string());
        };
        // Modules report a broken link in too many ways to list those.
        let is_about_the_request = matches!(
            code,
            MechanismInvalid
                | MechanismParamInvalid
                | KeyFunctionNotPermitted
                | KeyTypeInconsistent
                | KeySizeRange
                | DataInvalid
                | DataLenRange
                | ArgumentsBad
                | FunctionNotSupported
                | FunctionRejected
                | FunctionCanceled
                | HostMemory
                | DeviceMemory
                | SessionCount
        );
        Self {
            message: format!("C_{function:?} returned {}", code_name(code)),
            is_lost: !is_about_the_request,
            code: Some(code),
        }
    }
}

/// The name that a vendor's manual has for it.
fn code_name(code: RvError) -> String {
    if let RvError::VendorDefined(number) | RvError::UnknownErrorCode(number) = code {
        return format!("{number:#x}");
    }
    let mut name = String::from("CKR");
    for letter in format!("{code:?}").chars() {
        name.extend(letter.is_uppercase().then_some('_'));
        name.push(letter.to_ascii_uppercase());
    }
    name
}
