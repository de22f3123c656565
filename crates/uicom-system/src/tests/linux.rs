//! What the reader says of a file that is to run on Linux.

use super::*;

/// The errors and warnings for one protection domain with these attributes and children, and more.
fn messages(attributes: &str, inside: &str, beside: &str) -> String {
    let text = format!(
        r#"<system>{beside}<protection_domain name="pd" {attributes}>
           <program_image path="pd.elf" />{inside}</protection_domain></system>"#
    );
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    load(file.path()).unwrap_or_else(|error| panic!("{error}"));
    match Description::load(file.path(), &Platform::Linux) {
        Ok(description) => description.warnings().to_string(),
        Err(errors) => errors.to_string(),
    }
}

#[test]
fn every_device_is_refused_in_the_name_of_linux() {
    let map = r#"<map mr="r" vaddr="0x4000_0000" />"#;
    let region = |more| format!(r#"<memory_region name="r" size="0x1000" {more} />"#);
    let pool = r#"<pool name="p" buffer_size="64" contiguous="true"><member pd="pd" credits="1" /></pool>"#;
    let physical = "physical addresses";
    for (inside, beside, what) in [
        (r#"<ioport id="0" addr="0x70" size="2" />"#, "", "I/O ports"),
        (r#"<irq id="0" pin="8" vector="0" />"#, "", "interrupts"),
        (map, &region(r#"phys_addr="0x1000_0000""#), physical),
        (map, &region(r#"contiguous="true""#), physical),
        ("", pool, physical),
    ] {
        let said = messages("", inside, beside);
        assert!(
            said.contains(&format!("error: on Linux there are no {what}")),
            "{said}"
        );
    }
    assert_eq!(messages("", map, &region(r#"contiguous="false""#)), "");
}

#[test]
fn the_memory_for_an_optional_device_is_accepted() {
    let device = r#"<device name="disk" virtio="block" optional="true" />"#;
    let pool = r#"<pool name="p" buffer_size="64" contiguous="true"><member pd="pd" credits="1" /></pool>"#;
    assert_eq!(messages("", device, pool), "");
}

#[test]
fn a_budget_is_said_to_have_no_effect() {
    let said = messages(r#"budget="1000" period="2000""#, "", "");
    assert!(said.contains("warning: Linux does not limit"), "{said}");
}
