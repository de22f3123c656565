//! The tool as users get it: installed from git or from packages, in a project that it made.
//!
//! The harness is our own so that the tests can share installations, and yet remove them.

mod everyday;
mod failures;
mod frozen;
mod shipping;
mod tracing;
mod transcript;
mod tutorial;
mod user;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use libtest_mimic::{Arguments, Trial};

use user::Users;

type Test = (&'static str, fn(&Users) -> Result<()>);

/// A second installation compiles the tool and every library again.
const LONG: [&str; 1] = ["a_tool_installed_from_packages_needs_no_checkout"];

/// Lists functions under their own names.
macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        pub(crate) const TESTS: &[crate::Test] = &[$((stringify!($test), $test)),*];
    };
}
pub(crate) use tests;

fn main() -> Result<ExitCode> {
    let users = Arc::new(Users::new()?);
    let trials = [
        everyday::TESTS,
        failures::TESTS,
        frozen::TESTS,
        shipping::TESTS,
        tracing::TESTS,
        tutorial::TESTS,
    ]
    .concat()
    .into_iter()
    .map(|(name, test)| {
        let users = Arc::clone(&users);
        Trial::test(name, move || {
            test(&users).map_err(|error| format!("{error:#}").into())
        })
        .with_ignored_flag(LONG.contains(&name))
    });
    Ok(libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code())
}
