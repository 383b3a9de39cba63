//! What the store's JSON files hold. A field may be added if it has a default; any other change
//! needs a new format number, and code that still reads this one.

use crate::Challenge;
use crate::schedule::{ORDER_LIFE, Schedule};
use rcgen::KeyPair;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
pub struct StoredAccount {
    /// For whoever looks into the folder.
    pub directory: String,
    pub url: String,
    #[serde(with = "pem")]
    pub key: KeyPair,
    /// As the authority has it.
    pub contact: Vec<String>,
}

/// A `Retry-After` that is for every name.
#[derive(Default, Deserialize, Serialize)]
pub struct Backoff {
    pub until: u64,
}

/// All about a name but its certificate.
#[derive(Default, Deserialize, Serialize)]
pub struct NameState {
    pub schedule: Schedule,
    /// The challenge that failed last, and so is tried last.
    pub avoid: Option<Challenge>,
    pub order: Option<PendingOrder>,
}

/// An order under way, and the key that its certificate will be for.
#[derive(Deserialize, Serialize)]
pub struct PendingOrder {
    pub url: String,
    /// If it is missing, the order counts from when it is next seen.
    #[serde(default = "crate::schedule::now")]
    pub placed_at: u64,
    #[serde(with = "pem")]
    pub key: KeyPair,
}

impl PendingOrder {
    /// When it is given up, unless the authority has finished with it.
    pub fn deadline(&self) -> u64 {
        self.placed_at.saturating_add(ORDER_LIFE)
    }
}

mod pem {
    use rcgen::KeyPair;
    use serde::{Deserialize, Deserializer, Serializer, de::Error};
    use zeroize::Zeroizing;

    pub fn serialize<S: Serializer>(key: &KeyPair, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&Zeroizing::new(key.serialize_pem()))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<KeyPair, D::Error> {
        KeyPair::from_pem(&Zeroizing::new(String::deserialize(from)?)).map_err(D::Error::custom)
    }
}
