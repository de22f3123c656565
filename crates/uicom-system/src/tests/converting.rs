//! `graph` and `export`.

use expect_test::expect_file;
use uicom_plan::system::System;

use super::super::{graph, read::shared_size};
use super::*;

const HOSTILE: &str = "</text><script>&'\"-->";
const HOSTILE_XML: &str = "&lt;/text>&lt;script>&amp;'&quot;-->";

fn hostile() -> Description {
    let service = format!(
        r#"<service name="{HOSTILE_XML}" server="{HOSTILE_XML}"><client pd="b" /></service>"#
    );
    parse(system([pd(HOSTILE_XML, ""), pd("b", ""), service])).unwrap()
}

fn texts(system: &System) -> Vec<String> {
    let svg = graph::svg(system);
    let document = roxmltree::Document::parse(&svg).unwrap();
    assert!(
        !document
            .descendants()
            .any(|node| node.has_tag_name("script"))
    );
    let texts = document
        .descendants()
        .filter(|node| node.has_tag_name("text"));
    texts.map(|node| node.text().unwrap().to_owned()).collect()
}

fn exported(description: &Description) -> System {
    let (text, _) = to_microkit(description).unwrap();
    parse(&text)
        .unwrap_or_else(|error| panic!("{error}"))
        .system
}

#[test]
fn graph_shows_every_part() {
    let texts = texts(valid("everything").system());
    let parts = [
        "core 0",
        "core 1",
        "store",
        "child of shell",
        "kv",
        "server",
        "client uintr/frame",
        "#0 calls",
        "table",
        "r",
        "rw",
    ];
    for part in parts {
        assert!(
            texts.iter().any(|text| text == part),
            "{part} is not among {texts:?}"
        );
    }
}

#[test]
fn names_stay_text_in_a_graph_and_an_export() {
    assert_eq!(
        texts(hostile().system())
            .iter()
            .filter(|text| *text == HOSTILE)
            .count(),
        2
    );
    let plain = exported(&hostile());
    assert_eq!(plain[plain.channels[0].ends[0].pd].name, HOSTILE);
}

#[test]
fn export_keeps_the_text_and_says_what_it_leaves_out() {
    let (text, warnings) = to_microkit(&valid("everything")).unwrap();
    let expected = |extension| {
        std::path::absolute(format!("fixtures/valid/everything.export.{extension}")).unwrap()
    };
    expect_file![expected("xml")].assert_eq(&text);
    expect_file![expected("stderr")].assert_eq(&warnings.to_string());
}

#[test]
fn export_gives_each_connection_a_region_and_a_channel() {
    let text = fs::read_to_string("fixtures/valid/everything.system").unwrap();
    let description =
        parse(text.replace(r#"contiguous="true""#, r#"phys_addr="0x200_000""#)).unwrap();
    let (before, after) = (description.system(), exported(&description));
    let kv = &before.services[0];
    let clients = kv
        .clients
        .iter()
        .flat_map(|client| vec![client.pd; client.connections.into()]);
    assert!(after.services.is_empty());
    assert_eq!((after.regions.len(), after.channels.len()), (3 + 3, 1 + 3));
    for (client, ((id, region), channel)) in
        clients.zip(after.regions().skip(3).zip(&after.channels[1..]))
    {
        assert!(region.size >= shared_size(kv));
        assert_eq!(channel.ends.map(|end| end.pd), [kv.server, client]);
        let users = after
            .pds()
            .filter(|(_, pd)| pd.maps.iter().any(|map| map.region == id && map.write));
        assert_eq!(
            users.map(|(pd, _)| pd).collect::<Vec<_>>(),
            [kv.server, client]
        );
    }
}

#[test]
fn export_changes_nothing_that_microkit_understands() {
    let description = valid("sdfgen");
    assert_eq!(&exported(&description), description.system());
}

#[test]
fn an_editors_schema_attributes_mean_nothing_and_survive_an_export() {
    let plain = system([pd("a", "")]);
    let with = |attributes: &str| plain.replace("<system>", &format!("<system {attributes}>"));
    for attributes in [
        r#"xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="s.xsd""#,
        r#"xmlns="urn:s" xmlns:i="http://www.w3.org/2001/XMLSchema-instance" i:schemaLocation="urn:s s.xsd""#,
    ] {
        let description = parse(with(attributes)).unwrap();
        assert_eq!(description.system(), parse(&plain).unwrap().system());
        assert_says(&to_microkit(&description).unwrap().0, attributes);
    }
    let foreign = with(r#"xmlns:xsi="urn:other" xsi:schemaLocation="s.xsd""#);
    assert_says(&error_of(foreign), "no attribute \"xsi:schemaLocation\"");
}

#[test]
fn export_steps_round_names_that_are_taken() {
    let taken = r#"<map mr="kv_b" vaddr="0x4000_0000" setvar_vaddr="kv_vaddr" />"#;
    let rest = r#"<memory_region name="kv_b" size="4096" /><service name="kv" server="a"><client pd="b" /></service>"#;
    let plain = exported(&parse(system([pd("a", ""), pd("b", taken), rest.into()])).unwrap());
    assert_eq!(plain.regions[1].name, "kv_b_2");
    assert!(
        plain.pds[1]
            .setvars
            .iter()
            .any(|setvar| setvar.symbol == "kv_vaddr_2")
    );
}

#[test]
fn export_says_when_channel_ids_run_out() {
    let with = |count| {
        let service = format!(
            r#"<service name="kv" server="a"><client pd="b" connections="{count}" /></service>"#
        );
        to_microkit(&parse(system([pd("a", ""), pd("b", ""), service])).unwrap())
    };
    assert!(with(62).is_ok());
    assert_says(
        &with(63).unwrap_err().to_string(),
        "\"a\" has no channel id left",
    );
}

#[test]
fn export_gives_a_budget_in_microseconds() {
    let attributes = r#" budget="2ms" period="0x2710" on_overrun="fault">"#;
    let description = parse(system([pd("a", "").replacen('>', attributes, 1)])).unwrap();
    let (text, warnings) = to_microkit(&description).unwrap();
    assert_says(&text, r#" budget="2000" period="0x2710">"#);
    assert_says(&warnings.to_string(), "on_overrun is left out");
}

#[test]
fn export_spells_numbers_as_microkit_reads_them() {
    let ports = r#"<ioport id="0x10" addr="0X70" size="0x2" />"#;
    let (text, _) = to_microkit(&parse(system([pd("a", ports)])).unwrap()).unwrap();
    assert_says(&text, r#"<ioport id="16" addr="0x70" size="2" />"#);
}

#[test]
fn names_stay_identifiers_in_the_constants() {
    let service =
        format!(r#"<service name="-" server="self"><client pd="{HOSTILE_XML}" /></service>"#);
    let description = parse(system([pd("self", ""), pd(HOSTILE_XML, ""), service])).unwrap();
    let constants = export::microkit(&description, export::Addresses::Constants)
        .unwrap()
        .constants;
    for item in [
        "pub mod r#self_2 {",
        "pub mod r#__text__script_______ {",
        "pub const __2: ",
    ] {
        assert_says(&constants, item);
    }
}
