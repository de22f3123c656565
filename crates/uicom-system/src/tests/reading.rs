//! What files mean, and what is said of those that are wrong.

use std::time::Duration;

use expect_test::expect_file;
use uicom_plan::system::*;

use super::*;

fn assert_expected(fixture: &Path, message: &str) {
    let expected = std::path::absolute(fixture.with_extension("stderr")).unwrap();
    expect_file![expected].assert_eq(&format!("{}\n", message.trim_end()));
}

#[test]
fn each_invalid_file_gets_its_error() {
    for fixture in fixtures("invalid") {
        let name = fixture.display().to_string();
        let error = load(&fixture).err().expect(&name).to_string();
        assert_says(&error, &format!("--> {name}:"));
        assert_expected(&fixture, &error);
    }
}

#[test]
fn what_is_declared_twice_shows_both_places() {
    let mut twice = fixtures("invalid");
    twice.retain(|path| {
        let name = path.file_stem().unwrap().to_str().unwrap();
        !name.starts_with("xml") && (name.ends_with("twice") || name.ends_with("overlap"))
    });
    assert!(twice.len() > 10);
    for fixture in twice {
        let error = load(&fixture).err().unwrap().to_string();
        assert_says(&error, "- first declared here");
        assert_says(&error, "^");
    }
}

#[test]
fn what_cannot_be_honoured_gets_a_warning() {
    for fixture in fixtures("warned") {
        let warnings = load(&fixture).unwrap().warnings().to_string();
        assert!(warnings.starts_with("warning: "), "{}", fixture.display());
        assert_expected(&fixture, &warnings);
    }
}

#[test]
fn valid_files_get_no_warning() {
    for fixture in fixtures("valid") {
        assert_eq!(load(&fixture).unwrap().warnings().to_string(), "");
    }
}

#[test]
fn every_setting_reaches_the_system() {
    let description = valid("everything");
    let system = description.system();
    let [store, driver, shell, job] = &system.pds[..] else {
        panic!()
    };

    assert_eq!(
        (
            store.cpu,
            store.priority,
            store.heap_size,
            store.max_connections
        ),
        (1, 200, 1 << 20, 3)
    );
    let restart = Supervision {
        on_exit: Policy::StayDown,
        on_fault: Policy::Restart,
        restart_limit: Some(3),
        restart_backoff: Duration::from_millis(10),
        restart_backoff_max: Duration::from_millis(10),
        restart_window: None,
        on_restart_limit: Policy::StayDown,
        watchdog: None,
    };
    assert_eq!(store.supervision, restart);
    let values = |pd: &ProtectionDomain| {
        pd.setvars
            .iter()
            .map(|setvar| setvar.value)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        values(store),
        [Value::Constant(0x4000_0000), Value::Constant(0x10_000)]
    );
    assert_eq!(values(driver), [Value::PhysAddr(RegionId(1))]);

    let regions: Vec<_> = system
        .regions
        .iter()
        .map(|region| (region.page_size, region.placement))
        .collect();
    let expected = [
        (PageSize::Small, Placement::Anywhere),
        (PageSize::Large, Placement::Contiguous),
        (PageSize::Small, Placement::At(0xfebc_0000)),
    ];
    assert_eq!(regions, expected);
    let rights = |map: Map| (map.write, map.cached);
    assert_eq!(
        [driver.maps[0], driver.maps[1], shell.maps[0]].map(rights),
        [(true, true), (true, false), (false, true)]
    );

    let pin = IrqSource::IoApic {
        ioapic: 0,
        pin: 11,
        level: false,
        active_low: true,
    };
    let msi = IrqSource::Msi {
        bus: 0,
        device: 0x1f,
        function: 2,
        handle: 0,
    };
    assert_eq!(
        driver.irqs,
        [
            Irq {
                id: 0,
                vector: 1,
                source: pin
            },
            Irq {
                id: 1,
                vector: 2,
                source: msi
            }
        ]
    );
    assert_eq!(
        driver.io_ports,
        [IoPorts {
            id: 0,
            first: 0xcf8,
            last: 0xcff
        }]
    );
    assert_eq!((driver.stack_size, shell.stack_size), (0x8000, 0x10_000));

    assert_eq!(
        (job.parent, job.image),
        (Some(Parent { pd: PdId(2), id: 4 }), shell.image)
    );
    assert_eq!(
        (shell.supervision.on_fault, job.supervision.on_fault),
        (Policy::FailRun, Policy::StayDown)
    );
    assert_eq!(
        system.channels[0].ends[0],
        ChannelEnd {
            pd: PdId(2),
            id: 0,
            notify: false,
            pp: true
        }
    );

    let kv = &system.services[0];
    assert_eq!((kv.server, kv.max_message, kv.depth), (PdId(0), 1024, 8));
    let budget = Budget {
        time: Duration::from_micros(500),
        period: Duration::from_millis(2),
    };
    let clients = [
        Client {
            pd: PdId(2),
            doorbell: Doorbell::Notification,
            reply_doorbell: Doorbell::Auto,
            connections: 2,
            budget: None,
        },
        Client {
            pd: PdId(3),
            doorbell: Doorbell::Uintr,
            reply_doorbell: Doorbell::Frame,
            connections: 1,
            budget: Some(budget),
        },
    ];
    assert_eq!(kv.clients, clients);
}

#[test]
fn sdfgen_output_means_what_its_script_said() {
    let description = valid("sdfgen");
    let system = description.system();
    let names: Vec<_> = system.pds.iter().map(|pd| pd.name.as_str()).collect();
    assert_eq!(names, ["driver", "client", "worker"]);
    let sources: Vec<_> = system.pds[0].irqs.iter().map(|irq| irq.source).collect();
    let expected = [
        IrqSource::IoApic {
            ioapic: 0,
            pin: 11,
            level: false,
            active_low: true,
        },
        IrqSource::IoApic {
            ioapic: 0,
            pin: 10,
            level: true,
            active_low: false,
        },
        IrqSource::Msi {
            bus: 1,
            device: 4,
            function: 3,
            handle: 7,
        },
    ];
    assert_eq!(sources, expected);
    assert_eq!(system.regions[0].placement, Placement::At(0xfebc_0000));
    assert_eq!(
        system.channels[0].ends.map(|end| (end.pp, end.notify)),
        [(true, true), (false, false)]
    );
}

#[test]
fn prefill_file_sets_the_size() {
    let description = valid("prefill");
    let system = description.system();
    assert_eq!(system.regions[0].size, 0x1000);
    assert_eq!(system.pds[0].setvars[0].value, Value::Constant(12));
    assert_eq!(
        fs::read(description.data_path(system.regions[0].prefill.unwrap())).unwrap(),
        b"twelve bytes"
    );
}

#[test]
fn files_as_people_save_them_read_the_same() {
    let clean = fs::read_to_string("fixtures/valid/everything.system").unwrap();
    let variants = [
        format!("\u{feff}{clean}"),
        format!("\n\n{clean}\n\n"),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace('\n', "\r"),
        clean.replace("    ", "\t").replace('"', "'"),
        clean.replace("/>", "/><!-- <service> -->"),
        clean
            .replace("0x10_000", "65_536")
            .replace("0xfebc_0000", "0XFEBC0000"),
        clean
            .replace("\"200\"", "\" 200 \"")
            .replace("10ms", "10 ms")
            .replace("2ms", "2000"),
    ];
    for variant in variants {
        assert_eq!(
            parse(&variant).unwrap().system(),
            valid("everything").system(),
            "{variant:?}"
        );
    }
}

#[test]
fn places_are_those_that_an_editor_shows() {
    let text = "<?xml version='1.0'?>\n<system>\n<!-- é --><memory_region name='é' size='x' />\n<protection_domain />\n</system>";
    assert_says(&error_of(text), "test.system:3:41");
    assert_says(
        &error_of(format!("\u{feff}{}", text.replace('\n', "\r\n"))),
        "test.system:3:41",
    );
    assert_says(&error_of(format!("\n\n{text}")), "test.system:5:41");
}

#[test]
fn a_domain_is_limited_only_by_a_period_longer_than_its_budget() {
    let limit = |time, period, faults| {
        let [time, period] = [time, period].map(Duration::from_micros);
        Some(DomainBudget {
            time,
            period,
            faults,
        })
    };
    let cases = [
        ("", None),
        (r#"budget="50""#, None),
        (r#"budget="0xffff_ffff_ffff""#, None),
        (r#"budget="2000" period="2ms""#, None),
        (r#"period="5000""#, limit(1000, 5000, false)),
        (r#"budget="1" period="100""#, limit(1, 100, false)),
        (
            r#"budget="2ms" period="1s" on_overrun="fault""#,
            limit(2000, 1_000_000, true),
        ),
    ];
    for (attributes, expected) in cases {
        let text = system([pd("a", "").replacen('>', &format!(" {attributes}>"), 1)]);
        let budget = parse(text).unwrap().system().pds[0].budget;
        assert_eq!(budget, expected, "{attributes}");
    }
}

#[test]
fn a_domain_that_can_program_a_device_stops_the_system_by_default() {
    let region = r#"<memory_region name="r" size="0x1000" phys_addr="0xfe00_0000" />"#;
    let map = |cached| format!(r#"<map mr="r" vaddr="0x4000_0000" cached="{cached}" />"#);
    for (contents, policy) in [
        (map(true), Policy::FailRun),
        (map(false), Policy::StopSystem),
        (
            r#"<ioport id="0" addr="0xcf8" size="8" />"#.into(),
            Policy::StopSystem,
        ),
    ] {
        let description = parse(system([region.into(), pd("a", &contents)]))
            .ok()
            .unwrap();
        assert_eq!(description.system.pds[0].supervision.on_fault, policy);
    }
}
