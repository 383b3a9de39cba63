//! A queue in which clients take turns, and each client's entries keep their order.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

/// An entry's round, and the count of those that came before it.
pub(super) type Position = (u64, u64);

/// Each round has at most one entry of each client. So the last entry is of a client with most.
pub(super) struct FairQueue<T> {
    entries: BTreeMap<Position, (IpAddr, T)>,
    clients: HashMap<IpAddr, Backlog>,
    /// That of the entry that was served last.
    round: u64,
    pushed: u64,
}

#[derive(Default)]
struct Backlog {
    entries: usize,
    last_round: u64,
}

impl<T> FairQueue<T> {
    pub(super) fn new() -> Self {
        Self {
            entries: BTreeMap::new(),
            clients: HashMap::new(),
            round: 0,
            pushed: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    /// If that makes it longer than `limit`, the last entry is dropped, which may be this one.
    pub(super) fn push(&mut self, client: IpAddr, item: T, limit: usize) -> Position {
        let backlog = self.clients.entry(client).or_default();
        backlog.entries += 1;
        backlog.last_round = backlog.last_round.max(self.round) + 1;
        self.pushed += 1;
        let position = (backlog.last_round, self.pushed);
        self.entries.insert(position, (client, item));
        if let Some((&last, _)) = self.entries.last_key_value().filter(|_| self.len() > limit) {
            self.remove(last);
        }
        position
    }

    pub(super) fn pop(&mut self) -> Option<T> {
        let (&first, _) = self.entries.first_key_value()?;
        self.round = first.0;
        self.remove(first)
    }

    pub(super) fn remove(&mut self, position: Position) -> Option<T> {
        let (client, item) = self.entries.remove(&position)?;
        if let Entry::Occupied(mut entry) = self.clients.entry(client) {
            let backlog = entry.get_mut();
            backlog.entries -= 1;
            backlog.last_round -= u64::from(backlog.last_round == position.0);
            if backlog.entries == 0 {
                entry.remove();
            }
        }
        Some(item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first letter of each item stands for its client.
    fn push(queue: &mut FairQueue<&'static str>, items: &'static str, limit: usize) {
        for item in items.split(' ') {
            queue.push([0, 0, 0, item.as_bytes()[0]].into(), item, limit);
        }
    }

    fn drain(queue: &mut FairQueue<&str>) -> String {
        let items: Vec<_> = std::iter::from_fn(|| queue.pop()).collect();
        assert!(queue.clients.is_empty());
        items.join(" ")
    }

    #[test]
    fn clients_take_turns() {
        let mut queue = FairQueue::new();
        push(&mut queue, "a1 a2 a3 a4 b1 b2", 10);
        assert_eq!(queue.pop(), Some("a1"));
        push(&mut queue, "c1", 10);
        assert_eq!(drain(&mut queue), "b1 a2 b2 c1 a3 a4");
    }

    #[test]
    fn when_it_is_full_the_client_with_most_gives_way() {
        let mut queue = FairQueue::new();
        push(&mut queue, "a1 a2 a3 a4 a5 b1 b2 b3", 4);
        assert_eq!(drain(&mut queue), "a1 b1 a2 b2");
    }
}
