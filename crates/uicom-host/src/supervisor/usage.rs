//! What Linux says that a process has used.

use std::fs;
use std::time::Duration;

/// The processor time of all its threads that are still there.
pub(super) fn processor_time(process: u32) -> Option<Duration> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).ok()?;
    let nanos = threads.filter_map(|thread| {
        let figures = fs::read_to_string(thread.ok()?.path().join("schedstat")).ok()?;
        figures.split(' ').next()?.parse::<u64>().ok()
    });
    nanos.reduce(u64::wrapping_add).map(Duration::from_nanos)
}

/// The bytes that it has touched of the mapping with this name, such as `[stack]`.
pub(super) fn resident(process: u32, mapping: &str) -> Option<u64> {
    let maps = fs::read_to_string(format!("/proc/{process}/smaps")).ok()?;
    let mut lines = maps.lines().skip_while(|line| !line.ends_with(mapping));
    let size = lines.find_map(|line| line.strip_prefix("Rss:")?.strip_suffix("kB"))?;
    Some(size.trim().parse::<u64>().ok()? << 10)
}
