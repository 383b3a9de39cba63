//! Puts the issuers of a leaf in order.

use std::collections::HashMap;
use std::time::SystemTime;

use crate::certificate::{DistinguishedName, X509};
use crate::inventory::FoundCertificate;

/// Bounds the work for one link, so that loading stays linear in the number of files.
const MAX_CANDIDATES: usize = 32;

/// Finds issuers among all certificates, which it refers to by position.
pub struct Issuers<'a> {
    all: &'a [FoundCertificate],
    index: HashMap<(&'a DistinguishedName, Lookup<'a>), Vec<usize>>,
    self_signed: Vec<bool>,
    now: SystemTime,
}

#[derive(PartialEq, Eq, Hash)]
enum Lookup<'a> {
    InFile(usize),
    KeyId(Option<&'a [u8]>),
    Anywhere,
}

impl<'a> Issuers<'a> {
    pub fn new(all: &'a [FoundCertificate], now: SystemTime) -> Self {
        let mut index: HashMap<_, Vec<_>> = HashMap::new();
        for (
            position,
            FoundCertificate {
                certificate, files, ..
            },
        ) in all.iter().enumerate()
        {
            let extensions = &certificate.extensions;
            let is_a_server = !extensions.dns_names.is_empty();
            if extensions.is_authority.unwrap_or(!is_a_server) {
                let lookups = [
                    Lookup::KeyId(extensions.key_id.as_deref()),
                    Lookup::Anywhere,
                ];
                for lookup in files
                    .iter()
                    .map(|&file| Lookup::InFile(file))
                    .chain(lookups)
                {
                    index
                        .entry((&certificate.subject, lookup))
                        .or_default()
                        .push(position);
                }
            }
        }
        let self_signed = all
            .iter()
            .map(|found| found.certificate.is_self_signed())
            .collect();
        Self {
            all,
            index,
            self_signed,
            now,
        }
    }

    pub fn is_self_signed(&self, position: usize) -> bool {
        self.self_signed[position]
    }

    /// The certificates that could have issued the one at `position`, those in `files` first.
    pub fn of(&self, position: usize, files: &[usize]) -> Vec<usize> {
        if self.is_self_signed(position) {
            return Vec::new();
        }
        let child = self.certificate(position);
        let elsewhere = match child.extensions.issuer_key_id.as_deref() {
            Some(id) => vec![Lookup::KeyId(Some(id)), Lookup::KeyId(None)],
            None => vec![Lookup::Anywhere],
        };
        let mut candidates = Vec::new();
        for lookup in files
            .iter()
            .map(|&file| Lookup::InFile(file))
            .chain(elsewhere)
        {
            let listed = self
                .index
                .get(&(&child.issuer, lookup))
                .into_iter()
                .flatten();
            for &candidate in listed.take(MAX_CANDIDATES) {
                if candidate != position && !candidates.contains(&candidate) {
                    candidates.push(candidate);
                }
            }
        }
        candidates.truncate(MAX_CANDIDATES);
        candidates.retain(|&issuer| child.is_signed_by(self.certificate(issuer)));
        candidates
    }

    /// The leaf and its issuers, up to a root if there is one.
    ///
    /// `is_shared` says whether a certificate was given apart from any leaf. One that was not
    /// belongs to another site's chain, and is borrowed only by a leaf that came with no issuer.
    pub fn chain(&self, leaf: usize, is_shared: impl Fn(usize) -> bool) -> Vec<usize> {
        let files = &self.all[leaf].files;
        let is_own = |position: usize| {
            files
                .iter()
                .any(|file| self.all[position].files.binary_search(file).is_ok())
        };
        let mut chain = vec![leaf];
        let mut last = leaf;
        let mut may_borrow = true;
        while chain.len() < MAX_CANDIDATES {
            let mut candidates = self.of(last, files);
            candidates.retain(|&issuer| {
                (may_borrow || is_own(issuer) || is_shared(issuer))
                    && !self.closes_a_loop(&chain, issuer)
            });
            // A cross-signed issuer reaches clients that lack the newer root, so it beats the
            // root for as long as it is valid. Of equals, the first is taken.
            let best = candidates.into_iter().rev().max_by_key(|&issuer| {
                let certificate = self.certificate(issuer);
                (
                    certificate.is_valid_at(self.now),
                    is_own(issuer),
                    is_shared(issuer),
                    !self.is_self_signed(issuer),
                    certificate.not_after,
                )
            });
            let Some(issuer) = best else { break };
            may_borrow &= !is_own(issuer) && !is_shared(issuer);
            chain.push(issuer);
            last = issuer;
        }
        chain
    }

    /// Two authorities that sign each other would otherwise alternate for ever.
    fn closes_a_loop(&self, chain: &[usize], issuer: usize) -> bool {
        let issuer = self.certificate(issuer);
        let mut members = chain.iter().map(|&member| self.certificate(member));
        members.any(|member| member.subject == issuer.subject && member.public == issuer.public)
    }

    fn certificate(&self, position: usize) -> &'a X509 {
        &self.all[position].certificate
    }
}
