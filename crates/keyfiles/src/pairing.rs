//! Finds each leaf by its key, and chooses among renewals.

use std::collections::{HashMap, HashSet};
use std::time::SystemTime;

use crate::certificate::X509;
use crate::chain::Issuers;
use crate::inventory::{FileInventory, FoundCertificate, Leaf};
use crate::unmatched::Unmatched;
use crate::{Error, LoadedIdentities, ServerIdentity, date};

pub fn pair(inventory: &FileInventory, now: SystemTime) -> Result<LoadedIdentities, Error> {
    let all = &inventory.certificates;
    let issuers = Issuers::new(all, now);
    // An authority is not a site, even if its key lies in the folder.
    let authorities: HashSet<_> = all
        .iter()
        .enumerate()
        .flat_map(|(position, found)| issuers.of(position, &found.files))
        .collect();
    let leaves = leaves(inventory, &authorities);

    let leaf_files: HashSet<_> = leaves.iter().flat_map(|leaf| &leaf.found.files).collect();
    let is_shared: Vec<_> = all
        .iter()
        .map(|found| found.files.iter().any(|file| !leaf_files.contains(file)))
        .collect();
    let chains: Vec<_> = leaves
        .iter()
        .map(|leaf| issuers.chain(leaf.position, |issuer| is_shared[issuer]))
        .collect();

    let mut warnings = inventory.warnings.clone();
    let unmatched = Unmatched {
        inventory,
        issuers: &issuers,
        authorities: &authorities,
        leaves: &leaves,
        chains: &chains,
    };
    warnings.extend(unmatched.account()?);

    let (mut identities, mut starts) = (Vec::new(), Vec::new());
    for ((leaf, mut chain), is_current) in leaves.iter().zip(chains).zip(current(&leaves, now)) {
        let certificate = &leaf.found.certificate;
        let cert_file = inventory.path(leaf.found.file);
        let about = format!("{}: the {}", cert_file.display(), certificate.title());
        if !is_current && certificate.not_before > now {
            let start = date(certificate.not_before);
            warnings.push(format!(
                "{about} that starts on {start} is not served until then"
            ));
            starts.push(certificate.not_before);
            continue;
        } else if !is_current {
            let end = date(certificate.not_after);
            warnings.push(format!(
                "{about} that ends on {end} is not served, as another one replaces it"
            ));
            continue;
        }
        if chain.len() == 1
            && certificate.extensions.links_to_issuer
            && !issuers.is_self_signed(leaf.position)
        {
            warnings.push(format!(
                "{about} comes without its issuer's certificate, so many clients will refuse it; \
                 give the full chain"
            ));
        }
        // A client that trusts the root has it already (RFC 8446 section 4.4.2).
        chain.pop_if(|&mut last| last != leaf.position && issuers.is_self_signed(last));
        warnings.extend(chain.iter().filter_map(|&member| {
            validity_warning(inventory, &all[member], member == leaf.position, now)
        }));
        identities.push(ServerIdentity {
            chain: chain
                .iter()
                .map(|&member| all[member].certificate.der.clone())
                .collect(),
            key: leaf.key.secret.clone(),
            names: certificate.names(),
            not_after: certificate.not_after,
            cert_file: cert_file.into(),
            key_file: inventory.path(leaf.key_file).into(),
        });
    }
    let mut seen = HashSet::new();
    warnings.retain(|warning| seen.insert(warning.clone()));
    Ok(LoadedIdentities {
        identities,
        next_start: starts.into_iter().min(),
        warnings,
    })
}

fn leaves<'a>(inventory: &'a FileInventory, authorities: &HashSet<usize>) -> Vec<Leaf<'a>> {
    let mut keys = HashMap::new();
    for (key, file) in &inventory.keys {
        for place in [Some(*file), None] {
            keys.entry((&key.public, place)).or_insert((key, *file));
        }
    }
    let leaf = |(position, found): (usize, &'a FoundCertificate)| {
        let public = &found.certificate.public;
        let &(key, key_file) = keys
            .get(&(public, Some(found.file)))
            .or(keys.get(&(public, None)))?;
        // A self-signed server certificate that has signed others is still a server's.
        let is_a_server = !found.certificate.extensions.dns_names.is_empty();
        (is_a_server || !authorities.contains(&position)).then_some(Leaf {
            found,
            position,
            key,
            key_file,
        })
    };
    inventory
        .certificates
        .iter()
        .enumerate()
        .filter_map(leaf)
        .collect()
}

/// For each leaf, whether it is the best of its key type for at least one of its names.
fn current(leaves: &[Leaf], now: SystemTime) -> Vec<bool> {
    let rank = |c: &X509| {
        (
            c.is_valid_at(now),
            c.not_after >= now,
            c.not_before,
            c.not_after,
        )
    };
    let mut best = HashMap::new();
    let mut is_current = vec![false; leaves.len()];
    for (index, leaf) in leaves.iter().enumerate() {
        let certificate = &leaf.found.certificate;
        let names = certificate.names().into_iter().map(String::into_bytes);
        let mut claims: Vec<_> = names
            .chain(certificate.extensions.addresses.clone())
            .collect();
        if claims.is_empty() {
            claims.push(certificate.public.bytes.clone());
        }
        for claim in claims {
            let holder = best
                .entry((certificate.public.kind, claim))
                .or_insert((index, certificate));
            if rank(certificate) > rank(holder.1) {
                *holder = (index, certificate);
            }
        }
    }
    for (index, _) in best.into_values() {
        is_current[index] = true;
    }
    is_current
}

fn validity_warning(
    inventory: &FileInventory,
    found: &FoundCertificate,
    is_leaf: bool,
    now: SystemTime,
) -> Option<String> {
    let certificate = &found.certificate;
    let (role, remedy) = match is_leaf {
        true => ("", "renew it"),
        false => (
            "intermediate ",
            "get the current chain from your certificate authority",
        ),
    };
    let problem = if now > certificate.not_after {
        format!("expired on {}; {remedy}", date(certificate.not_after))
    } else if now < certificate.not_before {
        format!(
            "is not yet valid: it starts on {}; check the clock",
            date(certificate.not_before)
        )
    } else {
        return None;
    };
    let file = inventory.path(found.file).display();
    Some(format!(
        "{file}: the {role}{} {problem}",
        certificate.title()
    ))
}
