//! A site's access rules, and the few of them that can concern a path.

use super::AccessRules;
use crate::scope::{ConditionIndex, Reading, RouteScope, ScopeTrie, fold, names, originals};
use manyshake_http::Request;
use manyshake_tls::Pattern;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

#[derive(Default)]
pub struct AccessIndex {
    /// In the order of the configuration.
    pub sets: Vec<AccessRules>,
    /// By the folded names of their lenient prefixes.
    pub(super) trie: ScopeTrie<SetPositions>,
    /// The sets with a `when`. Of those for one host and prefix, only the first is in the trie, and
    /// they are all found here by its position.
    conditional: FxHashMap<usize, ConditionalSets>,
    by_scope: FxHashMap<RouteScope, Vec<usize>>,
}

struct ConditionalSets {
    conditions: ConditionIndex,
    /// Every index file that any of them has.
    index: Vec<String>,
}

#[derive(Default)]
pub struct SetPositions {
    at_path: Vec<usize>,
    /// Of those for an index file of this folder.
    at_index: Vec<usize>,
}

impl AccessIndex {
    pub fn new(sets: Vec<AccessRules>) -> Self {
        let mut all = Self::default();
        let mut by_prefix = FxHashMap::<_, Vec<_>>::default();
        for (position, set) in sets.iter().enumerate() {
            let host = set.scope.host.as_ref();
            if let Some(conditions) = &set.scope.when {
                (all.by_scope.entry(set.scope.clone()).or_default()).push(position);
                let members = by_prefix.entry((host, &set.scope.prefix)).or_default();
                members.push((position, &**conditions));
                if members.len() > 1 {
                    continue;
                }
            }
            let names = || set.lenient.names.iter().map(|name| fold(name));
            all.trie.entry(host, names()).at_path.push(position);
            if set.lenient.is_index {
                let folder = names().take(set.lenient.names.len() - 1);
                all.trie.entry(host, folder).at_index.push(position);
            }
        }
        for members in by_prefix.into_values() {
            let names = members
                .iter()
                .flat_map(|&(position, _)| &sets[position].index);
            let index = Vec::from_iter(BTreeSet::from_iter(names.cloned()));
            let conditions = ConditionIndex::new(&members, true);
            (all.conditional).insert(members[0].0, ConditionalSets { conditions, index });
        }
        Self { sets, ..all }
    }

    /// Those with the `when` of `scope`, if it has one.
    pub fn conditional_of(
        &self,
        scope: &RouteScope,
    ) -> impl Iterator<Item = &AccessRules> + use<'_> {
        let positions = scope.when.as_ref().and_then(|_| self.by_scope.get(scope));
        (positions.into_iter().flatten()).map(|&position| &self.sets[position])
    }

    /// In order, all the sets for `host` that have one of `paths`, however leniently it is read.
    /// Those with a `when` come only if that may hold for `request`.
    pub fn matching<'a>(
        &'a self,
        host: Option<&Pattern>,
        paths: &[impl AsRef<[u8]>],
        request: Option<&Request>,
    ) -> impl Iterator<Item = &'a AccessRules> {
        let mut found: Vec<usize> = Vec::new();
        for root in self.trie.covering(host) {
            found.extend(&root.value.at_path);
            for path in paths {
                let (mut folder, mut names) = (Some(root), names(path.as_ref()));
                while let Some(node) = folder.filter(|node| !node.is_leaf()) {
                    let Some(name) = names.next() else {
                        found.extend(&node.value.at_index);
                        break;
                    };
                    let mut children = originals(name).map(|name| node.child(&fold(name)));
                    folder = children.next().flatten();
                    let children = folder.into_iter().chain(children.flatten());
                    found.extend(children.flat_map(|child| &child.value.at_path));
                }
            }
        }
        if !self.conditional.is_empty() {
            found = self.meeting_conditions(found, paths, request);
        }
        found.sort_unstable();
        found.dedup();
        found.into_iter().map(|position| &self.sets[position])
    }

    /// Puts in place of the first set of each prefix's `when` routes all of them that may apply.
    fn meeting_conditions(
        &self,
        mut found: Vec<usize>,
        paths: &[impl AsRef<[u8]>],
        request: Option<&Request>,
    ) -> Vec<usize> {
        found.sort_unstable();
        found.dedup();
        let mut met = Vec::new();
        for position in found {
            let Some(sets) = self.conditional.get(&position) else {
                met.push(position);
                continue;
            };
            let whole =
                (paths.iter()).filter_map(|path| Some(Reading::new(request?, path.as_ref())));
            for of in whole.flat_map(|of| [of].into_iter().chain(of.without_fragment())) {
                met.extend(sets.conditions.possible(of, &sets.index).filter(|&it| {
                    let set = &self.sets[it];
                    (set.scope.when.iter()).all(|when| when.may_hold(of, &set.index))
                }));
            }
        }
        met
    }
}
