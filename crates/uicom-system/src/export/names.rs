//! Names for what an export adds.

use std::collections::BTreeSet;
use std::fmt::Write;

/// A C identifier that resembles `name` and was not yet `taken`.
pub(super) fn fresh(taken: &mut BTreeSet<String>, name: &str) -> String {
    let mut name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| c.is_ascii_digit()) {
        name.insert(0, '_');
    }
    let stem = name.len();
    for number in 2.. {
        if taken.insert(name.clone()) {
            break;
        }
        name.truncate(stem);
        write!(name, "_{number}").expect("a String grows");
    }
    name
}
