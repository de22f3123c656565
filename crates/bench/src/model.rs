//! The cost model: Bochs, with the stalls that `costs.toml` lists.

use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::Deserialize;

pub(crate) static MODEL: LazyLock<Model> =
    LazyLock::new(|| toml::from_str(include_str!("../costs.toml")).expect("costs.toml is valid"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Model {
    costs: IndexMap<String, Cost>,
    pub(crate) thesis: IndexMap<String, Published>,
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
    fn only_guesses_vary() {
        let lowest = MODEL.for_bochs(Guesses::Lowest, false);
        assert!(lowest.contains("notification 424 ") && lowest.ends_with("leave-hlt 250"));
        assert!((MODEL.for_bochs(Guesses::Likely, true)).contains("notification 126 "));
    }
}
