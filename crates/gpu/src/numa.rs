//! Which NUMA node a GPU or a thread is on, as Linux tells through sysfs.

use std::fs::read_to_string;
use std::sync::LazyLock;
use std::time::Duration;

/// The node of the core that this thread is on at the moment.
pub fn current_node() -> Option<usize> {
    static NODE_OF_CORE: LazyLock<Vec<Option<usize>>> = LazyLock::new(|| {
        let mut table = Vec::new();
        for node in read_list("/sys/devices/system/node/online") {
            for core in cores(node) {
                table.resize(table.len().max(core + 1), None);
                table[core] = Some(node);
            }
        }
        table
    });
    // SAFETY: it takes no arguments and writes to no memory of ours.
    let core = usize::try_from(unsafe { libc::sched_getcpu() }).ok()?;
    *NODE_OF_CORE.get(core)?
}

/// Chooses for a worker on `own_node` among GPUs, each given with its node and its wait: the one
/// with the shortest wait on that node, or on any node if that has none.
pub fn nearest<Gpu>(
    own_node: Option<usize>,
    gpus: impl Iterator<Item = (Gpu, Option<usize>, Duration)>,
) -> Option<Gpu> {
    let best = gpus.min_by_key(|&(_, node, wait)| (node != own_node, wait));
    best.map(|(gpu, ..)| gpu)
}

pub(crate) fn node_of_device(pci_bus_id: &str) -> Option<usize> {
    // The driver writes the digits in upper case. A device with no node has -1.
    let path = format!(
        "/sys/bus/pci/devices/{}/numa_node",
        pci_bus_id.to_lowercase()
    );
    read_to_string(path).ok()?.trim().parse().ok()
}

/// Keeps this thread, and so the memory that it pins, on `node`, if it may use any core there.
pub(crate) fn move_to(node: usize) {
    const LEN: usize = size_of::<libc::cpu_set_t>();
    let cores = cores(node);
    // SAFETY: all zeros is an empty set, each call gets its true length, and each core is in it.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sched_getaffinity(0, LEN, &mut set);
        for core in (0..8 * LEN).filter(|core| !cores.contains(core)) {
            libc::CPU_CLR(core, &mut set);
        }
        // An empty set is refused, which leaves the thread where it was.
        libc::sched_setaffinity(0, LEN, &set);
    }
}

fn cores(node: usize) -> Vec<usize> {
    read_list(&format!("/sys/devices/system/node/node{node}/cpulist"))
}

fn read_list(path: &str) -> Vec<usize> {
    parse_list(&read_to_string(path).unwrap_or_default())
}

/// Reads a list such as `0-3,8`.
fn parse_list(text: &str) -> Vec<usize> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse::<usize>().ok()?..=last.parse().ok()?)
    };
    text.trim().split(',').filter_map(range).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_read_as_linux_writes_them() {
        assert_eq!(parse_list("0-2,8,10-11\n"), [0, 1, 2, 8, 10, 11]);
        assert_eq!(parse_list("\n"), []);
    }

    #[test]
    fn a_worker_prefers_its_own_node_and_then_the_shortest_wait() {
        let gpus = [('a', 0, 5), ('b', 0, 4), ('c', 1, 9), ('d', 2, 1)]
            .map(|(gpu, node, wait)| (gpu, Some(node), Duration::from_millis(wait)));
        let choice = |node| nearest(node, gpus.into_iter());
        assert_eq!(choice(Some(0)), Some('b'));
        assert_eq!(choice(Some(1)), Some('c'));
        assert_eq!(choice(Some(3)), Some('d'));
        assert_eq!(choice(None), Some('d'));
    }
}
