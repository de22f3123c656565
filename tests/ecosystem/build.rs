//! Compiles the C, as the manual says.

fn main() {
    println!("cargo::rerun-if-changed=src/checksum.c");
    cc::Build::new()
        .file("src/checksum.c")
        .flag("-ffreestanding")
        .flag("-fno-stack-protector")
        .warnings_into_errors(true)
        .compile("checksum");
}
