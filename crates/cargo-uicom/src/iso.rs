//! Boot images, with GRUB as their loader.

use std::collections::BTreeSet;
use std::fs;
use std::path::{self, Path};

use anyhow::{Context, Result, ensure};

use crate::files::{KERNEL_FILE, MICROKIT_DIRECTORY, MODULE_FILE};
use crate::image::Image;
use crate::process::{self, command};
use crate::setup::cache::{Cache, Workshop, entry_name};
use crate::setup::grub::{BIOS_MODULES, HYBRID_NEEDS};
use crate::setup::packages;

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
        let script = format!("insmod all_video\n{}", fill(tree.path())?);
        fs::create_dir(tree.path().join("boot/grub"))?;
        fs::write(tree.path().join("boot/grub/grub.cfg"), script)?;

        // An older image stays until the new one is whole.
        let whole = path::absolute(iso)?;
        let beside = tempfile::tempdir_in(whole.parent().unwrap_or(&whole));
        let beside = beside.with_context(|| format!("cannot write {name}"))?;
        let mut grub = command("grub-mkrescue");
        grub.args(["--fonts=", "--locales=", "--themes=", "--output=new.iso"]);
        process::output(grub.arg(tree.path()).current_dir(&beside))?;
        fs::rename(beside.path().join("new.iso"), iso)
            .with_context(|| format!("cannot write {name}"))
    }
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

    let (from, to) = (Path::new(BIOS_MODULES), shop.product.join("i386-pc"));
    fs::create_dir(&to)?;
    let dependencies = fs::read_to_string(from.join("moddep.lst"))?;
    let (mut copied, mut wanted) = (BTreeSet::new(), vec!["multiboot"]);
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
