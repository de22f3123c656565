//! Programs as a C compiler and its linker make them.

use std::fs;
use std::process::Command;

use uicom_plan::image::Contents;

use super::*;

const STACK_SIZE: u64 = 0x1_0000;
const START: &str = "void _start(void) { for (;;); }\n";
const CONSTRUCTOR: &str = "volatile int n; __attribute__((constructor)) void f(void) { n++; }";
/// Where an ELF header has its byte order, its machine and its entry point, and where it ends.
const BYTE_ORDER: usize = 5;
const MACHINE: usize = 18;
const ENTRY: usize = 24;
const FIRST_HEADER: usize = 64;
const HEADER_SIZE: usize = 56;

fn built(source: &str, arguments: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.c"), [START, source].concat()).unwrap();
    let mut gcc = Command::new("gcc");
    gcc.args(["-nostdlib", "-fno-stack-protector", "a.c", "-o", "a.out"]);
    gcc.args(arguments.split_whitespace()).current_dir(&folder);
    let output = gcc.output().unwrap();
    assert!(output.status.success(), "{}", output.stderr.escape_ascii());
    fs::read(folder.path().join("a.out")).unwrap()
}

fn verdict(program: &[u8]) -> String {
    let checked = parse(program).and_then(|elf| check(&elf, &elf, STACK_SIZE));
    checked.map_or_else(|refusal| refusal.cause, |()| "accepted".into())
}

#[track_caller]
fn assert_verdict(source: &str, arguments: &str, expected: &str) {
    let verdict = verdict(&built(source, arguments));
    assert!(verdict.contains(expected), "{verdict}");
}

fn in_section(name: &str) -> String {
    format!("void g(void) {{}} __attribute__((section({name:?}), used)) void (*p)(void) = g;")
}

fn stamped(version: &str) -> String {
    format!(
        "__asm__(\".pushsection {VERSION_SECTION},\\\"a\\\"; .ascii \\\"{version}\\\"; .popsection\");"
    )
}

#[test]
fn what_needs_nothing_of_a_loader_is_accepted() {
    for arguments in ["", "-s", "-g -Wl,--emit-relocs", "-z stack-size=0x10000"] {
        assert_verdict("", &format!("-static {arguments}"), "accepted");
    }
    let entry = "__attribute__((section(\".init\"))) void reset(void) { for (;;); }";
    assert_verdict(entry, "-static -e reset", "accepted");
}

#[test]
fn constructors_and_destructors_need_code_that_runs_them() {
    for (table, _) in TABLES {
        let listed = in_section(&format!(".{table}"));
        let refusal = format!("nothing would run the functions in \".{table}\"");
        assert_verdict(&listed, "-static", &refusal);
        let own_start = format!(
            "{listed} extern char __{table}_start[], __{table}_end[];
            long size(void) {{ return __{table}_end - __{table}_start; }}"
        );
        assert_verdict(&own_start, "-static", "accepted");
        let astray = format!(
            "{own_start} __asm__(\".pushsection .astray,\\\"aw\\\",@{table}; .quad g; .popsection\");"
        );
        assert_verdict(&astray, "-static", "functions in \".astray\"");
    }
    let with_runtime = stamped(env!("CARGO_PKG_VERSION")) + CONSTRUCTOR;
    assert_verdict(&with_runtime, "-static -s", "accepted");
}

#[test]
fn older_kinds_of_constructor_are_refused() {
    for name in [".init", ".fini"] {
        let code = format!("__attribute__((section({name:?}))) void g(void) {{}}");
        assert_verdict(&code, "-static", &format!("run what is in {name:?}"));
    }
    // LLD leaves these as they are. This linker would move them to the arrays, so rename them after.
    for name in [".ctors", ".dtors"] {
        let mut program = built(&in_section(".xxxxx"), "-static");
        let at = program.windows(6).position(|bytes| bytes == b".xxxxx");
        program[at.unwrap()..][..6].copy_from_slice(name.as_bytes());
        assert!(verdict(&program).ends_with(&format!("run what is in {name:?}")));
    }
}

#[test]
fn thread_local_storage_is_refused_with_its_variable() {
    let refusal = "(PT_TLS) is not supported: this program has \"errors\"";
    assert_verdict("__thread int errors;", "-static", refusal);
    let protected = "void __stack_chk_fail(void) {}";
    let arguments = "-static -fstack-protector-all";
    assert_verdict(protected, arguments, "stack protector");
    assert_verdict(
        &format!("{protected} long __stack_chk_guard;"),
        &format!("{arguments} -mstack-protector-guard=global"),
        "accepted",
    );
}

#[test]
fn whatever_needs_a_dynamic_linker_is_refused() {
    let calling = "int rand(void); int f(void) { return rand(); }";
    assert_verdict(calling, "-no-pie -lc", "needs \"libc.so.6\"");
    assert_verdict("", "-pie", "(ET_DYN)");
    assert_verdict("", "-static-pie", "(ET_DYN)");
    assert_verdict("", "-c", "(ET_REL)");
    let chosen = "void slow(void) {} void *choose(void) { return slow; }
        void copy(void) __attribute__((ifunc(\"choose\"))); void f(void) { copy(); }";
    assert_verdict(
        chosen,
        "-static",
        "ifuncs are not supported: this program has \"copy\"",
    );
}

#[test]
fn a_stack_is_neither_executable_nor_larger_than_the_system_file_says() {
    assert_verdict("", "-static -z execstack", "an executable stack");
    assert_verdict("", "-static -z stack-size=0x11000", "0x11000 bytes");
}

#[test]
fn a_runtime_of_another_version_is_refused() {
    assert_verdict(&stamped("0.0.7"), "-static -s", "with uicom-pd 0.0.7");
    assert_verdict("void __uicom_main(void) {}", "-static", "an earlier");
}

#[test]
fn headers_that_make_no_sense_are_refused() {
    let program = built("", "-static");
    let with = |at: usize, bytes: &[u8]| {
        let mut changed = program.clone();
        changed[at..][..bytes.len()].copy_from_slice(bytes);
        verdict(&changed)
    };
    assert!(with(MACHINE, &elf::EM_AARCH64.to_le_bytes()).contains("for Aarch64"));
    assert!(with(BYTE_ORDER, &[elf::ELFDATA2MSB]).contains("not a 64-bit ELF"));
    assert!(with(ENTRY, &[0; 8]).contains("entry point, 0x0,"));
    assert!(with(FIRST_HEADER, &elf::PT_SHLIB.to_le_bytes()).contains("unknown type 0x5"));

    let [offset, address, size_in_memory] = [8, 16, 40].map(|field| FIRST_HEADER + field);
    let first_address = &program[address..][..8];
    assert!(with(ENTRY, first_address).contains("in no executable segment"));
    assert!(with(address + HEADER_SIZE, first_address).ends_with("overlap"));
    assert!(with(offset, &[0xff; 4]).contains("do not fit"));
    assert!(with(size_in_memory, &[0; 8]).contains("do not fit"));
}

#[test]
fn what_is_to_be_read_only_after_relocation_is_loaded_so() {
    let source = "int changing = 1; __attribute__((section(\".data.rel.ro\"))) int fixed = 2;";
    let program = built(source, "-static -z relro");
    let Ok(Contents::Program { segments, .. }) = crate::elf::contents(&program) else {
        panic!("it is a program");
    };
    let loaded = |name| {
        let at = address(&parse(&program).unwrap(), name).unwrap();
        let mut around = segments.iter().filter(|segment| segment.vaddr <= at);
        let segment = around.find(|segment| at < segment.vaddr + segment.size);
        segment.map(|segment| (segment.data[(at - segment.vaddr) as usize], segment.write))
    };
    assert_eq!(loaded("changing"), Some((1, true)));
    assert_eq!(loaded("fixed"), Some((2, false)));
}
