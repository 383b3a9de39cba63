//! Our account with the authority.

use crate::AcmeSettings;
use crate::client::AcmeClient;
use crate::error::Error;
use crate::store::{LockedStore, StoredAccount};
use instant_acme::{Account, ExternalAccountKey, NewAccount};
use rcgen::KeyPair;

/// The stored account with its contact brought up to date, or else a new one.
pub async fn open(
    settings: &AcmeSettings,
    store: &LockedStore<'_>,
    client: &AcmeClient,
) -> Result<Account, Error> {
    let Some(mut stored) = store.account()? else {
        return create(settings, store, client).await;
    };
    let key = stored.key.serialized_der().into();
    let account = Account::builder_with_http(Box::new(client.clone()))
        .from_parts(stored.url.clone(), key, settings.store.directory().into())
        .await?;
    if stored.contact != settings.contact {
        match account.update_contacts(&contact(settings)).await {
            Ok(()) => {
                stored.contact.clone_from(&settings.contact);
                store.save_account(&stored)?;
            }
            // No reason to let certificates expire.
            Err(error) if client.last().is_refusal() => {
                tracing::warn!("acme: cannot change the contact: {}", Error::from(error));
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(account)
}

async fn create(
    settings: &AcmeSettings,
    store: &LockedStore<'_>,
    client: &AcmeClient,
) -> Result<Account, Error> {
    let directory = settings.store.directory();
    let request = NewAccount {
        contact: &contact(settings),
        terms_of_service_agreed: true,
        only_return_existing: false,
    };
    let external = settings.external_account.as_ref();
    let external = external.map(|it| ExternalAccountKey::new(it.id.clone(), &it.key));
    let (account, credentials) = Account::builder_with_http(Box::new(client.clone()))
        .create(&request, directory.into(), external.as_ref())
        .await?;
    store.save_account(&StoredAccount {
        directory: directory.into(),
        url: account.id().into(),
        key: KeyPair::try_from(credentials.private_key())?,
        contact: settings.contact.clone(),
    })?;
    tracing::info!("acme: made the account {}", account.id().escape_debug());
    Ok(account)
}

fn contact(settings: &AcmeSettings) -> Vec<&str> {
    settings.contact.iter().map(String::as_str).collect()
}
