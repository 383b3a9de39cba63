//! How much memory this process may use.

use std::fs;
use std::path::Path;

/// The machine's memory, or the least that a control group above this process allows.
pub fn limit() -> u64 {
    let installed = nix::sys::sysinfo::sysinfo().map_or(u64::MAX, |info| info.ram_total());
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    least_of(&groups, Path::new("/sys/fs/cgroup")).map_or(installed, |cap| cap.min(installed))
}

/// Each of `groups` is a line `ID:CONTROLLERS:PATH`, with no controllers in version 2 (cgroups(7)).
fn least_of(groups: &str, mount: &Path) -> Option<u64> {
    let of_line = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (root, files): (_, &[_]) = match controllers {
            // Past `memory.high` the kernel all but stops the process.
            "" => (mount.into(), &["memory.max", "memory.high"]),
            "memory" => (mount.join("memory"), &["memory.limit_in_bytes"]),
            _ => return None,
        };
        let groups = Path::new(group).ancestors().map(|group| root.join(group));
        let files = groups.flat_map(|group| files.iter().map(move |file| group.join(file)));
        let caps = files.flat_map(fs::read_to_string);
        caps.filter_map(|cap| cap.trim().parse().ok()).min()
    };
    groups.lines().filter_map(of_line).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_group_above_the_process_counts() {
        let mount = tempfile::tempdir().unwrap();
        for (file, cap) in [
            ("a/memory.max", "300\n"),
            ("a/b/memory.max", "max\n"),
            ("a/c/memory.high", "250\n"),
            ("other/memory.max", "5\n"),
            ("memory/memory.limit_in_bytes", "200\n"),
        ] {
            let file = mount.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, cap).unwrap();
        }
        let least = |groups| least_of(groups, mount.path());
        assert_eq!(least("0::/a/b\n"), Some(300));
        assert_eq!(least("0::/a/c\n"), Some(250));
        assert_eq!(least("0::/\n1:cpu:/other\n"), None);
        // A container sees its host's path, and its own group at the root.
        assert_eq!(least("4:memory:/docker/1\n0::/a\n"), Some(200));
    }
}
