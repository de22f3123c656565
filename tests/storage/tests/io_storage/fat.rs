//! The host's tools make and check the volumes that a guest writes.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use cargo_uicom::Emulator;

const MIB: u64 = 1 << 20;
/// The type of each volume, and where it starts and ends in MiB.
const VOLUMES: [(u8, u64, u64); 2] = [(16, 1, 6), (32, 6, 40)];

#[test]
fn the_hosts_tools_read_the_fat_volumes_that_a_guest_wrote() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = |name| folder.path().join(name);
    let shell = |line: &str| {
        let output = Command::new("sh")
            .args(["-c", line])
            .current_dir(&folder)
            .output()?;
        let said = String::from_utf8([output.stdout, output.stderr].concat())?;
        ensure!(output.status.success(), "{line}: {said}");
        Ok(said)
    };
    let text = String::from_iter((0..700).map(|number| format!("line {number}\n")));
    fs::write(path("host.txt"), &text)?;
    let disk = File::create_new(path("disk"))?;
    disk.set_len(40 * MIB)?;
    shell("printf '1M,5M,0e\\n6M,34M,0c\\n' | /sbin/sfdisk --no-tell-kernel disk")?;
    for (bits, start, end) in VOLUMES {
        let (sector, kib) = (start * 2048, (end - start) * 1024);
        shell(&format!(
            "/sbin/mkfs.fat -F {bits} -s 1 --offset {sector} disk {kib}"
        ))?;
        shell(&format!("mcopy -i disk@@{start}M host.txt ::HOST.TXT"))?;
    }

    let (image, mut machine) = crate::build("fat", Emulator::Qemu, &path("disk"))?;
    // Like one in hardware, this device refuses a driver without VIRTIO_F_ACCESS_PLATFORM.
    let strict = ["-global", "virtio-blk-device.iommu_platform=on"];
    machine.qemu_args.extend(strict.map(Into::into));
    let outcome = image.boot(&machine)?.finish()?;
    outcome.success().context(outcome.text())?;

    for (_, start, end) in VOLUMES {
        let copy = shell(&format!("mcopy -i disk@@{start}M ::OUT/GUEST.TXT -"))?;
        assert_eq!(copy, text.to_uppercase());
        let mut volume = vec![0; ((end - start) * MIB) as usize];
        disk.read_exact_at(&mut volume, start * MIB)?;
        fs::write(path("volume"), volume)?;
        shell("/sbin/fsck.fat -n volume")?;
    }
    Ok(())
}
