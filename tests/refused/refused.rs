//! They are one test, since each test would compile the libraries again.

#[test]
fn bad_services_and_unsound_handlers_and_tasks_do_not_compile() {
    trybuild::TestCases::new().compile_fail("programs/*/*.rs");
}
