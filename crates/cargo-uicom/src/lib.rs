//! Builds uicom systems and boots them on emulators: the library behind `cargo uicom`.
//!
//! A host test that talks to a guest finds its [`Project`], builds a [`Suite`] into an [`Image`],
//! boots that on a [`Machine`], and follows the [`Run`] to its [`Outcome`]:
//!
//! ```no_run
//! use cargo_uicom::{Emulator, Project};
//!
//! let project = Project::containing(env!("CARGO_MANIFEST_DIR"))?;
//! let suite = project.guest("kv")?;
//! let image = project.build(&suite)?;
//! let mut run = image.boot(&suite.machine(Emulator::Bochs))?;
//! println!("{}", run.wait_for("steps per call")?);
//! run.finish()?.success()?;
//! # anyhow::Ok(())
//! ```
//!
//! Errors are [`anyhow`]'s, written for a person to read; their words may change. What these pages
//! do not show is not API, and neither are the implementations of `clap`'s and `serde`'s traits.

mod build;
#[doc(hidden)]
pub mod cli;
mod commands;
mod compile;
mod files;
mod gdb;
mod image;
mod iso;
mod launch;
mod machine;
mod microkit;
mod options;
mod origin;
mod package;
mod process;
#[doc(hidden)]
pub mod profile;
mod progress;
mod project;
mod run;
mod sdk;
mod setup;
mod signals;
mod suite;
mod symbol_files;
mod symbols;
mod test;
mod trace;

pub use image::Image;
pub use machine::{Card, Emulator, Forward, Machine, Medium, Network, Reach};
pub use project::Project;
pub use run::{Ending, GuestTest, Keyboard, Metric, Outcome, Run};
pub use suite::Suite;
pub use uicom_kernel::{Config as KernelConfig, Profile as KernelProfile};

// For this repository's benchmarks and tests of the kernel.
#[doc(hidden)]
pub use {
    sdk::microkit_board,
    setup::{build_kernel, kernel::Kernel},
    symbols::{Place, Symbols},
    uicom_system::Platform,
};
