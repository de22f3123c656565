//! A system file without uicom's additions, for Microkit's own tool.
//!
//! The result is the user's text with a few edits, so its comments and layout survive.

use std::collections::BTreeSet;
use std::fmt::Write;

use quick_xml::escape::escape;
use uicom_plan::system::{Client, Doorbell, PageSize, PdId, Service, System};

use crate::description::Description;
use crate::diagnostic::{Checked, Diagnostic, Diagnostics, Span, quoted};
use crate::element::Element;
use crate::read::{ADDED_PD_ATTRIBUTES, shared_size};

/// Where the search for free addresses starts: well above where programs are linked.
const FIRST_VADDR: u64 = 0x4000_0000;
/// Microkit's tool takes one id fewer than its manual says.
const MAX_ID: u8 = 61;
const PAGE: u64 = PageSize::Small.bytes();

/// The new text, and warnings about what it cannot say.
pub fn microkit(description: &Description) -> Result<(String, Diagnostics), Diagnostics> {
    let Description { source, system, .. } = description;
    let failed = |error| Diagnostics::new(source, &[error]);
    let document = source.parse().map_err(failed)?;
    let mut exporter = Exporter::new(system, source.text());
    exporter
        .system(Element::new(document.root_element()))
        .map_err(failed)?;
    let warnings = Diagnostics::new(source, &exporter.warnings);
    Ok((exporter.finish(), warnings))
}

struct Exporter<'a> {
    system: &'a System,
    text: &'a str,
    /// Replacements, which do not overlap.
    edits: Vec<(Span, String)>,
    warnings: Vec<Diagnostic>,
    region_names: BTreeSet<String>,
    /// For each of `system.pds`.
    pds: Vec<Resources>,
}

/// What a protection domain has in use, and the maps that it gains.
struct Resources {
    ids: BTreeSet<u8>,
    symbols: BTreeSet<String>,
    next_vaddr: u64,
    maps: Vec<String>,
}

impl<'a> Exporter<'a> {
    fn new(system: &'a System, text: &'a str) -> Self {
        let pds = system.pds().map(|(id, pd)| Resources {
            ids: (system.channels_of(id).map(|(own, _)| own.id))
                .chain(pd.irqs.iter().map(|irq| irq.id))
                .collect(),
            symbols: pd
                .setvars
                .iter()
                .map(|setvar| setvar.symbol.clone())
                .collect(),
            next_vaddr: FIRST_VADDR,
            maps: Vec::new(),
        });
        Self {
            system,
            text,
            edits: Vec::new(),
            warnings: Vec::new(),
            region_names: system
                .regions
                .iter()
                .map(|region| region.name.clone())
                .collect(),
            pds: pds.collect(),
        }
    }

    fn system(&mut self, root: Element<'_>) -> Checked<()> {
        for (service, element) in self.system.services.iter().zip(root.all("service")) {
            self.service(service, element)?;
        }
        if let Some(pool) = root.all("pool").next() {
            return Err((pool.error("a pool cannot be exported")).help(
                "it needs uicom's root task, which frees the buffers of a member that dies",
            ));
        }
        for region in root.all("memory_region") {
            self.drop_attribute(
                region,
                "contiguous",
                "on x86-64, Microkit needs a phys_addr for a region that a setvar or a device uses",
            );
        }
        let pds = root
            .descendants()
            .filter(|element| element.tag() == "protection_domain");
        for (pd, element) in (0..).map(PdId).zip(pds) {
            self.pd(pd, element)?;
        }
        Ok(())
    }

    fn pd(&mut self, pd: PdId, element: Element<'_>) -> Checked<()> {
        for name in ADDED_PD_ATTRIBUTES {
            self.drop_attribute(element, name, "it needs uicom's root task");
        }
        // Microkit takes microseconds, with no unit.
        let times = ["budget", "period"].into_iter();
        for time in times.filter_map(|name| element.get(name)) {
            if time.number().is_err() {
                let micros = time.time()?.as_micros();
                self.edits.push((time.span(), micros.to_string()));
            }
        }
        // Microkit's default is smaller than ours.
        if element.get("stack_size").is_none() {
            let end = element.require("name")?.extent().end;
            let size = self.system[pd].stack_size;
            self.edits
                .push((end..end, format!(r#" stack_size="{size:#x}""#)));
        }
        let image = element
            .all("program_image")
            .next()
            .expect("the reader checked")
            .extent();
        let line_break = self.line_break(image.start);
        let maps = self.pds[pd.index()]
            .maps
            .iter()
            .flat_map(|map| [&line_break, map]);
        self.edits
            .push((image.end..image.end, maps.map(String::as_str).collect()));
        Ok(())
    }

    fn service(&mut self, service: &Service, element: Element<'_>) -> Checked<()> {
        let mut lines = Vec::new();
        for (client, element) in service.clients.iter().zip(element.children()) {
            let kept = |doorbell| matches!(doorbell, Doorbell::Auto | Doorbell::Notification);
            if !kept(client.doorbell) || !kept(client.reply_doorbell) {
                let message = "this client's doorbells become notifications";
                self.warnings
                    .push(Diagnostic::warning(element.span(), message));
            }
            self.warn_of(element, "budget", "the server must enforce it");
            for number in 0..client.connections {
                let suffix = if client.connections > 1 {
                    format!("_{number}")
                } else {
                    String::new()
                };
                self.connection(service, client, &suffix, &mut lines)
                    .map_err(|pd| {
                        let name = quoted(&self.system[pd].name);
                        (element
                            .error(format!("{name} has no channel id left for this connection")))
                        .help(format!(
                            "Microkit gives a protection domain {} ids",
                            MAX_ID + 1
                        ))
                    })?;
            }
        }
        let line_break = self.line_break(element.extent().start);
        self.edits.push((element.extent(), lines.join(&line_break)));
        Ok(())
    }

    /// Adds a region and a channel. The error is the protection domain that has run out of ids.
    fn connection(
        &mut self,
        service: &Service,
        client: &Client,
        suffix: &str,
        lines: &mut Vec<String>,
    ) -> Result<(), PdId> {
        let of_client = format!("{}{suffix}", service.name);
        let of_server = format!("{}_{}{suffix}", service.name, self.system[client.pd].name);
        let region = fresh(&mut self.region_names, &of_server);
        let size = shared_size(service).next_multiple_of(PAGE);
        let (max_message, depth) = (service.max_message, service.depth);
        lines.push(format!(
            "<!-- A connection with max_message {max_message} and depth {depth}. -->"
        ));
        lines.push(format!(
            r#"<memory_region name="{region}" size="{size:#x}" page_size="{PAGE:#x}" />"#
        ));
        lines.push("<channel>".into());
        for (pd, stem) in [(service.server, of_server), (client.pd, of_client)] {
            let vaddr = self.free_addresses(pd, size);
            let resources = &mut self.pds[pd.index()];
            let id = (0..=MAX_ID)
                .find(|&id| resources.ids.insert(id))
                .ok_or(pd)?;
            let [at, on] = ["vaddr", "channel"]
                .map(|what| fresh(&mut resources.symbols, &format!("{stem}_{what}")));
            resources.maps.push(format!(
                r#"<map mr="{region}" vaddr="{vaddr:#x}" perms="rw" setvar_vaddr="{at}" />"#
            ));
            let name = escape(&self.system[pd].name);
            lines.push(format!(
                r#"    <end pd="{name}" id="{id}" setvar_id="{on}" />"#
            ));
        }
        lines.push("</channel>".into());
        Ok(())
    }

    /// Takes `size` bytes of `pd`'s addresses, with an unmapped page on either side.
    fn free_addresses(&mut self, pd: PdId, size: u64) -> u64 {
        let mut maps = self.system[pd].maps.clone();
        maps.sort_by_key(|map| map.vaddr);
        let mut start = self.pds[pd.index()].next_vaddr;
        for map in maps {
            if map.vaddr < start + size + PAGE {
                start = start.max(map.vaddr + self.system[map.region].size + PAGE);
            }
        }
        self.pds[pd.index()].next_vaddr = start + size + PAGE;
        start
    }

    fn drop_attribute(&mut self, element: Element<'_>, name: &str, help: &str) {
        if let Some(attribute) = element.get(name) {
            let extent = attribute.extent();
            let start = self.text[..extent.start].trim_end().len();
            self.edits.push((start..extent.end, String::new()));
        }
        self.warn_of(element, name, help);
    }

    fn warn_of(&mut self, element: Element<'_>, name: &str, help: &str) {
        let warning = element
            .get(name)
            .map(|a| a.warning(format!("{name} is left out: Microkit has no such setting")));
        self.warnings
            .extend(warning.map(|warning| warning.help(help)));
    }

    /// What starts a new line with the indentation of the line that holds `offset`.
    fn line_break(&self, offset: usize) -> String {
        let (before, line) = self.text[..offset].rsplit_once('\n').unwrap_or_default();
        let indentation = line.chars().take_while(|c| matches!(c, ' ' | '\t'));
        let ending = if before.ends_with('\r') { "\r\n" } else { "\n" };
        ending.chars().chain(indentation).collect()
    }

    fn finish(mut self) -> String {
        self.edits.sort_by_key(|(span, _)| (span.start, span.end));
        let (mut result, mut done) = (String::new(), 0);
        for (span, replacement) in &self.edits {
            result.extend([&self.text[done..span.start], replacement]);
            done = span.end;
        }
        result + &self.text[done..]
    }
}

/// A C identifier that resembles `name` and was not yet `taken`.
fn fresh(taken: &mut BTreeSet<String>, name: &str) -> String {
    let mut name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| c.is_ascii_digit()) {
        name.insert(0, '_');
    }
    let stem = name.len();
    for number in 2.. {
        if taken.insert(name.clone()) {
            break;
        }
        name.truncate(stem);
        write!(name, "_{number}").expect("a String grows");
    }
    name
}
