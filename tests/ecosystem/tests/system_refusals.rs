//! What the build refuses, though Cargo or the system file alone would not show it.

use std::fs;
use std::path::Path;

use cargo_uicom::{Image, Project};

fn pd(name: &str, program: &str) -> String {
    format!(
        r#"<protection_domain name="{name}"><program_image path="{program}.elf" /></protection_domain>"#
    )
}

fn build(directory: &Path, contents: &str) -> Result<Image, String> {
    let file = directory.join("test.system");
    fs::write(&file, format!("<system>{contents}</system>")).unwrap();
    let project = Project::containing(env!("CARGO_MANIFEST_DIR")).unwrap();
    let suite = project.guest(file.to_str().unwrap()).unwrap();
    project.build(&suite).map_err(|error| format!("{error:#}"))
}

fn refusal_of(program: &str) -> String {
    build(tempfile::tempdir().unwrap().path(), &pd("a", program)).unwrap_err()
}

#[test]
fn a_raw_linux_system_call_is_refused_with_its_crate() {
    let error = refusal_of("ecosystem-linux-call");
    assert!(error.contains("makes a Linux system call"), "{error}");
    assert!(error.contains("in rustix::"), "{error}");
}

#[test]
fn a_symbol_of_the_c_library_is_explained() {
    let error = refusal_of("ecosystem-c-library");
    let expected = "nothing defines `getpid`: a protection domain has no C library";
    assert!(error.contains(expected), "{error}");
}

#[test]
fn a_client_that_disagrees_is_refused_even_if_prebuilt() {
    let directory = tempfile::tempdir().unwrap();
    let with = |client, attribute| {
        let pds = pd("client", client) + &pd("server", "ecosystem-server");
        let client = format!(r#"<client pd="client" {attribute} />"#);
        let service = format!(r#"<service name="sensor" server="server">{client}</service>"#);
        build(directory.path(), &(pds + &service))
    };
    let meant = with("ecosystem-old-client", r#"check_interface="false""#).unwrap();
    let (_, program) = meant.programs().find(|one| one.0 == "client").unwrap();
    fs::write(directory.path().join("prebuilt.elf"), program).unwrap();
    for client in ["ecosystem-old-client", "prebuilt"] {
        let error = with(client, "").unwrap_err();
        let expected = "`Sensor::read`, the result, field `celsius`: the first has `i16`";
        assert!(error.contains(expected), "{error}");
    }
}
