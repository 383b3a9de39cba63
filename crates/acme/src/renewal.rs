//! One look at every name, under the store's lock, doing whatever is due.

use crate::client::AcmeClient;
use crate::error::Error;
use crate::order::OrderAttempt;
use crate::schedule::{NextAction, Schedule, now};
use crate::shared::{ManagerState, Reload};
use crate::store::{Backoff, LockedStore, NameState};
use crate::{AcmeSettings, IssuedCertificate, StoreError, account};
use fastrand::f64 as chance;
use http::StatusCode;
use instant_acme::Account;
use std::fmt::Display;
use std::ops::Range;
use std::time::{Duration, SystemTime};

pub struct RenewalRun<'a> {
    settings: &'a AcmeSettings,
    shared: &'a ManagerState,
    store: LockedStore<'a>,
    reload: Reload,
    client: AcmeClient,
    /// Opened when it is first needed.
    account: Option<Account>,
}

impl<'a> RenewalRun<'a> {
    pub fn new(
        settings: &'a AcmeSettings,
        shared: &'a ManagerState,
        store: LockedStore<'a>,
        reload: Reload,
    ) -> Self {
        Self {
            settings,
            shared,
            store,
            reload,
            client: AcmeClient::new(settings),
            account: None,
        }
    }

    /// Takes the step that is due for `name`, if one is. Returns when to look again.
    pub async fn renew_if_due(&mut self, name: &str) -> Result<u64, StoreError> {
        let certificate = self.store.certificate(name)?;
        let mut state = self.state(name, certificate.as_ref())?;
        if self.reload.is_new && state.schedule.hasten(now(), self.reload.fingerprint) {
            self.store.save_state(name, &state)?;
        }
        let step = state.schedule.next(now(), self.store.hold()?.until);
        match (step, certificate) {
            (NextAction::WaitUntil(time), _) => return Ok(time),
            (NextAction::Ask, Some(certificate)) => {
                self.ask(name, &mut state, &certificate).await?
            }
            (_, old) => self.order(name, &mut state, old.as_ref()).await?,
        }
        Ok(now())
    }

    /// The state, made to fit the certificate: a crash may have come between their writes, or an
    /// operator may have changed one.
    fn state(
        &self,
        name: &str,
        certificate: Option<&IssuedCertificate>,
    ) -> Result<NameState, StoreError> {
        let mut state = self.store.state(name)?;
        match certificate {
            None => state.schedule.lose_certificate(),
            Some(issued) if state.schedule.certificate() != Some(&issued.id.to_string()) => {
                self.start_over(name, &mut state, issued, 0)?;
            }
            Some(_) => {}
        }
        Ok(state)
    }

    /// Authorities backdate certificates, so a life is counted from its `arrival`.
    fn start_over(
        &self,
        name: &str,
        state: &mut NameState,
        issued: &IssuedCertificate,
        arrival: u64,
    ) -> Result<(), StoreError> {
        let life = issued.validity.start.max(arrival)..issued.validity.end;
        state.schedule = Schedule::new(issued.id.to_string(), life, chance());
        state.order = None;
        self.shared.failing().remove(name);
        self.store.save_state(name, state)
    }

    async fn order(
        &mut self,
        name: &str,
        state: &mut NameState,
        old: Option<&IssuedCertificate>,
    ) -> Result<(), StoreError> {
        state
            .schedule
            .begin(now(), self.reload.fingerprint, chance());
        self.store.save_state(name, state)?;
        let error = match self.attempt(name, state, old).await {
            Ok(issued) => {
                let until = moment(issued.validity.end);
                tracing::info!("acme: got a certificate for {name}, valid until {until}");
                return self.start_over(name, state, &issued, now());
            }
            Err(error) => error,
        };
        let mut retry_after = self.client.last().retry_after;
        // This one says only when to look at the order again.
        if let (Error::Slow, Some(order)) = (&error, &state.order) {
            retry_after = retry_after.map(|time| time.min(order.deadline()));
        }
        let next = moment(state.schedule.fail(now(), retry_after, chance()));
        let saved = self.store.save_state(name, state).and(self.save_backoff());
        self.shared
            .count_failure(name, format!("{error}; next attempt at {next}"));
        tracing::warn!("acme: no new certificate for {name}: {error}; next attempt at {next}");
        if error.is_problem("accountDoesNotExist") && self.account.take().is_some() {
            let why = "the authority no longer knows this account";
            self.store.set_account_aside(why)?;
        }
        saved
    }

    async fn attempt(
        &mut self,
        name: &str,
        state: &mut NameState,
        old: Option<&IssuedCertificate>,
    ) -> Result<IssuedCertificate, Error> {
        let attempt = OrderAttempt {
            account: &self.account().await?,
            settings: self.settings,
            shared: self.shared,
            store: &self.store,
            client: &self.client,
            name,
            state,
        };
        attempt.run(old).await
    }

    async fn ask(
        &mut self,
        name: &str,
        state: &mut NameState,
        of: &IssuedCertificate,
    ) -> Result<(), StoreError> {
        // Written first, so that a crash cannot have us ask again and again.
        state.schedule.advise(now(), None, None, chance());
        self.store.save_state(name, state)?;
        let window = match self.window(of).await {
            Ok(window) => Some(window),
            Err(Error::Acme(instant_acme::Error::Unsupported(_))) => return Ok(()),
            Err(error) => {
                tracing::warn!("acme: cannot ask when to renew {name}: {error}");
                None
            }
        };
        let retry_after = self.client.last().retry_after;
        state.schedule.advise(now(), window, retry_after, chance());
        self.store.save_state(name, state)
    }

    async fn window(&mut self, of: &IssuedCertificate) -> Result<Range<u64>, Error> {
        let (info, _) = self.account().await?.renewal_info(&of.id).await?;
        let [start, end] = [info.suggested_window.start, info.suggested_window.end]
            .map(|time| time.unix_timestamp().try_into().unwrap_or(0));
        Ok(start..end)
    }

    async fn account(&mut self) -> Result<Account, Error> {
        if let Some(account) = &self.account {
            return Ok(account.clone());
        }
        let account = account::open(self.settings, &self.store, &self.client).await?;
        Ok(self.account.insert(account).clone())
    }

    /// After a failure, has every name wait if the `Retry-After` is not about one name. A limit on
    /// one name may last for days, and must not stop the renewal of others.
    fn save_backoff(&self) -> Result<(), StoreError> {
        let last = self.client.last();
        let is_for_all = |status: StatusCode| {
            let is_general = self.account.is_none() || !last.is_to_post;
            status.is_server_error() || (is_general && !status.is_success())
        };
        match last.retry_after {
            Some(until) if last.status.is_some_and(is_for_all) => {
                self.store.save_hold(&Backoff { until })
            }
            _ => Ok(()),
        }
    }
}

fn moment(seconds: u64) -> impl Display {
    humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))
}
