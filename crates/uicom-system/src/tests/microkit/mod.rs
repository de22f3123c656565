//! Systems for Microkit, without its SDK.

mod generating;
mod reading;

use super::*;
use crate::board::{Arch, Board, Config};

/// A board like QEMU's, with kernels for one core and for four.
fn board(arch: Arch, change: impl Fn(&mut Config)) -> Platform {
    let mut configs = [1, 4].map(|cores| Config::permissive(arch, cores));
    configs.iter_mut().for_each(change);
    Platform::Microkit(Board {
        name: "test".into(),
        sdk: None,
        configs: configs.into(),
    })
}

fn parse_for(platform: &Platform, text: &str) -> Result<Description, String> {
    let source = Source::from_bytes(Path::new("test.system"), text.as_bytes()).unwrap();
    read::read(source, platform).map_err(|error| error.to_string())
}

/// A fixture's text, and the architecture that it is for.
fn fixture(name: &str) -> (String, Arch) {
    let text = fs::read_to_string(format!("fixtures/microkit/{name}.system")).unwrap();
    (
        text,
        if name == "pc" {
            Arch::X86_64
        } else {
            Arch::Aarch64
        },
    )
}
