//! Keeping the chatter of Microkit's boot out of the log, unless the boot fails.

use std::time::Duration;

use uicom_plan::microkit::STARTED;

/// How long a boot may take before the user hears of it. It goes on, since it may only be slow.
pub(super) const PATIENCE: Duration = Duration::from_secs(20);
/// How the line starts in which RISC-V's firmware counts the cores.
const HART_COUNT: &str = "Platform HART Count";
/// The last that a kernel which prints says before the system's own programs run.
const MONITOR_STARTED: &str = "Microkit Monitor started";
/// What such a kernel says when Microkit's first program has failed, which leaves nothing to run.
const FIRST_PROGRAM_FAILED: &str = "has no fault handler";
/// Far more than any boot writes.
const MAX_LINES: usize = 1000;

/// What the firmware, the loader and the kernel have written, until the system is up.
#[derive(Default)]
pub(super) struct Booting(Option<Vec<String>>);

impl Booting {
    pub(super) fn new(holds_back: bool) -> Self {
        Self(holds_back.then(Vec::new))
    }

    /// Says whether `line` is part of the boot.
    pub(super) fn takes(&mut self, line: &str) -> bool {
        if line.ends_with(STARTED) || (self.0.is_some() && line.contains(MONITOR_STARTED)) {
            self.0 = None;
            return true;
        }
        let Some(lines) = &mut self.0 else {
            return false;
        };
        if lines.len() == MAX_LINES {
            lines.remove(0);
        }
        lines.push(line.into());
        true
    }

    /// Why the boot can never finish, if the last line has shown that.
    pub(super) fn failure(&self) -> Option<&str> {
        let lines = self.0.as_ref()?;
        lines
            .last()
            .filter(|line| line.contains(FIRST_PROGRAM_FAILED))?;
        let cause = lines.iter().find_map(|line| line.split_once("Error: "));
        Some(cause.map_or("Microkit could not make the system", |(_, cause)| cause))
    }

    /// What to tell the user of a boot that has taken [`PATIENCE`], unless it is over.
    pub(super) fn explain_delay(&self) -> Option<String> {
        let lines = self.0.as_ref()?;
        let mut text = format!("uicom: Microkit has not started the system after {PATIENCE:?}");
        if let Some(last) = lines.iter().rfind(|line| !line.trim().is_empty()) {
            text += &format!(", and its boot last wrote {:?}", last.trim());
        }
        let has_several_harts = |line: &String| {
            let count = line.strip_prefix(HART_COUNT);
            count.is_some_and(|count| count.trim_matches([' ', ':']) != "1")
        };
        if lines.iter().any(has_several_harts) {
            text += "; on RISC-V a core sometimes never leaves the firmware, so run it again";
        }
        Some(text)
    }

    /// What was written by a boot that has not finished.
    pub(super) fn give_up(&mut self) -> Vec<String> {
        self.0.take().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_boot_is_shown_only_if_it_fails() {
        for last in [STARTED, "MON|INFO: Microkit Monitor started!"] {
            let mut booting = Booting::new(true);
            assert!(booting.takes("LDR|INFO: jumping to kernel") && booting.takes(last));
            assert!(!booting.takes("hello") && booting.give_up().is_empty());
        }
        let mut booting = Booting::new(true);
        booting.takes("ERROR [initialiser] Error: out of memory");
        assert_eq!(booting.failure(), None);
        booting.takes("Found thread has no fault handler while trying to handle:");
        assert_eq!(booting.failure(), Some("out of memory"));
        assert_eq!(booting.give_up().len(), 2);
    }

    #[test]
    fn a_boot_that_stalls_is_explained_and_one_that_is_over_is_not() {
        for (harts, blames_firmware) in [(1, false), (4, true)] {
            let mut booting = Booting::new(true);
            booting.takes(&format!("Platform HART Count       : {harts}"));
            booting.takes("Boot HART ID : 2");
            booting.takes("");
            let text = booting.explain_delay().unwrap();
            assert!(text.contains("last wrote \"Boot HART ID : 2\""), "{text}");
            assert_eq!(text.contains("run it again"), blames_firmware);
            booting.takes(STARTED);
            assert_eq!(booting.explain_delay(), None);
        }
    }
}
