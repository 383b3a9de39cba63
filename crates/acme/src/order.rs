//! One order, from wherever the last attempt left it to a stored certificate (RFC 8555, 7.4).

use crate::client::AcmeClient;
use crate::error::Error;
use crate::schedule;
use crate::shared::ManagerState;
use crate::store::{LockedStore, NameState, PendingOrder};
use crate::{AcmeSettings, Challenge, IssuedCertificate};
use instant_acme::{
    Account, AuthorizationStatus, ChallengeStatus, ChallengeType, Identifier, NewOrder, Order,
    OrderStatus,
};
use rcgen::{CertificateParams, DistinguishedName, KeyPair, RsaKeySize};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::time::{Instant, sleep};
use zeroize::Zeroizing;

/// How long other names wait for a slow authority. The order is taken up again later.
const ORDER_TIMEOUT: Duration = Duration::from_secs(120);

pub struct OrderAttempt<'a> {
    pub settings: &'a AcmeSettings,
    pub shared: &'a ManagerState,
    pub store: &'a LockedStore<'a>,
    pub client: &'a AcmeClient,
    pub account: &'a Account,
    pub name: &'a str,
    pub state: &'a mut NameState,
}

impl OrderAttempt<'_> {
    /// `old` is the certificate to be replaced.
    pub async fn run(
        mut self,
        old: Option<&IssuedCertificate>,
    ) -> Result<IssuedCertificate, Error> {
        let mut order = match self.resume().await? {
            Some(order) => order,
            None => self.place(old).await?,
        };
        let result = self.complete(&mut order).await;
        if matches!(result, Err(Error::Dead(_))) || self.client.last().is_refusal() {
            self.state.order = None;
        }
        if self.state.order.is_none() || order.state().status != OrderStatus::Pending {
            self.shared.answers.take_down(self.name);
        }
        result
    }

    async fn resume(&mut self) -> Result<Option<Order>, Error> {
        let Some(pending) = &self.state.order else {
            return Ok(None);
        };
        let is_late = schedule::now() >= pending.deadline();
        match self.account.order(pending.url.clone()).await {
            Ok(mut order) => match order.state().status {
                OrderStatus::Invalid => {}
                OrderStatus::Pending | OrderStatus::Processing if is_late => {
                    tracing::warn!("acme: giving up the unfinished order for {}", self.name);
                }
                _ => {
                    tracing::info!("acme: going on with the order for {}", self.name);
                    return Ok(Some(order));
                }
            },
            Err(_) if self.client.last().is_refusal() => {}
            Err(error) => {
                // The next attempt starts anew, in case it is this order that the fault is about.
                if is_late && self.client.last().status.is_some() {
                    self.state.order = None;
                }
                return Err(error.into());
            }
        }
        self.state.order = None;
        Ok(None)
    }

    async fn place(&mut self, old: Option<&IssuedCertificate>) -> Result<Order, Error> {
        tracing::info!("acme: ordering a certificate for {}", self.name);
        let key = match self.settings.wants_rsa {
            true => KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, RsaKeySize::_2048)?,
            false => KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?,
        };
        let names = [Identifier::Dns(self.name.into())];
        let mut pending = None;
        // RFC 9773, section 5. The authority may refuse, as when another account got the old one.
        if let Some(old) = old.filter(|_| self.state.schedule.is_advised()) {
            let request = NewOrder::new(&names).replaces(old.id.clone());
            let result = self.account.new_order(&request).await;
            let last = self.client.last();
            let was_understood = last.status.is_some_and(|status| status.is_success());
            if result.is_ok() || !(last.is_refusal() || was_understood) {
                pending = Some(result?);
            }
        }
        let order = match pending {
            Some(order) => order,
            None => self.account.new_order(&NewOrder::new(&names)).await?,
        };
        self.shared.orders.fetch_add(1, Relaxed);
        let url = order.url().into();
        self.state.order = Some(PendingOrder {
            url,
            placed_at: schedule::now(),
            key,
        });
        self.store.save_state(self.name, self.state)?;
        Ok(order)
    }

    async fn complete(&mut self, order: &mut Order) -> Result<IssuedCertificate, Error> {
        if order.state().status == OrderStatus::Pending {
            self.prove(order).await?;
        }
        if order.state().status == OrderStatus::Ready {
            let mut params = CertificateParams::new([self.name.to_owned()])?;
            params.distinguished_name = DistinguishedName::new();
            let request = params.serialize_request(self.key()?)?;
            order.finalize_csr(request.der()).await?;
        }
        self.wait_out(order, OrderStatus::Processing).await?;
        if order.state().status != OrderStatus::Valid {
            let problem = order.state().error.as_ref().map(ToString::to_string);
            let why = problem.unwrap_or_else(|| "no reason is given".into());
            return Err(Error::Dead(format!("the order failed: {why}")));
        }
        let chain = order.certificate().await?.ok_or(Error::Slow)?;
        self.keep(&chain)
    }

    /// Answers a challenge, until the order is no longer pending.
    async fn prove(&mut self, order: &mut Order) -> Result<(), Error> {
        let mut authorizations = order.authorizations();
        let authorization = authorizations.next().await;
        let mut authorization =
            authorization.ok_or_else(|| dead("the order has no challenge"))??;
        if authorization.status != AuthorizationStatus::Pending {
            return self.wait_out(order, OrderStatus::Pending).await;
        }
        let kind = self.choose(&authorization.challenges);
        let found = kind.and_then(|kind| Some((kind, authorization.challenge(wire_type(kind))?)));
        let (kind, mut challenge) =
            found.ok_or_else(|| dead("the authority offers none of our `challenges`"))?;
        let proof = challenge.key_authorization();
        let answers = &self.shared.answers;
        answers.post(self.name, kind, &challenge.token, &proof)?;
        if challenge.status == ChallengeStatus::Pending {
            let result = challenge.set_ready().await;
            // An authority that validates at once reports a failure in a successful response.
            if !(self.client.last().status).is_some_and(|status| status.is_success()) {
                result?;
            }
        }
        self.wait_out(order, OrderStatus::Pending).await?;
        if order.state().status != OrderStatus::Invalid {
            return Ok(());
        }
        self.state.avoid = Some(kind);
        let why = explain(order).await.unwrap_or("no reason is given".into());
        Err(Error::Dead(format!("{} failed: {why}", kind.name())))
    }

    /// One that an earlier attempt has started comes first.
    fn choose(&self, offered: &[instant_acme::Challenge]) -> Option<Challenge> {
        let ranked = self.settings.challenges.iter().filter_map(|&kind| {
            let offer = offered.iter().find(|it| it.r#type == wire_type(kind))?;
            let is_fresh = offer.status == ChallengeStatus::Pending;
            Some((kind, (is_fresh, self.state.avoid == Some(kind))))
        });
        Some(ranked.min_by_key(|&(_, rank)| rank)?.0)
    }

    async fn wait_out(&self, order: &mut Order, status: OrderStatus) -> Result<(), Error> {
        let deadline = Instant::now() + ORDER_TIMEOUT;
        let mut pause = Duration::from_millis(100);
        while order.state().status == status {
            let until = self.client.last().retry_after.unwrap_or(0);
            let wait = Duration::from_secs(until.saturating_sub(schedule::now())).max(pause);
            if Instant::now() + wait > deadline {
                return Err(Error::Slow);
            }
            sleep(wait).await;
            pause = (pause * 2).min(Duration::from_secs(5));
            order.refresh().await?;
        }
        Ok(())
    }

    /// Stores `chain`, unless it could not be served.
    fn keep(&self, chain: &str) -> Result<IssuedCertificate, Error> {
        let key = Zeroizing::new(self.key()?.serialize_pem());
        // The key comes last, so that a file which is cut short never passes for whole.
        let pem = Zeroizing::new([chain.trim_end(), "\n", &key].concat());
        let unusable = |why| Error::Dead(format!("the authority's certificate is unusable: {why}"));
        let issued = IssuedCertificate::parse(pem.as_bytes(), self.name).map_err(unusable)?;
        if issued.validity.end <= schedule::now().max(issued.validity.start) + 1 {
            return Err(unusable("it has expired, or this machine's clock is wrong"));
        }
        self.store.save_certificate(self.name, pem.as_bytes())?;
        Ok(issued)
    }

    fn key(&self) -> Result<&KeyPair, Error> {
        let pending = self.state.order.as_ref();
        Ok(&pending.ok_or_else(|| dead("the order has no key"))?.key)
    }
}

/// What the authority found when it tried to validate.
async fn explain(order: &mut Order) -> Option<String> {
    let mut authorizations = order.authorizations();
    let authorization = authorizations.next().await?.ok()?;
    let mut challenges = authorization.challenges.iter();
    challenges.find_map(|challenge| Some(challenge.error.as_ref()?.to_string()))
}

fn wire_type(challenge: Challenge) -> ChallengeType {
    match challenge {
        Challenge::TlsAlpn => ChallengeType::TlsAlpn01,
        Challenge::Http => ChallengeType::Http01,
    }
}

fn dead(why: &str) -> Error {
    Error::Dead(why.into())
}
