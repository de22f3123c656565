//! Following a Cargo build, and explaining the errors that come of having no operating system.

use std::collections::BTreeSet;
use std::io::{self, BufReader, IsTerminal};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use cargo_metadata::diagnostic::Diagnostic;
use cargo_metadata::{Artifact, CompilerMessage, Message};

/// Runs a Cargo build, and gives the executables that it made. `what` names it in an error.
///
/// `advise` may have something to add to each of the compiler's messages.
pub(crate) fn executables(
    command: &mut Command,
    for_rustc: &[&str],
    what: &str,
    advise: impl Fn(&CompilerMessage) -> Option<String>,
) -> Result<Vec<Artifact>> {
    // On a terminal Cargo's progress bar says what is going on. In a log it is mostly "Finished".
    let (options, clear_line): (&[_], _) = match io::stderr().is_terminal() {
        true => (
            &["--message-format=json-diagnostic-rendered-ansi"],
            "\r\x1b[K",
        ),
        false => (&["--message-format=json", "--quiet"], ""),
    };
    command.args(options);
    if !for_rustc.is_empty() {
        command.arg("--").args(for_rustc);
    }
    command.stdout(Stdio::piped()).stderr(Stdio::inherit());
    let mut cargo = command.spawn().context("cannot run cargo")?;
    let output = BufReader::new(cargo.stdout.take().context("cannot hear cargo")?);
    let (mut artifacts, mut shown, mut advice) = (Vec::new(), BTreeSet::new(), String::new());
    for message in Message::parse_stream(output).map_while(Result::ok) {
        match message {
            Message::CompilerArtifact(artifact) if artifact.executable.is_some() => {
                artifacts.push(artifact);
            }
            Message::CompilerMessage(message) => {
                // A library and its tests give the same warnings.
                let text = message.message.rendered.clone().unwrap_or_default();
                if shown.insert(text.clone()) {
                    eprint!("{clear_line}{text}");
                }
                let more = advise(&message).filter(|more| !advice.contains(more));
                advice.extend(more.map(|more| format!("\n{more}")));
            }
            _ => {}
        }
    }
    ensure!(cargo.wait()?.success(), "cannot compile {what}{advice}");
    Ok(artifacts)
}

/// What to do about `message`, if it is an error that a program would not have on Linux.
pub(crate) fn advice_for_sel4(message: &CompilerMessage) -> Option<String> {
    let Diagnostic {
        message: title,
        children,
        ..
    } = &message.message;
    if message.target.name == "getrandom" && title.contains("target is not supported") {
        return Some(NO_GENERATOR.into());
    }
    if !title.starts_with("linking with") {
        return None;
    }
    let notes = children.iter().map(|note| note.message.as_str());
    advice_for_linker(&Vec::from_iter(notes).join("\n"))
}

const NO_GENERATOR: &str = "\
    getrandom has no generator that is known to exist on this processor\n\
    help: if it has Arm's RNDR, add \"-Ctarget-feature=+rand\" to `rustflags` in \
    [workspace.metadata.uicom]; otherwise give getrandom a custom backend";

fn advice_for_linker(output: &str) -> Option<String> {
    let symbols = undefined_symbols(output);
    let has = |name: &str| symbols.contains(name);
    if has("_embassy_time_now") || has("_embassy_time_schedule_wake") {
        return Some("help: turn on the feature `embassy-time` of uicom-pd".into());
    }
    // These are what getrandom 0.2 lacks, on a target for Linux and on one for no system.
    if has("__getrandom_custom") || has("syscall") && output.contains("getrandom") {
        return Some("help: for getrandom 0.2, turn on the feature `getrandom` of uicom-pd".into());
    }
    let is_of_c = |symbol: &&str| !symbol.contains("::") && !symbol.starts_with("__getrandom");
    let names = symbols.into_iter().filter(is_of_c);
    let names = Vec::from_iter(names.map(|symbol| format!("`{symbol}`"))).join(", ");
    (!names.is_empty()).then(|| {
        format!(
            "nothing defines {names}: a protection domain has no C library and no Linux under it\n\
             help: the linker's message says what refers to each. If that is a crate, try it with \
             `default-features = false`. If it is C, define the function in C or Rust; only memcpy, \
             memmove, memset, memcmp, bcmp and strlen are provided"
        )
    })
}

/// Reads LLD's words, and those of GNU's linkers.
fn undefined_symbols(output: &str) -> BTreeSet<&str> {
    let symbols = output.lines().filter_map(|line| {
        let (_, symbol) = (line.split_once("undefined symbol: "))
            .or_else(|| line.split_once("undefined reference to "))?;
        Some(symbol.trim().trim_matches(['`', '\'']))
    });
    symbols.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_of_the_c_library_are_named_whatever_the_linker() {
        let output = "rust-lld: error: undefined symbol: malloc\n>>> referenced by a.c\n\
                      a.c:(.text+0x9): undefined reference to `fopen'\n";
        let advice = advice_for_linker(output).unwrap();
        assert!(advice.starts_with("nothing defines `fopen`, `malloc`: "));
    }

    #[test]
    fn a_missing_feature_is_named() {
        let advice = |output| advice_for_linker(output).unwrap();
        let old = "undefined symbol: syscall\n>>> getrandom-1.o\nundefined symbol: poll";
        assert!(advice(old).contains("feature `getrandom`"));
        assert!(advice("undefined symbol: syscall").contains("no C library"));
        assert!(advice("undefined symbol: _embassy_time_now").contains("`embassy-time`"));
    }

    #[test]
    fn other_failures_of_the_linker_get_no_advice() {
        assert_eq!(advice_for_linker("error: duplicate symbol: main"), None);
    }
}
