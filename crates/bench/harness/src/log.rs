//! Writing the log. `docs/performance.md` describes it.
//!
//! A line is `@uicom-bench/1 BOOT KIND FIELD... *CRC`. Each stands alone, so a damaged one costs
//! only itself. Distributions are reduced before they are written, so a log's size does not depend
//! on the number of iterations.

use core::fmt::{self, Arguments, Display, Write};

use heapless::String;

/// Starts every line, and is followed by [`VERSION`].
pub const MARK: &str = "@uicom-bench/";
/// Changes whenever an older reader could misread a line.
pub const VERSION: u32 = 1;
/// Stands for a counter that the machine lacks.
pub const UNAVAILABLE: &str = "-";

/// The points at which a distribution is kept, in thousandths.
pub const QUANTILES: [u16; 53] = {
    let mut points = [0; _];
    let mut index = 0;
    while index < 50 {
        points[index] = 20 * index as u16;
        index += 1;
    }
    (points[50], points[51], points[52]) = (990, 999, 1000);
    points
};

/// The longest line, which leaves a protection domain's logger no need to split one.
const MAX_LINE: usize = 760;
const MAX_NAME: usize = 80;

/// The checksum of a line, from its mark to its last field.
pub fn checksum(text: &str) -> u32 {
    static CRC: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC);
    CRC.checksum(text.as_bytes())
}

pub(crate) fn spell(name: impl Display) -> String<MAX_NAME> {
    let spelt = heapless::format!("{name}").expect("a case's name is short");
    assert!(!spelt.contains(' '), "a case's name is one word");
    spelt
}

/// Writes the lines of one boot.
#[derive(Clone, Copy)]
pub struct Log<'a> {
    /// Names the boot.
    pub boot: &'a str,
    /// Prints a line.
    pub print: fn(&str),
}

impl Log<'_> {
    /// Says what times are counted in, and by which machine.
    pub fn machine(self, unit: &str, processor: &str) {
        self.line(format_args!("machine {unit} {processor}"));
    }

    /// Says that a case will follow, so that a reader can tell if it is lost.
    pub fn plan(self, case: impl Display) {
        self.line(format_args!("plan {}", spell(case)));
    }

    /// Gives the distribution of `samples`, each the time of `operations` operations. It sorts them.
    pub fn times(self, case: impl Display, operations: u32, samples: &mut [u32]) {
        samples.sort_unstable();
        let (case, count) = (spell(case), samples.len());
        let sum: u64 = samples.iter().copied().map(u64::from).sum();
        let rises = fmt::from_fn(|f| {
            let mut below = 0;
            QUANTILES.iter().try_for_each(|&point| {
                let rank = (count * usize::from(point)).div_ceil(1000);
                let value = samples[rank.saturating_sub(1)];
                write!(f, " {}", value - core::mem::replace(&mut below, value))
            })
        });
        self.line(format_args!(
            "times {case} {operations} {count} {sum}{rises}"
        ));
    }

    /// Gives how far counters advanced in the course of `operations` operations.
    pub fn counts(self, case: impl Display, operations: u64, counts: &[(&str, Option<u64>)]) {
        let pairs = fmt::from_fn(|f| {
            counts.iter().try_for_each(|(name, count)| match count {
                Some(count) => write!(f, " {name}={count}"),
                None => write!(f, " {name}={UNAVAILABLE}"),
            })
        });
        self.line(format_args!("counts {} {operations}{pairs}", spell(case)));
    }

    /// Gives one number that is no time, such as a size.
    pub fn figure(self, name: impl Display, value: u64, unit: &str) {
        self.line(format_args!("figure {} {value} {unit}", spell(name)));
    }

    /// Gives a share of a whole, from 0 to 1.
    pub fn share(self, name: impl Display, share: f64) {
        self.figure(name, (share * 1e4 + 0.5) as u64, "parts in 10000");
    }

    /// Says why this machine cannot run a case.
    pub fn skipped(self, case: impl Display, reason: &str) {
        self.line(format_args!("skipped {} {reason}", spell(case)));
    }

    /// Says that every case has run.
    pub fn end(self) {
        self.line(format_args!("end"));
    }

    fn line(self, fields: Arguments<'_>) {
        let mut line = String::<MAX_LINE>::new();
        write!(line, "{MARK}{VERSION} {} {fields}", self.boot)
            .and_then(|()| {
                let sum = checksum(&line);
                write!(line, " *{sum:08x}")
            })
            .expect("a line of the log is short");
        (self.print)(&line);
    }
}
