//! The memory that a file needs, and files that no machine could boot.

use std::fs::File;

use uicom_plan::needs::Needs;

use super::*;

fn two_pds(in_first: &str, rest: &str) -> String {
    system([pd("a", in_first), pd("b", ""), rest.into()])
}

/// The least and the most, in MiB.
fn ram(text: String) -> [u64; 2] {
    let needs = Needs::of(parse(text).unwrap().system(), None);
    [needs.least_ram(), needs.most_ram()].map(|bytes| bytes >> 20)
}

fn region_at(address: u64, map: &str) -> String {
    two_pds(
        &format!(r#"<map mr="r" vaddr="0x1000" {map} />"#),
        &format!(r#"<memory_region name="r" size="0x1000" phys_addr="{address}" />"#),
    )
}

#[test]
fn a_small_system_fits_the_smallest_machine() {
    let service = r#"<service name="s" server="a"><client pd="b" /></service>"#;
    assert!(ram(two_pds("", service))[1] < 32);
}

#[test]
fn only_first_connections_count_towards_the_least() {
    let with = |connections| {
        let client = format!(r#"<client pd="b" connections="{connections}" />"#);
        let service = r#"<service name="s" server="a" max_message="0x10_0000" depth="1">"#;
        ram(two_pds("", &format!("{service}{client}</service>")))
    };
    // Each has two rings of 1 MiB, and three such messages at each end.
    let ([none, _], [one, _], [least, most]) = (ram(two_pds("", "")), with(1), with(10));
    assert!((8..=10).contains(&(one - none)), "{one} - {none}");
    assert_eq!(least, one);
    assert!((80..=90).contains(&(most - least)), "{most} - {least}");
}

#[test]
fn a_cached_region_needs_ram_up_to_its_address_and_a_device_needs_none() {
    let least = |address, map| ram(region_at(address, map))[0];
    assert!((1793..1830).contains(&least(0x7001_0000, "")));
    // A PC has no RAM in its fourth gigabyte of addresses.
    assert!((5121..5160).contains(&least(6 << 30, "")));
    assert!(least(0xd000_0000, "") < 32);
    assert!(least(0x7001_0000, r#"cached="false""#) < 32);
    assert!(least(1 << 40, r#"cached="false""#) < 32);
}

#[test]
fn a_region_where_there_can_be_no_ram_for_it_is_refused() {
    assert_says(&error_of(region_at(1 << 40, "")), r#""r" must be RAM"#);
    assert_says(
        &error_of(region_at(0x10_0000, "")),
        r#""r" overlaps the kernel"#,
    );
}

#[test]
fn more_memory_than_the_kernel_can_use_is_refused() {
    let region = |gib: u64| {
        let region = format!(r#"<memory_region name="r" size="{}" />"#, gib << 30);
        two_pds("", &region)
    };
    parse(region(500)).unwrap();
    assert_says(&error_of(region(512)), "the kernel can use at most 510 GiB");
}

#[test]
fn the_root_keeps_two_vectors() {
    let irqs = |count: usize| {
        let irq = |n| {
            format!(
                r#"<irq id="{}" vector="{n}" pcidev="0:1.0" handle="{n}" />"#,
                n % 60
            )
        };
        let (own, childs): (String, String) =
            ((0..60).map(irq).collect(), (60..count).map(irq).collect());
        let child = r#"<protection_domain name="c" id="0"><program_image path="p.elf" />"#;
        two_pds(&format!("{own}{child}{childs}</protection_domain>"), "")
    };
    parse(irqs(106)).unwrap();
    assert_says(&error_of(irqs(107)), "at most 106 interrupts");
}

#[test]
fn regions_with_addresses_are_limited() {
    let regions = |count: u64| {
        let region = |n| {
            format!(
                r#"<memory_region name="r{n}" size="0x1000" phys_addr="{}" />"#,
                n << 24
            )
        };
        two_pds("", &(1..=count).map(region).collect::<String>())
    };
    parse(regions(256)).unwrap();
    assert_says(&error_of(regions(257)), "at most 256 regions");
}

#[test]
fn a_prefill_that_the_kernel_cannot_load_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("data");
    let region = format!(
        r#"<memory_region name="r" prefill_path="{}" />"#,
        path.display()
    );
    let file = File::create(&path).unwrap();
    file.set_len(200 << 20).unwrap();
    parse(two_pds("", &region)).unwrap();
    file.set_len(256 << 20).unwrap();
    assert_says(&error_of(two_pds("", &region)), "that the kernel can load");
}

#[test]
fn a_file_may_name_each_core_that_the_kernel_has() {
    assert_eq!(usize::from(read::LAST_CPU) + 1, uicom_kernel::MAX_CORES);
}
