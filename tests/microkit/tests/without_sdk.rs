//! As much of a build for Microkit as needs no SDK.

use cargo_uicom::{Platform, Project};
use uicom_system::board::{Arch, Board, Config};

/// The build compiles the runtime and the supervisor, checks each program as Microkit will load it,
/// and generates the system file.
#[test]
fn programs_and_the_supervisor_build_for_x86_64() {
    let project = Project::containing(env!("CARGO_MANIFEST_DIR")).unwrap();
    let mut suite = project.guest("outside::microkit::scheduling").unwrap();
    suite.set_platform(Platform::Microkit(Board {
        name: "x86_64_generic".into(),
        sdk: None,
        configs: vec![Config::permissive(Arch::X86_64, 1)],
    }));
    let image = project.build(&suite).unwrap();
    // The supervisor, and the four of the system file.
    assert_eq!(image.programs().count(), 5);
}
