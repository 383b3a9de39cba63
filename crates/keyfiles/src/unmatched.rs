//! Accounts for certificates without a key and keys without a certificate.
//!
//! What would cost a site is an error. What is merely lying about is a warning.

use std::collections::HashSet;

use crate::chain::Issuers;
use crate::error::{Error, Problem};
use crate::inventory::{FileInventory, FileOrigin, FoundCertificate, Leaf};
use crate::key::{KeyKind, ParsedKey};

pub struct Unmatched<'a> {
    pub inventory: &'a FileInventory,
    pub issuers: &'a Issuers<'a>,
    /// The certificates that issued another one.
    pub authorities: &'a HashSet<usize>,
    pub leaves: &'a [Leaf<'a>],
    pub chains: &'a [Vec<usize>],
}

impl Unmatched<'_> {
    /// The warnings, or the first error. Having no leaf at all is always an error.
    pub fn account(&self) -> Result<Vec<String>, Error> {
        if self.leaves.is_empty() {
            return Err(self.nothing_to_serve());
        }
        let mut warnings = self.certificates()?;
        for (_, file) in self.spare_keys() {
            let error = self.no_certificate(*file);
            match self.inventory.files[*file].origin {
                FileOrigin::NamedKey if self.leaves.iter().all(|leaf| leaf.key_file != *file) => {
                    return Err(error);
                }
                _ => warnings.push(error.to_string()),
            }
        }
        warnings.extend(
            self.inventory
                .unusable_keys
                .iter()
                .map(|(error, _)| error.to_string()),
        );
        Ok(warnings)
    }

    fn certificates(&self) -> Result<Vec<String>, Error> {
        let all = &self.inventory.certificates;
        let chained: HashSet<_> = self.chains.iter().flatten().collect();
        let used_files: HashSet<_> = chained.iter().flat_map(|&&c| &all[c].files).collect();
        let served: HashSet<_> = self
            .leaves
            .iter()
            .flat_map(|leaf| leaf.found.certificate.names())
            .collect();
        let mut warnings = Vec::new();
        for (position, found) in all.iter().enumerate() {
            if chained.contains(&position) {
                continue;
            }
            if !self.may_be_a_leaf(position) {
                warnings.extend(self.stray_intermediate(position, &used_files));
                continue;
            }
            let names = found.certificate.names();
            let is_replaced = !names.is_empty() && names.iter().all(|name| served.contains(name));
            let is_doubtful = self.may_be_an_authority(position)
                && found.certificate.extensions.dns_names.is_empty();
            let origin = self.inventory.files[found.file].origin;
            if !(used_files.contains(&found.file)
                || is_doubtful
                || (is_replaced && origin == FileOrigin::Folder))
            {
                return Err(self.no_key(found));
            }
            warnings.push(format!(
                "{}: the {} is not served, as no private key matches it",
                self.inventory.path(found.file).display(),
                found.certificate.title()
            ));
        }
        Ok(warnings)
    }

    /// An intermediate that was meant for a chain but fits none is the wrong one, or damaged.
    fn stray_intermediate(&self, position: usize, used_files: &HashSet<&usize>) -> Option<String> {
        let FoundCertificate {
            certificate, file, ..
        } = &self.inventory.certificates[position];
        let was_meant =
            used_files.contains(file) || self.inventory.files[*file].origin != FileOrigin::Folder;
        let is_stray =
            !self.authorities.contains(&position) && !self.issuers.is_self_signed(position);
        (was_meant && is_stray).then(|| {
            format!(
                "{}: the intermediate {} is left out, as it issued none of the other \
                 certificates; check that the chain is the right one",
                self.inventory.path(*file).display(),
                certificate.title()
            )
        })
    }

    fn nothing_to_serve(&self) -> Error {
        let FileInventory {
            certificates,
            keys,
            unusable_keys,
            ..
        } = self.inventory;
        let mut positioned = certificates.iter().enumerate();
        let leaf = positioned.find(|&(position, _)| self.may_be_a_leaf(position));
        match (
            leaf,
            certificates.first(),
            keys.first(),
            unusable_keys.first(),
        ) {
            (Some((_, found)), ..) | (None, Some(found), ..) => self.no_key(found),
            (.., Some((error, _))) => Error::plain(error.to_string()),
            (.., Some((_, file)), _) => Error::plain(format!(
                "{}: holds a private key but no certificate was found; give the certificate \
                 with --cert (or cert)",
                self.inventory.path(*file).display()
            )),
            _ => Error::plain("no certificate was given; give one with --cert (or cert)"),
        }
    }

    fn no_key(&self, found: &FoundCertificate) -> Error {
        let path = self.inventory.path(found.file);
        let kind = found.certificate.public.kind;
        if let KeyKind::Unsupported(name) = kind {
            return Error::new(path, Problem::KeyType(name.into()));
        }
        let about = format!("{}: the {}", path.display(), found.certificate.title());
        let is_beside = |file: usize| self.inventory.path(file).file_stem() == path.file_stem();
        let unusable = self
            .inventory
            .unusable_keys
            .iter()
            .min_by_key(|(_, file)| !is_beside(*file));
        let spare = self.spare_keys().min_by_key(|(_, file)| !is_beside(*file));
        let only = self
            .inventory
            .keys
            .first()
            .filter(|_| self.leaves.is_empty());
        Error::plain(match (unusable, spare.or(only)) {
            (Some((error, _)), _) => format!("{about} has no usable private key. {error}"),
            (None, Some((key, file))) => format!(
                "{about} ({}) does not match the private key in {} ({}); give the key that the \
                 certificate was issued for, or the certificate that was issued for this key",
                kind.name(),
                self.inventory.path(*file).display(),
                key.public.kind.name()
            ),
            (None, None) => format!(
                "{about} has no private key; give it with --key (or key), or put it in the same \
                 file or folder"
            ),
        })
    }

    fn no_certificate(&self, file: usize) -> Error {
        Error::plain(format!(
            "{}: the private key does not match any certificate; give its certificate too, or \
             leave the key out",
            self.inventory.path(file).display()
        ))
    }

    fn spare_keys(&self) -> impl Iterator<Item = &(ParsedKey, usize)> {
        let certificates = self.inventory.certificates.iter();
        let certified: HashSet<_> = certificates
            .map(|found| &found.certificate.public)
            .collect();
        self.inventory
            .keys
            .iter()
            .filter(move |(key, _)| !certified.contains(&key.public))
    }

    /// `openssl req -x509` marks a server's certificate as an authority, so names count too.
    fn may_be_a_leaf(&self, position: usize) -> bool {
        let is_a_host =
            |name: &String| name == "localhost" || (name.contains('.') && !name.contains(' '));
        let certificate = &self.inventory.certificates[position].certificate;
        let names_a_host = !certificate.extensions.dns_names.is_empty()
            || certificate.names().iter().any(is_a_host);
        !self.authorities.contains(&position)
            && (names_a_host || !self.may_be_an_authority(position))
    }

    fn may_be_an_authority(&self, position: usize) -> bool {
        let extensions = &self.inventory.certificates[position].certificate.extensions;
        extensions
            .is_authority
            .unwrap_or(self.issuers.is_self_signed(position))
    }
}
