//! Finding a board in the user's Microkit SDK.

use std::fs;
use std::path::{self, Path};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use uicom_plan::microkit::Labels;
use uicom_system::board::{Arch, Board, Config};

/// The release that has been run. The layout of a protection domain's capabilities is no promise
/// of Microkit's, so only releases that differ in their last number are trusted to share it.
const VERSION: &str = "2.3";
const RELEASES: &str = "https://github.com/seL4/microkit/releases";
/// A debug kernel says why a system did not boot, where a release kernel is silent.
const PREFERRED: [&str; 4] = ["debug", "smp-debug", "release", "smp-release"];

/// The board `name` of the SDK in the directory `sdk`. Each system gets the first configuration that
/// has its cores: of the list `config`, or else of `debug,smp-debug,release,smp-release`.
pub fn microkit_board(sdk: &Path, name: &str, config: Option<&str>) -> Result<Board> {
    let boards = boards(sdk)?;
    ensure!(
        boards.iter().any(|board| board == name),
        "the SDK at {} has no board {name:?}; it has: {}",
        sdk.display(),
        boards.join(", ")
    );
    let directory = sdk.join("board").join(name);
    let present = folders(&directory)?;
    let is_present = |name: &&str| present.iter().any(|folder| folder == name);
    let mut names = Vec::from_iter(config.into_iter().flat_map(|list| list.split(',')));
    if names.is_empty() {
        names.extend(PREFERRED.into_iter().filter(is_present));
    }
    ensure!(
        !names.is_empty() && names.iter().all(is_present),
        "the board {name} has no configuration {:?}; give --config one of: {}",
        config.unwrap_or(PREFERRED[0]),
        present.join(", ")
    );
    let read = |name: &&str| {
        let directory = directory.join(name);
        read_config(&directory, name)
            .with_context(|| format!("the SDK is damaged at {}", directory.display()))
    };
    Ok(Board {
        name: name.into(),
        sdk: Some(path::absolute(sdk)?),
        configs: names.iter().map(read).collect::<Result<_>>()?,
    })
}

/// What to tell a user who has named no SDK.
pub(crate) fn no_sdk() -> anyhow::Error {
    anyhow::anyhow!(
        "Microkit needs its SDK. Unpack version {VERSION} from {RELEASES}, and name its \
             directory with --sdk or MICROKIT_SDK"
    )
}

/// What to tell a user who has named no board.
pub(crate) fn no_board(sdk: &Path) -> anyhow::Error {
    let choose = |boards: Vec<_>| {
        anyhow::anyhow!(
            "Microkit needs a --board; the SDK has: {}",
            boards.join(", ")
        )
    };
    boards(sdk).map_or_else(|error| error, choose)
}

/// Checks that `sdk` is one that this tool knows, and gives the names of its boards.
fn boards(sdk: &Path) -> Result<Vec<String>> {
    let place = sdk.display();
    ensure!(
        sdk.join("bin/microkit").is_file(),
        "{place} is not a Microkit SDK: it has no bin/microkit. Unpack version {VERSION} from {RELEASES}"
    );
    let version = fs::read_to_string(sdk.join("VERSION"));
    let version = version.with_context(|| format!("cannot read {place}/VERSION"))?;
    let version = version.trim_start_matches('\u{feff}').trim();
    let patch = version
        .strip_prefix(VERSION)
        .and_then(|rest| rest.strip_prefix('.'));
    ensure!(
        patch.is_some_and(|patch| patch.parse::<u32>().is_ok()),
        "the SDK at {place} is Microkit {version:?}, and uicom has been tried only with {VERSION}. \
         Get that from {RELEASES}"
    );
    folders(&sdk.join("board"))
}

fn folders(directory: &Path) -> Result<Vec<String>> {
    let entries = fs::read_dir(directory);
    let entries = entries.with_context(|| format!("cannot read {}", directory.display()))?;
    let folders = entries.flatten().filter(|entry| entry.path().is_dir());
    let mut names =
        Vec::from_iter(folders.filter_map(|entry| entry.file_name().into_string().ok()));
    names.sort();
    Ok(names)
}

fn read_config(directory: &Path, name: &str) -> Result<Config> {
    let kernel = json(directory, "include/kernel/gen_config.json")?;
    let addresses = json(directory, "address_space_constants.json")?;
    let labels = json(directory, "invocations_all.json")?;
    let is_on = |key: &str| kernel[key] == true;
    let number = |key: &str| {
        let number = kernel[key]
            .as_str()
            .and_then(|text| text.parse::<u64>().ok());
        number.with_context(|| format!("the kernel's configuration has no {key}"))
    };
    let top = addresses["vspace_user_top"].as_u64();
    let top = top.filter(|top| (1 << 32..1 << 63).contains(top));
    Ok(Config {
        name: name.into(),
        arch: match kernel["SEL4_ARCH"].as_str() {
            Some("aarch64") => Arch::Aarch64,
            Some("riscv64") => Arch::Riscv64,
            Some("x86_64") => Arch::X86_64,
            _ => bail!("its architecture is {}", kernel["SEL4_ARCH"]),
        },
        cores: number("MAX_NUM_NODES")?.clamp(1, u8::MAX.into()) as u8,
        user_end: top.context("it does not say where user addresses end")? + 1,
        prints: is_on("PRINTING"),
        hypervisor: is_on("ARM_HYPERVISOR_SUPPORT") || is_on("VTX"),
        iommu: is_on("IOMMU"),
        smc: is_on("ALLOW_SMC_CALLS"),
        domains: number("NUM_DOMAINS")?,
        schedule_len: number("NUM_DOMAIN_SCHEDULES")?,
        labels: Labels::new(|name| labels[name].as_u64()),
        clock_hz: (!is_on("ARCH_X86"))
            .then(|| number("TIMER_FREQUENCY"))
            .transpose()?,
        user_timer: is_on("EXPORT_PTMR_USER"),
        is_qemu: is_on("PLAT_QEMU_ARM_VIRT") || is_on("PLAT_QEMU_RISCV_VIRT"),
    })
}

fn json(directory: &Path, file: &str) -> Result<Value> {
    let read = || anyhow::Ok(serde_json::from_slice(&fs::read(directory.join(file))?)?);
    read().with_context(|| format!("cannot read {file}"))
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    /// The files that are read to choose a kernel, for one board with these configurations.
    fn sdk(version: &str, configs: &[(&str, u8)]) -> TempDir {
        let sdk = TempDir::new().unwrap();
        let write = |file: &str, text: &str| {
            let path = sdk.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        write("bin/microkit", "");
        write("VERSION", version);
        for (name, cores) in configs {
            let kernel = format!(
                r#"{{"SEL4_ARCH": "riscv64", "MAX_NUM_NODES": "{cores}", "NUM_DOMAINS": "1",
                    "NUM_DOMAIN_SCHEDULES": "2", "TIMER_FREQUENCY": "1000"}}"#
            );
            write(
                &format!("board/b/{name}/include/kernel/gen_config.json"),
                &kernel,
            );
            write(&format!("board/b/{name}/invocations_all.json"), "{}");
            let addresses = r#"{"vspace_user_top": 274877902847}"#;
            write(
                &format!("board/b/{name}/address_space_constants.json"),
                addresses,
            );
        }
        sdk
    }

    #[test]
    fn the_configuration_has_the_cores_that_the_system_names() {
        let sdk = sdk(
            "2.3.1\r\n",
            &[("debug", 1), ("release", 1), ("smp-release", 4)],
        );
        let chosen = |config, cores| {
            let board = microkit_board(sdk.path(), "b", config).unwrap();
            board.config(cores, false).name.clone()
        };
        assert_eq!(chosen(None, 1), "debug");
        assert_eq!([chosen(None, 2), chosen(None, 5)], ["smp-release"; 2]);
        assert_eq!(chosen(Some("release"), 2), "release");
        assert_eq!(chosen(Some("release,smp-release"), 2), "smp-release");
    }

    #[test]
    fn what_is_missing_is_named_with_the_way_out() {
        let refusal = |sdk: &Path, board, config| {
            format!("{:#}", microkit_board(sdk, board, config).unwrap_err())
        };
        let good = sdk("2.3.0\n", &[("debug", 1)]);
        assert!(refusal(good.path(), "../b", None).ends_with("no board \"../b\"; it has: b"));
        assert!(refusal(good.path(), "b", Some("fast")).ends_with("--config one of: debug"));
        assert!(refusal(&good.path().join("board"), "b", None).contains("not a Microkit SDK"));
        for version in ["2.2.0", "2.30.0", "2.3.0-dev", ""] {
            let other = sdk(version, &[("debug", 1)]);
            assert!(refusal(other.path(), "b", None).contains("tried only with 2.3"));
        }
        fs::remove_dir_all(good.path().join("board/b/debug/include")).unwrap();
        assert!(refusal(good.path(), "b", None).contains("damaged"));
    }
}
