//! The reader takes what Microkit takes, and refuses what it refuses.

use super::*;

#[test]
fn what_only_microkit_has_is_read_for_it_alone() {
    for name in ["arm", "pc"] {
        let (text, arch) = fixture(name);
        for platform in [board(arch, |_| {}), Platform::Microkit(Board::any())] {
            let description = parse_for(&platform, &text).unwrap();
            assert_eq!(description.warnings().to_string(), "");
            assert_eq!(description.microkit().unwrap().arch, arch);
        }
        assert_says(&error_of(text), "--platform microkit has this");
    }
}

#[test]
fn each_mistake_that_microkit_refuses_is_named() {
    let child =
        r#"<protection_domain name="c" id="1"><program_image path="c" /></protection_domain>"#;
    let call = r#"<channel><end pd="app" id="1" pp="true" /><end pd="vmm" id="1" /></channel>"#;
    let (with_child, with_call) = (format!("{child}<ioport"), format!("{call}</system>"));
    let clash = format!(
        "{}<cspace>",
        child.replace(r#"id="1""#, r#"id="0" domain="low""#)
    );
    #[rustfmt::skip]
    let mistakes = [
        ("arm", r#"id="61""#, r#"id="62""#, "id must be from 0 to 61"),
        ("arm", r#"irq="33""#, r#"pin="3""#, "a pin is for x86-64"),
        ("arm", "<irq ", r#"<irq id="2" irq="33" /><irq "#, "interrupt 33 is declared twice"),
        ("arm", "<irq ", r#"<ioport id="2" addr="1" size="1" /><irq "#, "only x86-64 has I/O ports"),
        ("arm", r#""fdt""#, r#""dtb""#, "prefill_bootinfo cannot be"),
        ("arm", r#""fdt""#, r#""fdt" prefill_path="Cargo.toml""#, "only one prefill"),
        ("arm", "0x1000_0000", "0xffff_ffff_d000", "beyond the last user address"),
        ("arm", r#" domain="high">"#, ">", r#"needs the attribute "domain""#),
        ("arm", r#" domain="high">"#, r#" domain="hihg">"#, r#"did you mean "high"?"#),
        ("arm", r#""high" />"#, r#""high" id="0" />"#, "domain id 0 is declared twice"),
        ("arm", "1000 us", "1000us", "duration cannot be"),
        ("arm", "1000 us", "0 us", "duration cannot be"),
        ("arm", r#"start_index="0""#, r#"start_index="3""#, "from 0 to 2"),
        ("arm", r#"cpu="0""#, r#"cpu="1""#, "need a kernel for one core"),
        ("arm", r#"period="200""#, r#"period="99""#, "shorter than the budget"),
        ("arm", r#"<vcpu id="0" cpu="0" />"#, "", "needs a <vcpu>"),
        ("arm", "<cspace>", &clash, "child id 0"),
        ("arm", r#"perms="rwx""#, r#"setvar_vaddr="a""#, "no attribute"),
        ("arm", r#"slot="1""#, r#"slot="0""#, "from 1 to 127"),
        ("arm", r#"slot="1""#, r#"slot="127""#, "slot 127 is declared twice"),
        ("arm", "<cspace>", "<cspace /><cspace>", "only one <cspace>"),
        ("pc", r#"cpu="1""#, r#"cpu="4""#, "smp-debug has 4 cores"),
        ("pc", r#"cpu="1""#, r#"smc="true""#, "forwards no secure monitor calls"),
        ("pc", r#"cpu="1""#, r#"domain="a""#, "has no <domains>"),
        ("pc", r#"pin="3""#, r#"irq="3""#, "for Arm or RISC-V"),
        ("pc", "<ioport", r#"<setvar symbol="a" region_paddr="dma" /><ioport"#, "cannot choose one"),
        ("pc", "<ioport", &with_child, "cannot have children"),
        ("pc", r#"name="guest""#, r#"name="guest" priority="1""#, "no attribute"),
        ("pc", r#"<vcpu id="0" />"#, r#"<vcpu id="0" /><vcpu id="1" />"#, "only one <vcpu>"),
        ("pc", r#"iovaddr="0x1000""#, r#"iovaddr="0x7f_ffff_f000""#, "ends beyond"),
        ("pc", r#"perms="w""#, r#"perms="x""#, "must combine r and w"),
        ("pc", "</system>", r#"<microkit uart="pl011" /></system>"#, "pl011@ADDRESS"),
    ];
    for (name, old, new, expected) in mistakes {
        let (text, arch) = fixture(name);
        let refusal = parse_for(&board(arch, |_| {}), &text.replacen(old, new, 1)).err();
        assert_says(&refusal.expect(new), expected);
    }
    let called =
        (fixture("pc").0.replace("</system>", &with_call)).replace(r#"cpu="1""#, r#"priority="2""#);
    let refusal = parse_for(&board(Arch::X86_64, |_| {}), &called).err();
    assert_says(&refusal.unwrap(), "cannot be called");
}

#[test]
fn a_kernel_must_have_what_the_file_uses() {
    let refusal = |name, change: fn(&mut Config)| {
        let (text, arch) = fixture(name);
        parse_for(&board(arch, change), &text).err().unwrap()
    };
    assert_says(
        &refusal("arm", |it| it.hypervisor = false),
        "not built as a hypervisor",
    );
    assert_says(&refusal("arm", |it| it.domains = 1), "only 1 domains");
    assert_says(
        &refusal("arm", |it| it.schedule_len = 4),
        "index_shift must be from 0 to 0",
    );
    assert_says(&refusal("pc", |it| it.iommu = false), "without an IOMMU");
    assert_says(
        &refusal("pc", |it| it.cores = 1),
        "those for several start with smp-",
    );
}
