//! The cost model: Bochs, with the stalls that `costs.toml` lists.

use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::Deserialize;

use crate::results::{Case, Number, Results};

pub(crate) static MODEL: LazyLock<Model> =
    LazyLock::new(|| toml::from_str(include_str!("../costs.toml")).expect("costs.toml is valid"));

/// The ways to call, and the manual's advice on each.
pub(crate) const WAYS: [(&str, &str); 5] = [
    (
        "call/spin",
        "For a busy server with a core of its own. The default wait does this",
    ),
    (
        "call/handler",
        "For a server with other work. User interrupts gain most here",
    ),
    (
        "call/asleep",
        "For a server that is mostly idle. The default wait ends here",
    ),
    (
        "call/blocked",
        "If both need their cores. Without UINTR, raw seL4 wins",
    ),
    (
        "call/same-core",
        "If cores are few. Raw seL4 wins, if you need no deadline, types or crash notice",
    ),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Model {
    costs: IndexMap<String, Cost>,
    pub(crate) thesis: IndexMap<String, Published>,
    pub(crate) proposed: Vec<Proposal>,
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
enum Cost {
    Known {
        cycles: u32,
        xui: Option<u32>,
        #[serde(rename = "source")]
        _source: String,
    },
    Guess {
        cycles: u32,
        range: [u32; 2],
    },
}

/// A result that the model is compared with.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Published {
    pub(crate) ticks: u32,
    #[serde(default)]
    pub(crate) fitted: bool,
}

/// Hardware that does not exist, and what it would make of a case.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Proposal {
    pub(crate) hardware: String,
    pub(crate) case: String,
    /// The case whose path it would take, if that is another.
    becomes: Option<String>,
    /// The costs and the cases on that path that `cycles` stand in for.
    replaces: Vec<String>,
    cycles: u32,
    #[serde(rename = "source")]
    _source: String,
}

/// Which value each guess takes.
#[derive(Clone, Copy)]
pub(crate) enum Guesses {
    Likely,
    Lowest,
    Highest,
}

impl Model {
    /// The value of `BOCHS_COSTS`, for today's hardware or for xUI's.
    pub(crate) fn for_bochs(&self, guesses: Guesses, with_xui: bool) -> String {
        let pairs = self.costs.iter().map(|(name, cost)| {
            let cycles = match (cost, guesses) {
                (Cost::Known { cycles, xui, .. }, _) => xui.filter(|_| with_xui).unwrap_or(*cycles),
                (Cost::Guess { cycles, .. }, Guesses::Likely) => *cycles,
                (Cost::Guess { range, .. }, Guesses::Lowest) => range[0],
                (Cost::Guess { range, .. }, Guesses::Highest) => range[1],
            };
            format!("{name} {cycles}")
        });
        Vec::from_iter(pairs).join(" ")
    }

    /// The cases that [`Model::with`] needs, for all the proposals.
    pub(crate) fn proposed_cases(&self) -> impl Iterator<Item = &str> {
        let names = (self.proposed.iter())
            .flat_map(|it| it.replaces.iter().chain(&it.becomes).chain([&it.case]));
        (names.filter(|&name| !self.costs.contains_key(name))).map(String::as_str)
    }

    /// What the proposal's case would cost, if `results` has all that this takes.
    pub(crate) fn with(&self, proposal: &Proposal, results: &Results) -> Option<Case> {
        let values = |name: &String| match self.costs.get(name) {
            Some(Cost::Known { cycles, .. }) => Some([f64::from(*cycles); 3]),
            Some(Cost::Guess { cycles, range }) => {
                Some([*cycles, range[0], range[1]].map(f64::from))
            }
            None => {
                let case = results.cases.get(name)?;
                let [least, most] = case.range?;
                Some([case.p50.0, least.0, most.0])
            }
        };
        let path = values(proposal.becomes.as_ref().unwrap_or(&proposal.case))?;
        let mut sums = path.map(|value| value + f64::from(proposal.cycles));
        for name in &proposal.replaces {
            let replaced = values(name)?;
            sums = std::array::from_fn(|at| sums[at] - replaced[at]);
        }
        let p50 = Number(sums[0]);
        sums.sort_by(f64::total_cmp);
        Some(Case {
            p50,
            range: Some([sums[0], sums[2]].map(Number)),
            ..Case::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_guess_lies_in_its_range() {
        for (name, cost) in &MODEL.costs {
            if let Cost::Guess { cycles, range } = cost {
                assert!((range[0]..=range[1]).contains(cycles), "{name}");
            }
        }
    }

    #[test]
    fn a_proposal_takes_the_place_of_costs_and_of_cases() {
        let mut results = Results::default();
        for (name, values) in [
            ("call/handler", [2000.0, 1900.0, 2300.0]),
            ("call/same-core", [2400.0, 1800.0, 3400.0]),
            ("fastpath/off", [1700.0, 1200.0, 2600.0]),
        ] {
            let [p50, least, most] = values.map(Number);
            let case = Case {
                p50,
                range: Some([least, most]),
                ..Case::default()
            };
            results.cases.insert(name.into(), case);
        }
        let known = (MODEL.proposed.iter()).filter_map(|it| MODEL.with(it, &results));
        let medians = Vec::from_iter(known.map(|case| case.median()));
        assert_eq!(medians, ["1511 (1411 to 1811)", "1000 (900 to 1100)"]);
    }

    #[test]
    fn only_guesses_vary() {
        let lowest = MODEL.for_bochs(Guesses::Lowest, false);
        assert!(lowest.contains("notification 424 ") && lowest.ends_with("leave-hlt 250"));
        assert!((MODEL.for_bochs(Guesses::Likely, true)).contains("notification 126 "));
    }
}
