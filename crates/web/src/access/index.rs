//! A site's access rules, and the few of them that can concern a path.

use super::AccessRules;
use crate::scope::{ScopeTrie, fold, names, originals};
use manyshake_tls::Pattern;

#[derive(Default)]
pub struct AccessIndex {
    /// In the order of the configuration.
    pub sets: Vec<AccessRules>,
    /// By the folded names of their lenient prefixes.
    pub(super) trie: ScopeTrie<SetPositions>,
}

#[derive(Default)]
pub struct SetPositions {
    at_path: Vec<usize>,
    /// Of those for an index file of this folder.
    at_index: Vec<usize>,
}

impl AccessIndex {
    pub fn push(&mut self, set: AccessRules) {
        let (host, position) = (set.scope.host.as_ref(), self.sets.len());
        let names = || set.lenient.names.iter().map(|name| fold(name));
        self.trie.entry(host, names()).at_path.push(position);
        if set.lenient.is_index {
            let folder = names().take(set.lenient.names.len() - 1);
            self.trie.entry(host, folder).at_index.push(position);
        }
        self.sets.push(set);
    }

    /// In order, all the sets for `host` that have one of `paths`, however leniently it is read.
    pub fn matching<'a>(
        &'a self,
        host: Option<&Pattern>,
        paths: &[impl AsRef<[u8]>],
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
        found.sort_unstable();
        found.dedup();
        found.into_iter().map(|position| &self.sets[position])
    }
}
