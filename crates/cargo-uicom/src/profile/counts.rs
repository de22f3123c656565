//! What Bochs's profiler writes, as `bochs/06-profiler.patch` and `19-whole-profile.patch` describe.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, bail};
use uicom_plan::profiler::SUPERVISOR;

/// Lower addresses are a program's.
pub const KERNEL: u64 = 1 << 63;

/// Whose address space a core was in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Space {
    /// That of the protection domain at this position in the system file.
    Pd(usize),
    /// The root task's, or on Microkit the supervisor's.
    Supervisor,
    /// That of a program without uicom's runtime.
    Unnamed,
}

/// The sum of the windows that have one label. A whole run is one window, labelled 0.
#[derive(Debug, Default)]
pub struct Windows {
    /// How many there were.
    pub count: u64,
    /// By core, space and address: all steps, and those that a string instruction was charged.
    pub steps: BTreeMap<(u32, Space, u64), [u64; 2]>,
    /// Sampled steps, by space and backtrace, innermost first.
    pub stacks: BTreeMap<(Space, Vec<u64>), u64>,
}

/// Reads a profile, and gives its windows by label.
pub fn read(text: &str) -> Result<HashMap<u32, Windows>> {
    let (mut all, mut label) = (HashMap::<_, Windows>::new(), 0);
    let mut spaces = HashMap::new();
    let mut take = |line: &str| {
        let hex = |field: &str| u64::from_str_radix(field, 16);
        let space = |table| hex(table).map(|it| *spaces.get(&it).unwrap_or(&Space::Unnamed));
        match Vec::from_iter(line.split(' '))[..] {
            ["space", table, position] => {
                let space = match position.parse()? {
                    SUPERVISOR => Space::Supervisor,
                    position => Space::Pd(position as usize),
                };
                spaces.insert(hex(table)?, space);
            }
            ["start", new] => label = new.parse()?,
            ["steps", core, table, address, steps, in_strings] => {
                let place = (core.parse()?, space(table)?, hex(address)?);
                let windows = all.entry(label).or_default();
                let sums = windows.steps.entry(place).or_default();
                sums[0] += steps.parse::<u64>()?;
                sums[1] += in_strings.parse::<u64>()?;
            }
            ["stack", steps, table, ref addresses @ ..] => {
                let addresses: Result<_, _> = addresses.iter().copied().map(hex).collect();
                let stacks = &mut all.entry(label).or_default().stacks;
                *stacks.entry((space(table)?, addresses?)).or_default() += steps.parse::<u64>()?;
            }
            ["stop"] => all.entry(label).or_default().count += 1,
            _ => bail!("it is of no known kind"),
        }
        Ok(())
    };
    for line in text.lines() {
        take(line).with_context(|| format!("Bochs's profile has the line {line:?}"))?;
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_table_that_is_used_again_changes_hands() {
        let text = "space 1000 0\nsteps 1 1000 a 5 0\nspace 1000 1\nsteps 1 1000 a 7 0\nstop\n";
        let steps = read(text).unwrap().remove(&0).unwrap().steps;
        let expected = [(0, 5), (1, 7)].map(|(pd, steps)| ((1, Space::Pd(pd), 0xa), [steps, 0]));
        assert_eq!(Vec::from_iter(steps), expected);
    }
}
