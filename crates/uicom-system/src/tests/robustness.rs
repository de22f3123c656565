//! Limits, and files that nobody meant to write.

use uicom_plan::system::MAX_PDS;

use super::super::graph;
use super::super::xml::{MAX_ATTRIBUTES, MAX_BYTES, MAX_ELEMENTS};
use super::*;

#[test]
fn there_may_be_63_domains_side_by_side_or_nested() {
    let flat = |count| system((0..count).map(|n| pd(&format!("p{n}"), "")));
    assert_eq!(parse(flat(MAX_PDS)).unwrap().system().pds.len(), 63);
    assert_says(
        &error_of(flat(MAX_PDS + 1)),
        "at most 63 protection domains",
    );

    let nested = |count| {
        let children = (1..count).fold(String::new(), |inner, n| {
            pd(&format!(r#"p{n}" id="0"#), &inner)
        });
        system([pd("top", &children)])
    };
    assert_eq!(parse(nested(MAX_PDS)).unwrap().system().pds.len(), 63);
    assert_says(&error_of(nested(MAX_PDS + 1)), "nest at most 65 deep");
}

#[test]
fn a_domain_may_serve_64_services() {
    let serving = |count| {
        let services = (0..count)
            .map(|n| format!(r#"<service name="s{n}" server="a"><client pd="b" /></service>"#));
        system(services.chain([pd("a", ""), pd("b", "")]))
    };
    assert!(parse(serving(64)).is_ok());
    assert_says(&error_of(serving(65)), "at most 64 services");
}

#[test]
fn oversized_files_are_refused_by_the_limit_that_they_pass() {
    let attributes: String = (0..100_000).map(|n| format!(" a{n}=''")).collect();
    let cases = [
        (" ".repeat(MAX_BYTES + 1), "larger than 2 MiB".to_owned()),
        ("<a>".repeat(500_000), "nest at most".to_owned()),
        (
            system(["<a/>".repeat(MAX_ELEMENTS)]),
            format!("at most {MAX_ELEMENTS} elements"),
        ),
        (
            format!("<system{attributes}/>"),
            format!("at most {MAX_ATTRIBUTES} attributes"),
        ),
        (
            system([pd(&"n".repeat(1 << 20), "")]),
            "at most 512 bytes".to_owned(),
        ),
    ];
    for (text, limit) in cases {
        let error = error_of(text);
        assert!(error.len() < 2000, "{} bytes of message", error.len());
        assert_says(&error, &limit);
    }
    let endless = load(Path::new("/dev/zero")).err().unwrap();
    assert_says(&endless.to_string(), "larger than 2 MiB");
}

#[test]
fn only_the_first_errors_are_shown() {
    let regions = (0..1000).map(|n| format!(r#"<memory_region name="m{n}" size="0" />"#));
    let error = error_of(system(regions.chain([pd("a", "")])));
    assert_eq!(error.matches("error: ").count(), 20);
    assert_says(&error, "only the first 20");
}

#[test]
fn messages_carry_no_terminal_controls() {
    for text in [
        system([pd("\x1b[2J", "")]),
        system([pd("a", "<\u{9b}2J />")]),
        system([pd("a", "\u{9b}2J")]),
    ] {
        let error = error_of(text);
        assert!(
            !error.contains(|c: char| c.is_control() && c != '\n'),
            "{error:?}"
        );
    }
}

/// Whatever is accepted must also be drawn and exported.
#[test]
fn no_mutation_of_a_fixture_panics() {
    const VALUES: [&str; 16] = [
        "",
        "0",
        "1",
        "62",
        "-1",
        "0x",
        "0x200000",
        "0x7ffffffff000",
        "0xfffffffffffff000",
        "18446744073709551615",
        "true",
        "shell",
        "&lt;&amp;--",
        "é\u{301}漢",
        "\n",
        "_",
    ];
    const SCRAPS: [&str; 12] = [
        "<",
        ">",
        "/",
        "\"",
        "&",
        "\r",
        "\t",
        "\u{feff}",
        "漢",
        "<!--",
        "<![CDATA[",
        "x:",
    ];
    let rounds = std::env::var("UICOM_MUTATIONS").map_or(5_000, |rounds| rounds.parse().unwrap());
    let read = |folder| {
        fixtures(folder)
            .iter()
            .map(|path| fs::read(path).unwrap())
            .collect::<Vec<_>>()
    };
    let samples = [read("valid"), read("invalid"), read("microkit")];
    let platforms = [
        Platform::Uicom,
        Platform::Microkit(crate::board::Board::any()),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..rounds {
        let mut text = random
            .choice(&samples)
            .and_then(|folder| random.choice(folder))
            .unwrap()
            .clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..=text.len());
            let after = |from: usize, byte| {
                text[from..]
                    .iter()
                    .position(|&b| b == byte)
                    .map(|found| from + found + 1)
            };
            let (range, new) = match random.u8(..6) {
                0 => (at..text.len().min(at + random.usize(..40)), Vec::new()),
                1 => (at..at, random.choice(SCRAPS).unwrap().into()),
                2 => {
                    let Some((start, end)) =
                        after(at, b'\n').and_then(|start| Some((start, after(start, b'\n')?)))
                    else {
                        continue;
                    };
                    (start..end, text[start..end].repeat(2 * random.usize(..2)))
                }
                _ => {
                    let Some((start, end)) = after(at, b'=')
                        .and_then(|start| Some((start, after(after(start, b'"')?, b'"')?)))
                    else {
                        continue;
                    };
                    (
                        start..end,
                        format!("\"{}\"", random.choice(VALUES).unwrap()).into(),
                    )
                }
            };
            text.splice(range, new);
        }
        let platform = random.choice(&platforms).unwrap();
        let outcome = std::panic::catch_unwind(|| {
            let source = Source::from_bytes(Path::new("test.system"), &text).ok()?;
            let description = read::read(source, platform).ok()?;
            let _ = description.microkit().map(|_| description.check_layout());
            description.warnings();
            roxmltree::Document::parse(&graph::svg(description.system())).unwrap();
            let (exported, _) = to_microkit(&description).ok()?;
            roxmltree::Document::parse(&exported).map(drop).unwrap();
            Some(())
        });
        accepted += outcome
            .unwrap_or_else(|_| panic!("on {:?}", String::from_utf8_lossy(&text)))
            .iter()
            .count();
    }
    assert!(
        accepted > rounds / 50,
        "only {accepted} got past the reader"
    );
}
