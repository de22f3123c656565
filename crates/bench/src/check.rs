//! Flags a regression, by comparing a quick run with the stored `steps.json`.

use anyhow::{Result, ensure};
use indexmap::IndexMap;

use crate::results::{Number, Results};

/// From the top of the workspace.
pub(crate) const FILE: &str = "crates/bench/steps.json";

/// The cases that are checked. They take two boots, of the kernel that the tests build anyway. A
/// kernel entry that strays onto one of these paths shows as a hundred steps or more.
pub(crate) const FILTERS: &[&str] = &[
    "extended/",
    "fastpath/on",
    "call/",
    "signal/",
    "stream",
    "payload/4096",
    "pipeline/8",
    "connections/idle-handler/16",
    "size/minimal-pd",
];

/// A run repeats exactly, but any change moves where the spinning loops are when a message arrives.
const TOLERANCE: f64 = 0.02;
/// One turn of such a loop.
const SPARE_STEPS: f64 = 7.0;
/// A timer tick can cost a few samples a further interrupt.
const SPARE_EVENTS: f64 = 0.05;

/// Numbers that must not rise.
pub(crate) type Stored = IndexMap<String, Number>;

pub(crate) fn summarise(results: &Results) -> Stored {
    let mut stored = Stored::new();
    for (name, case) in &results.cases {
        stored.insert(format!("{name} p50"), case.p50);
        let interrupts = case.count("user_interrupts").map(Number);
        stored.extend(interrupts.map(|count| (format!("{name} user_interrupts"), count)));
    }
    // Sizes move with most changes, so only their targets hold them.
    for target in &results.targets {
        let missed = Number(f64::from(!target.met));
        stored.insert(format!("{} exceeds {}", target.case, target.rule), missed);
    }
    stored
}

/// Fails if anything has risen. Otherwise it says what has fallen.
pub(crate) fn compare(stored: &Stored, measured: &Stored) -> Result<Vec<String>> {
    let (mut worse, mut better) = (Vec::new(), Vec::new());
    for (name, &then) in stored {
        let Some(&now) = measured.get(name) else {
            worse.push(format!("{name}: {then} before, not measured now"));
            continue;
        };
        let is_time = name.ends_with(" p50");
        let margin = then.0 * TOLERANCE + if is_time { SPARE_STEPS } else { SPARE_EVENTS };
        let change = format!("{name}: {then} before, {now} now");
        if now.0 > then.0 + margin {
            worse.push(change);
        } else if now.0 < then.0 - margin {
            better.push(change);
        }
    }
    let new = measured.keys().filter(|&name| !stored.contains_key(name));
    worse.extend(new.map(|name| format!("{name}: not stored")));
    ensure!(
        worse.is_empty(),
        "the benchmarks have regressed from {FILE}\n  {}\n\
         `cargo xtask bench CASE --profile` shows where the steps go; \
         if the change is meant, `cargo xtask bench --accept` stores it",
        worse.join("\n  ")
    );
    Ok(better)
}
