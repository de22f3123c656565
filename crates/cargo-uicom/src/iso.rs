//! Boot images, with GRUB as their loader.

use std::collections::BTreeSet;
use std::fs;
use std::path::{self, Path};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::files::{KERNEL_FILE, MICROKIT_DIRECTORY, MODULE_FILE};
use crate::image::Image;
use crate::process::{self, command};
use crate::setup::cache::{Cache, Workshop, entry_name};
use crate::setup::grub::{BIOS_MODULES, HYBRID_NEEDS, UEFI_MODULES};
use crate::setup::packages;

/// Every time in an image is the start of 2000, so that it depends on its contents alone.
const EPOCH: &str = "946684800";
/// What GRUB's script uses.
const HYBRID_MODULES: [&str; 6] = [
    "normal",
    "all_video",
    "multiboot2",
    "serial",
    "terminal",
    "terminfo",
];
/// A CD for a BIOS and for UEFI, which is also a disk for both. The boot sector's file follows.
const HYBRID_OPTIONS: &str = "-as mkisofs -quiet -rational-rock \
    -b boot/grub/bios.img -no-emul-boot -boot-load-size 4 -boot-info-table --grub2-boot-info \
    --efi-boot efi.img -efi-boot-part --efi-boot-image --protective-msdos-label --grub2-mbr";

impl Image {
    /// Writes a file that boots by BIOS or UEFI, from a CD or a USB stick.
    pub fn write_iso(&self, iso: &Path) -> Result<()> {
        // GRUB's own errors should reach the console too, without escape sequences.
        let port = self.console().base;
        let serial = format!(
            "serial --port={port:#x} --speed=115200\nterminfo serial dumb\n\
             terminal_output --append serial\n"
        );
        self.write_hybrid(iso, |tree| Ok(serial + &self.add_to(tree, "boot")?))
    }

    /// Like [`Image::write_iso`], for several images under these titles. A menu offers them, on the
    /// screen and on the first one's serial port, and boots the first after half a minute.
    #[doc(hidden)]
    pub fn write_menu_iso(entries: &[(&str, &Image)], iso: &Path) -> Result<()> {
        let (_, first) = entries.first().context("a menu needs an entry")?;
        first.write_hybrid(iso, |tree| {
            let mut script = format!(
                "serial --port={:#x} --speed=115200\nterminal_input --append serial\n\
                 terminal_output --append serial\nset timeout=30\n",
                first.console().base
            );
            for (number, (title, image)) in (1..).zip(entries) {
                let commands = image.add_to(tree, &format!("boot/{number}"))?;
                let title = title.replace('\'', r"'\''");
                let key = (number < 10).then(|| format!("--hotkey={number}"));
                let key = key.unwrap_or_default();
                script += &format!("menuentry '{number}: {title}' {key} {{\n{commands}}}\n");
            }
            Ok(script)
        })
    }

    /// Puts its files in a directory of `tree`, and gives GRUB's commands to boot them.
    fn add_to(&self, tree: &Path, directory: &str) -> Result<String> {
        ensure!(
            !self.boot_files().is_empty(),
            "a system for Linux has nothing to boot"
        );
        self.write_to(&tree.join(directory))?;
        if self.microkit().is_some() {
            fs::remove_dir_all(tree.join(directory).join(MICROKIT_DIRECTORY))?;
        }
        Ok(format!(
            "multiboot2 /{directory}/{KERNEL_FILE} {}\nmodule2 /{directory}/{MODULE_FILE}\nboot\n",
            self.arguments()
        ))
    }

    /// `fill` writes the files into a tree, and gives GRUB's script.
    fn write_hybrid(&self, iso: &Path, fill: impl FnOnce(&Path) -> Result<String>) -> Result<()> {
        ensure!(
            self.boot_files().contains(&KERNEL_FILE),
            "only x86-64 boots from an ISO; `cargo uicom build` writes this board's image"
        );
        let name = iso.display();
        let is_special = iso.metadata().is_ok_and(|existing| !existing.is_file());
        ensure!(
            !is_special,
            "{name} is not a plain file; write an image, then copy that to a device"
        );
        packages::ensure(&Cache::of_user()?, HYBRID_NEEDS)?;
        fs::create_dir_all(&self.directory)?;
        let tree = tempfile::tempdir_in(&self.directory)?;
        let modules = HYBRID_MODULES.map(|name| format!("insmod {name}\n"));
        let script = modules.concat() + &fill(tree.path())?;
        fs::create_dir(tree.path().join("boot/grub"))?;
        fs::write(tree.path().join("boot/grub/grub.cfg"), script)?;
        add_loaders(tree.path())?;

        // An older image stays until the new one is whole.
        let whole = path::absolute(iso)?;
        let beside = tempfile::tempdir_in(whole.parent().unwrap_or(&whole));
        let beside = beside.with_context(|| format!("cannot write {name}"))?;
        let mut xorriso = timeless("xorriso");
        xorriso.args(HYBRID_OPTIONS.split_whitespace());
        xorriso.arg(Path::new(BIOS_MODULES).join("boot_hybrid.img"));
        xorriso.args(["--set_all_file_dates", &format!("={EPOCH}")]);
        xorriso.args(["-o", "new.iso"]).arg(tree.path());
        process::output(xorriso.current_dir(&beside))?;
        fs::rename(beside.path().join("new.iso"), iso)
            .with_context(|| format!("cannot write {name}"))
    }
}

/// A command that stamps what it makes with [`EPOCH`].
fn timeless(program: &str) -> Command {
    let mut command = command(program);
    command.envs([("SOURCE_DATE_EPOCH", EPOCH), ("TZ", "UTC")]);
    command
}

/// Adds GRUB to a tree that has all else. `grub-mkrescue` would, but it marks an image with the time.
fn add_loaders(tree: &Path) -> Result<()> {
    // UEFI starts the loader from a volume of its own, so it has to search for the tree, and must not
    // find another image's.
    let mark = format!("/boot/{}", hash_of(tree)?);
    fs::write(tree.join(&mark[1..]), "")?;
    for modules in [BIOS_MODULES, UEFI_MODULES] {
        copy_modules(modules, &HYBRID_MODULES, &tree.join("boot/grub"))?;
    }
    let work = tempfile::tempdir()?;
    let run = |program, options: &str, paths: &[&Path]| {
        let mut command = timeless(program);
        command.args(options.split_whitespace()).args(paths);
        process::output(command.current_dir(&work)).map(drop)
    };
    let bios = "--format=i386-pc-eltorito --prefix=/boot/grub biosdisk iso9660 --output";
    run("grub-mkimage", bios, &[&tree.join("boot/grub/bios.img")])?;

    let search = format!("search.file {mark} root\nset prefix=($root)/boot/grub\n");
    fs::write(work.path().join("script"), search)?;
    fs::create_dir_all(work.path().join("efi/boot"))?;
    let uefi = "--format=x86_64-efi --prefix=/boot/grub --config=script \
        --output=efi/boot/bootx64.efi iso9660 search_fs_file";
    run("grub-mkimage", uefi, &[])?;
    run("mformat", "-C -f 1440 -N 1 -i efi.img ::", &[])?;
    run("mcopy", "-s -i efi.img efi ::", &[])?;
    fs::copy(work.path().join("efi.img"), tree.join("efi.img"))?;
    Ok(())
}

/// A name for all that is in `path`.
fn hash_of(path: &Path) -> Result<String> {
    if path.is_file() {
        return Ok(format!("{:x}", Sha256::digest(fs::read(path)?)));
    }
    let entries = fs::read_dir(path)?.map(|entry| hash_of(&entry?.path()));
    let hashes: BTreeSet<_> = entries.collect::<Result<_>>()?;
    Ok(entry_name("image", hashes.iter().map(String::as_str)))
}

/// Turns `directory`, which holds the image's files, into a CD that only a BIOS boots.
///
/// Its loader has nothing to look for, so an emulator spends few steps on it.
pub(crate) fn write_for_bios(image: &Image, directory: &Path, iso: &Path) -> Result<()> {
    // Microkit's kernel does not boot if its module lies below it.
    let quirk = image
        .microkit()
        .map_or("", |_| "--quirk-modules-after-kernel ");
    let script = format!(
        "insmod multiboot\nmultiboot {quirk}/{KERNEL_FILE} {}\nmodule /{MODULE_FILE}\nboot\n",
        image.arguments()
    );
    let name = entry_name("grub", [script.as_str()]);
    let loader =
        Cache::of_user()?.get_or_make(&name, "a boot loader", |shop| make_loader(shop, &script))?;
    let mut xorriso = command("xorriso");
    xorriso.args([
        "-as",
        "mkisofs",
        "-quiet",
        "-rational-rock",
        "-b",
        "grub.img",
    ]);
    xorriso.args([
        "-no-emul-boot",
        "-boot-load-size",
        "4",
        "-boot-info-table",
        "-o",
    ]);
    xorriso
        .arg(iso)
        .arg(loader)
        .args([KERNEL_FILE, MODULE_FILE]);
    process::output(xorriso.current_dir(directory)).map(drop)
}

/// GRUB's core is always compressed, and unpacking it is most of a boot on Bochs. So the core holds
/// only what reads the CD, and the other modules lie beside it.
fn make_loader(shop: &Workshop, script: &str) -> Result<()> {
    fs::write(shop.scratch.join("script"), script)?;
    let mut grub = command("grub-mkimage");
    grub.args([
        "--format=i386-pc-eltorito",
        "--prefix=/",
        "--config=script",
        "--output",
    ]);
    grub.arg(shop.product.join("grub.img"))
        .args(["biosdisk", "iso9660"]);
    shop.log.run(grub.current_dir(&shop.scratch))?;

    copy_modules(BIOS_MODULES, &["multiboot"], &shop.product)
}

/// Copies modules of GRUB, and those that they need, to their platform's folder under `prefix`.
fn copy_modules(from: &str, modules: &[&str], prefix: &Path) -> Result<()> {
    let from = Path::new(from);
    let to = prefix.join(from.file_name().unwrap_or_default());
    fs::create_dir(&to)?;
    let dependencies = fs::read_to_string(from.join("moddep.lst"))?;
    let (mut copied, mut wanted) = (BTreeSet::new(), modules.to_vec());
    while let Some(module) = wanted.pop() {
        if copied.insert(module) {
            let file = format!("{module}.mod");
            fs::copy(from.join(&file), to.join(&file))?;
            let needed = dependencies
                .lines()
                .find_map(|line| line.strip_prefix(module)?.strip_prefix(':'));
            wanted.extend(needed.unwrap_or_default().split_whitespace());
        }
    }
    Ok(())
}
