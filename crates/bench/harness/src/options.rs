//! What the command tells a guest, by overwriting a static in its programs.

use core::fmt::{self, Display, Formatter};
use core::hint::black_box;

// SAFETY: nothing else defines this symbol.
#[unsafe(no_mangle)]
static UICOM_BENCH_OPTIONS: [u8; 2048] = [0; _];

/// How to run the cases of one boot.
#[derive(Clone, Copy, Debug)]
pub struct Options<'a> {
    /// Names the boot in each line of its log.
    pub boot: &'a str,
    /// How many samples a case takes.
    pub iterations: usize,
    /// Whether to drive Bochs's profiler.
    pub profile: bool,
    /// Whether the kernel is built without user interrupts.
    pub stock_kernel: bool,
    /// The serial port, for a bare root task.
    pub port: u16,
    /// The client's core and the server's, for a bare root task.
    pub cores: [u64; 2],
    /// Words, between spaces. If there are any, a case's name must contain one, or start with
    /// what follows its `^`.
    pub filters: &'a str,
}

impl<'a> Options<'a> {
    /// The name of the static.
    pub const SYMBOL: &'static str = "UICOM_BENCH_OPTIONS";
    /// The most samples that a case can take, which is as many as the thesis took.
    pub const MAX_ITERATIONS: usize = 1 << 17;

    /// Reads what `Display` wrote.
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut fields = text.splitn(8, ' ');
        let mut next = || fields.next();
        Some(Self {
            boot: next()?,
            iterations: next()?.parse().ok()?,
            profile: next()?.parse().ok()?,
            stock_kernel: next()?.parse().ok()?,
            port: next()?.parse().ok()?,
            cores: [next()?.parse().ok()?, next()?.parse().ok()?],
            filters: next()?,
        })
    }

    /// Whether the case called `name` is to run. Every program of a boot gets the same answer.
    pub fn wants(&self, name: impl Display) -> bool {
        let name = crate::log::spell(name);
        let mut filters = self.filters.split_whitespace().peekable();
        let matches = |filter: &str| match filter.strip_prefix('^') {
            Some(start) => name.starts_with(start),
            None => name.contains(filter),
        };
        filters.peek().is_none() || filters.any(matches)
    }
}

impl Options<'static> {
    /// This program's. One that the command has not booted runs every case, briefly.
    pub fn get() -> Self {
        // The zeros must not be folded in.
        let bytes: &'static [u8] = black_box(&UICOM_BENCH_OPTIONS);
        let text = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
        let written = str::from_utf8(text).ok().and_then(Self::parse);
        written.unwrap_or(Self {
            boot: "unnamed",
            iterations: 100,
            profile: false,
            stock_kernel: false,
            port: 0x3f8,
            cores: [0, 1],
            filters: "",
        })
    }
}

impl Display for Options<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let [client, server] = self.cores;
        write!(f, "{} {} {} ", self.boot, self.iterations, self.profile)?;
        write!(f, "{} {} ", self.stock_kernel, self.port)?;
        write!(f, "{client} {server} {}", self.filters)
    }
}
