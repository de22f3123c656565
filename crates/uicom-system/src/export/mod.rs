//! A system file without uicom's additions, for Microkit's own tool.
//!
//! The result is the user's text with a few edits, so its comments and layout survive.

mod constants;
mod names;

use std::collections::BTreeSet;

use quick_xml::escape::escape;
use uicom::platform::PoolParts;
use uicom_plan::system::{Client, Doorbell, PageSize, PdId, Pool, Service, System};

use crate::board::MAX_ID;
use crate::description::Description;
use crate::diagnostic::{Checked, Diagnostic, Diagnostics, Span, quoted};
use crate::element::Element;
use crate::microkit::spelling::respelt;
use crate::read::{ADDED_PD_ATTRIBUTES, shared_size};
use constants::{Constants, End};
use names::fresh;

/// Where the search for free addresses starts: well above where programs are linked.
const FIRST_VADDR: u64 = 0x4000_0000;
const PAGE: u64 = PageSize::Small.bytes();

/// How programs learn where their connections and pools are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addresses {
    /// From symbols that Microkit's tool sets.
    Symbols,
    /// From [`Exported::constants`] alone.
    Constants,
}

/// A system for somebody's own build.
#[derive(Debug)]
pub struct Exported {
    /// A plain Microkit system file.
    pub text: String,
    /// A Rust module with every address, id and geometry.
    pub constants: String,
    /// What the file cannot say.
    pub warnings: Diagnostics,
}

/// Turns each connection and pool into regions and channels.
pub fn microkit(description: &Description, addresses: Addresses) -> Result<Exported, Diagnostics> {
    let Description { source, system, .. } = description;
    description.with_root(|root| {
        let mut exporter = Exporter::new(system, source.text(), addresses);
        exporter.system(root)?;
        Ok(Exported {
            text: exporter.edited(),
            warnings: Diagnostics::new(source, &exporter.warnings),
            constants: exporter.constants.finish(system),
        })
    })
}

struct Exporter<'a> {
    system: &'a System,
    text: &'a str,
    addresses: Addresses,
    constants: Constants,
    /// How many there are so far.
    connections: usize,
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
    fn new(system: &'a System, text: &'a str, addresses: Addresses) -> Self {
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
            addresses,
            constants: Constants::new(system),
            connections: 0,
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
        for (number, (pool, element)) in self.system.pools.iter().zip(root.all("pool")).enumerate()
        {
            self.pool(number, pool, element);
        }
        for element in root.all("microkit") {
            self.edits.push((element.extent(), String::new()));
            let message = "<microkit> is left out: an exported system has no supervisor";
            self.warnings
                .push(Diagnostic::warning(element.span(), message));
        }
        let kept = root
            .children()
            .filter(|it| !matches!(it.tag(), "service" | "pool"));
        for element in kept.flat_map(Element::descendants) {
            for attribute in element.attributes() {
                let value = respelt(element, attribute)?;
                self.edits
                    .extend(value.map(|value| (attribute.span(), value)));
            }
        }
        for region in root.all("memory_region") {
            self.drop_attribute(
                region,
                "contiguous",
                "on x86-64, Microkit needs a phys_addr for a region that a setvar or a device uses",
            );
        }
        for (pd, element) in (0..).map(PdId).zip(root.pds()) {
            self.pd(pd, element)?;
        }
        Ok(())
    }

    fn pd(&mut self, pd: PdId, element: Element<'_>) -> Checked<()> {
        if let Some(device) = element.all("device").next() {
            let message = "an exported system has no supervisor to grant a <device>";
            return Err((device.error(message)).help("grant its registers and its interrupt"));
        }
        for name in ADDED_PD_ATTRIBUTES {
            self.drop_attribute(element, name, "it needs uicom's root task or supervisor");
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
        let size = shared_size(service).next_multiple_of(PAGE);
        let (max_message, depth) = (service.max_message, service.depth);
        lines.push(format!(
            "<!-- A connection with max_message {max_message} and depth {depth}. -->"
        ));
        let region = self.region(&of_server, size, lines);
        lines.push("<channel>".into());
        let (server, connection) = (service.server, self.connections);
        for (pd, peer, stem) in [
            (server, client.pd, of_server),
            (client.pd, server, of_client),
        ] {
            let vaddr = self.map(pd, (&region, size), "rw", &stem);
            let ids = &mut self.pds[pd.index()].ids;
            let channel = (0..=MAX_ID).find(|&id| ids.insert(id)).ok_or(pd)?;
            let setvar = self.setvar(pd, "setvar_id", &format!("{stem}_channel"));
            let name = escape(&self.system[pd].name);
            lines.push(format!(r#"    <end pd="{name}" id="{channel}"{setvar} />"#));
            let end = End {
                service,
                peer,
                connection,
                vaddr,
                channel,
            };
            self.constants.end(pd, &stem, end);
        }
        self.connections += 1;
        lines.push("</channel>".into());
        Ok(())
    }

    /// Adds a region of buffers, and for each member a ledger that the others can only read.
    fn pool(&mut self, number: usize, pool: &Pool, element: Element<'_>) {
        let message = "in an exported system, nothing frees the buffers of a member that dies";
        self.warnings
            .push(Diagnostic::warning(element.span(), message));
        self.warn_of(element, "contiguous", "give the pool's region a phys_addr");
        let (buffers, size) = (pool.buffers(), pool.buffer_size);
        let mut lines = vec![format!(
            "<!-- A pool of {buffers} buffers of {size} bytes. -->"
        )];
        let ledger_size = PoolParts::ledger_size(buffers, pool.members.len());
        let ledgers = pool.members.iter().map(|member| {
            let stem = format!("{}_{}_ledger", pool.name, self.system[member.pd].name);
            (stem, ledger_size, Some(member.pd))
        });
        let data = (
            pool.name.clone(),
            PoolParts::data_size(buffers, size as usize),
            None,
        );
        let mut views = vec![Vec::new(); pool.members.len()];
        for (stem, size, owner) in Vec::from_iter([data].into_iter().chain(ledgers)) {
            let size = (size as u64).next_multiple_of(PAGE);
            let region = self.region(&stem, size, &mut lines);
            for (member, view) in pool.members.iter().zip(&mut views) {
                let may_write = owner.is_none_or(|owner| owner == member.pd);
                let perms = if may_write { "rw" } else { "r" };
                view.push(self.map(member.pd, (&region, size), perms, &stem));
            }
        }
        for (own, view) in views.iter().enumerate() {
            self.constants.pool(number, pool, own, view);
        }
        let line_break = self.line_break(element.extent().start);
        self.edits.push((element.extent(), lines.join(&line_break)));
    }

    /// Declares a region, and gives its name.
    fn region(&mut self, stem: &str, size: u64, lines: &mut Vec<String>) -> String {
        let name = fresh(&mut self.region_names, stem);
        lines.push(format!(
            r#"<memory_region name="{name}" size="{size:#x}" page_size="{PAGE:#x}" />"#
        ));
        name
    }

    /// Maps a region of this name and size, and gives its address.
    fn map(&mut self, pd: PdId, (region, size): (&str, u64), perms: &str, stem: &str) -> u64 {
        let vaddr = self.free_addresses(pd, size);
        let setvar = self.setvar(pd, "setvar_vaddr", &format!("{stem}_vaddr"));
        self.pds[pd.index()].maps.push(format!(
            r#"<map mr="{region}" vaddr="{vaddr:#x}" perms="{perms}"{setvar} />"#
        ));
        vaddr
    }

    /// The attribute `key`, after a space, if programs are to have symbols.
    fn setvar(&mut self, pd: PdId, key: &str, symbol: &str) -> String {
        match self.addresses {
            Addresses::Symbols => format!(
                r#" {key}="{}""#,
                fresh(&mut self.pds[pd.index()].symbols, symbol)
            ),
            Addresses::Constants => String::new(),
        }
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

    fn edited(&mut self) -> String {
        self.edits.sort_by_key(|(span, _)| (span.start, span.end));
        let (mut result, mut done) = (String::new(), 0);
        for (span, replacement) in &self.edits {
            result.extend([&self.text[done..span.start], replacement]);
            done = span.end;
        }
        result + &self.text[done..]
    }
}
