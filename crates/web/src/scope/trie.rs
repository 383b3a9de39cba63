//! Files values by host and path, so that a lookup costs the same however many there are.

use manyshake_tls::Pattern;
use rustc_hash::FxHashMap;

/// A value for each host or wildcard, or for none, and for each path beneath that.
#[derive(Default)]
pub struct ScopeTrie<T> {
    any_host: PathTrie<T>,
    by_host: FxHashMap<Pattern, PathTrie<T>>,
    has_wildcards: bool,
}

/// Only the operator adds keys, so the hash need not be a secret one.
#[derive(Default)]
pub struct PathTrie<T> {
    pub value: T,
    children: FxHashMap<Box<[u8]>, Self>,
}

impl<T: Default> ScopeTrie<T> {
    pub fn entry(
        &mut self,
        host: Option<&Pattern>,
        names: impl Iterator<Item: AsRef<[u8]>>,
    ) -> &mut T {
        self.has_wildcards |= host.is_some_and(Pattern::is_wildcard);
        let mut node = match host {
            Some(host) => self.by_host.entry(host.clone()).or_default(),
            None => &mut self.any_host,
        };
        for name in names {
            node = node.children.entry(name.as_ref().into()).or_default();
        }
        &mut node.value
    }

    /// The host called `name`, if that can matter.
    pub fn host(&self, name: &str) -> Option<Pattern> {
        (!self.by_host.is_empty()).then(|| Pattern::new(name).ok())?
    }

    /// The paths of all that cover `host`, the narrowest first.
    pub fn covering(
        &self,
        host: Option<&Pattern>,
    ) -> impl Iterator<Item = &PathTrie<T>> + use<'_, T> {
        let own = host.and_then(|host| self.by_host.get(host));
        let wildcard = host.filter(|host| self.has_wildcards && !host.is_wildcard());
        let wildcard = wildcard.and_then(|host| self.by_host.get(&host.wildcard()?));
        [own, wildcard, Some(&self.any_host)].into_iter().flatten()
    }
}

impl<T> PathTrie<T> {
    pub fn child(&self, name: &[u8]) -> Option<&Self> {
        self.children.get(name)
    }

    pub fn is_leaf(&self) -> bool {
        self.children.is_empty()
    }
}
