//! Backtraces, in terms of the source.

use std::env;
use std::path::Path;

use crate::image::Image;
use crate::symbols::{Place, Symbols};

/// How the functions start that lie above every panic and below every `main`, and so say nothing.
const PLUMBING: &[&str] = &[
    "<alloc::boxed::Box<dyn for<'a, 'b> core::ops::function::Fn<(&'a std::panic::PanicHookInfo",
    "__rustc::rust_begin_unwind",
    "__uicom_main",
    "_start",
    "core::option::expect_failed",
    "core::option::unwrap_failed",
    "core::panicking::",
    "core::result::unwrap_failed",
    "std::panicking::",
    "std::sys::backtrace::",
    "uicom_host::process::",
    "uicom_pd::arch::",
    "uicom_pd::runtime::constructors::",
    "uicom_pd::runtime::end",
    "uicom_pd::runtime::panic::",
    "uicom_pd::runtime::run",
    "uicom_pd::sys::linux::start",
    "uicom_pd::sys::microkit::start::",
    "uicom_pd::sys::root::start::",
];

/// The lines for one frame: a function and a place for each call that is inlined there.
pub(super) fn frame(image: &Image, pd: &str, depth: u32, address: u64) -> Vec<String> {
    let mut lines = Vec::from_iter((depth == 0).then(|| format!("backtrace of {pd}:")));
    // A return address may belong to the line after the call, or to the next function.
    let places =
        places(image, pd, address.saturating_sub(u64::from(depth > 0))).unwrap_or_default();
    if places.is_empty() {
        lines.push(format!("{depth:4}: {address:#x}"));
    }
    let here = env::current_dir().unwrap_or_default();
    let is_plumbing = |place: &&Place| PLUMBING.iter().any(|name| place.function.starts_with(name));
    let telling = places.iter().filter(|place| !is_plumbing(place));
    for (index, place) in telling.enumerate() {
        let label = if index == 0 {
            format!("{depth}:")
        } else {
            String::new()
        };
        lines.push(format!("{label:>5} {}", place.function));
        if let Some((file, line)) = &place.source {
            let file = Path::new(file);
            let file = file.strip_prefix(&here).unwrap_or(file);
            lines.push(format!("          at {}:{line}", file.display()));
        }
    }
    lines
}

fn places(image: &Image, pd: &str, address: u64) -> Option<Vec<Place>> {
    let (_, elf) = image.programs().find(|&(name, _)| name == pd)?;
    Symbols::new(elf).ok()?.places(address).ok()
}
