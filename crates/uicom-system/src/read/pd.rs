//! `<protection_domain>` and its `<program_image>`.

use std::ops::Range;
use std::time::Duration;

use uicom_plan::system::{
    DomainBudget, FileKind, MAX_CONNECTIONS, MAX_PDS, MAX_PRIORITY, PageSize, Parent, PdId, Policy,
    ProtectionDomain, RUNTIME_WINDOW, System, USER_TOP,
};

use super::reader::{IdKind, ON_MICROKIT, Reader, next_index, runtime_name};
use super::{microkit, supervision};
use crate::description::PdPlaces;
use crate::diagnostic::{Checked, Diagnostic, quoted};
use crate::element::{Attribute, Element};

const MICROKIT_ATTRIBUTES: [&str; 7] = [
    "name",
    "priority",
    "budget",
    "period",
    "stack_size",
    "cpu",
    "fpu",
];
/// Microkit's others, which ask for what our kernel lacks.
const IDLE_ATTRIBUTES: [&str; 3] = ["passive", "smc", "domain"];
/// The attributes that Microkit does not have.
pub(crate) const ADDED_ATTRIBUTES: [&str; 14] = [
    "core_timer",
    "heap_size",
    "max_connections",
    "on_exit",
    "on_fault",
    "on_overrun",
    "restart_limit",
    "restart_window",
    "restart_backoff",
    "restart_backoff_max",
    "on_restart_limit",
    "watchdog",
    "power",
    "serial_input",
];
const CHILDREN: [&str; 7] = [
    "program_image",
    "map",
    "setvar",
    "irq",
    "ioport",
    "device",
    "protection_domain",
];

const PAGE: u64 = PageSize::Small.bytes();
/// Larger than Microkit's 8 KiB, which is little for Rust's formatting and by-value structs.
const DEFAULT_STACK_SIZE: u64 = 64 << 10;
const MAX_STACK_SIZE: u64 = 16 << 20;
const MAX_HEAP_SIZE: u64 = 64 << 30;
/// Of uicom's kernel.
pub(crate) const LAST_CPU: u8 = 15;
/// Microkit's.
const DEFAULT_BUDGET: Duration = Duration::from_millis(1);
/// Each period takes two interrupts of the core's timer.
const MIN_PERIOD: Duration = Duration::from_micros(100);

impl<'a> Reader<'a> {
    pub(super) fn pd(&mut self, element: Element<'a>, parent: Option<PdId>) -> Checked<()> {
        let more = self.only_on_microkit(element, &["virtual_machine", "cspace"])?;
        if let Some(pp) = element.get("pp") {
            let message = "since Microkit 2.0, pp belongs to a channel's <end>";
            return Err(Diagnostic::error(pp.extent(), message).help(
                "remove it here, and put pp=\"true\" on the <end> of each protection domain that \
                 calls this one",
            ));
        }
        let as_child: &[_] = if parent.is_some() {
            &["id", "setvar_id"]
        } else {
            &[]
        };
        element.allow_and_tolerate(
            &[&MICROKIT_ATTRIBUTES, &ADDED_ATTRIBUTES[..], as_child].concat(),
            &IDLE_ATTRIBUTES,
            &[&CHILDREN, more].concat(),
        )?;
        if self.system.pds.len() == MAX_PDS {
            let limit = format!("a system may have at most {MAX_PDS} protection domains");
            return Err(element.error(limit));
        }
        match self.microkit {
            Some(config) => {
                element.flag("passive", false)?;
                if element.flag("smc", false)? && !config.smc {
                    let smc = element.require("smc")?;
                    return Err(smc.error("this board's kernel forwards no secure monitor calls"));
                }
                self.domain_of(element)?;
            }
            None => self.what_the_kernel_lacks(element)?,
        }

        let name = runtime_name(element)?;
        if name.text() == "monitor" {
            return Err(name.error("Microkit reserves the name \"monitor\""));
        }
        let id = PdId(next_index(&self.system.pds));
        let image = program_image(element)?;
        let path = image.require("path")?;
        let symbols = image.optional("path_for_symbols", |path| {
            Ok((self.source.beside(path.label()?), path.span()))
        })?;
        let pd = ProtectionDomain {
            name: self.pd_names.declare(name, id)?,
            image: self.file(path.label()?, FileKind::Program),
            priority: element
                .optional("priority", |a| a.within(0..=MAX_PRIORITY))?
                .unwrap_or(0),
            cpu: element
                .optional("cpu", |a| match self.microkit {
                    Some(config) => microkit::cpu(a, config),
                    None => a.within(0..=LAST_CPU),
                })?
                .unwrap_or(0),
            core_timer: element.flag("core_timer", false)?,
            fpu: self.fpu(element)?,
            stack_size: element
                .optional("stack_size", stack_size)?
                .unwrap_or(DEFAULT_STACK_SIZE),
            heap_size: element.optional("heap_size", heap_size)?.unwrap_or(0),
            parent: match parent {
                Some(pd) => Some(Parent {
                    pd,
                    id: self.id(pd, IdKind::Child, element)?,
                }),
                None => None,
            },
            budget: self.budget(element)?,
            supervision: self.supervision(element, parent.is_some())?,
            power: element.flag("power", false)?,
            serial_input: self.serial_input(element)?,
            max_connections: 0,
            runtime_vaddr: 0,
            maps: Vec::new(),
            setvars: Vec::new(),
            irqs: Vec::new(),
            io_ports: Vec::new(),
            devices: Vec::new(),
        };
        supervision::check_watchdog(element, &pd)?;
        self.system.pds.push(pd);
        self.pd_elements.push(element);
        self.places.push(PdPlaces {
            image: path.span(),
            symbols,
            ..PdPlaces::default()
        });
        self.each(element.all("protection_domain"), |reader, child| {
            reader.pd(child, Some(id))
        });
        Ok(())
    }

    fn fpu(&mut self, element: Element<'a>) -> Checked<bool> {
        let allowed = element.flag("fpu", true)?;
        if !allowed && self.microkit.is_none() {
            let message = "fpu=\"false\" makes a use of SSE a fault, and every Rust program that \
                           this tool builds uses SSE";
            self.warnings.push(element.require("fpu")?.warning(message));
        }
        Ok(allowed)
    }

    /// Refuses what a program would depend on, and warns of what only changes its timing.
    fn what_the_kernel_lacks(&mut self, element: Element<'a>) -> Checked<()> {
        if element.flag("smc", false)? {
            let smc = element.require("smc")?;
            return Err(smc.error("secure monitor calls (smc) exist only on Arm"));
        }
        if let Some(domain) = element.get("domain") {
            let refusal = "scheduling domains are not supported: the kernel is built with one";
            return Err(Diagnostic::error(domain.extent(), refusal).help(ON_MICROKIT));
        }
        if element.flag("passive", false)? {
            let message = "passive has no effect: this kernel lends no budget in a call";
            self.warnings
                .push(element.require("passive")?.warning(message));
        }
        Ok(())
    }

    /// As in Microkit, the period is the budget unless it is given, and then there is no limit.
    fn budget(&mut self, element: Element<'a>) -> Checked<Option<DomainBudget>> {
        let time = element.optional("budget", microkit_time)?;
        let time = time.unwrap_or(DEFAULT_BUDGET);
        let period = element.optional("period", microkit_time)?.unwrap_or(time);
        let faults = element.choice("on_overrun", &[("wait", false), ("fault", true)], false)?;
        if period == time {
            if let Some(setting) = element.get("on_overrun") {
                let warning = setting.warning("on_overrun has no effect: nothing limits this");
                self.warnings
                    .push(warning.help("add a budget, and a longer period"));
            }
            return Ok(None);
        }

        let attribute = element.require("period")?;
        if period < time {
            let message = format!("period {period:?} is shorter than the budget, {time:?}");
            return Err(attribute.error(message));
        }
        if period < MIN_PERIOD && self.microkit.is_none() {
            let message = format!("period must be at least {}us", MIN_PERIOD.as_micros());
            return Err(attribute.error(message));
        }
        if time.is_zero() {
            return Err(element.require("budget")?.error("budget cannot be 0"));
        }
        Ok(Some(DomainBudget {
            time,
            period,
            faults,
        }))
    }

    fn serial_input(&self, element: Element<'a>) -> Checked<bool> {
        let is_granted = element.flag("serial_input", false)?;
        if let Some(other) = self.system.serial_reader().filter(|_| is_granted) {
            let error = element
                .require("serial_input")?
                .error("only one protection domain can have serial_input");
            let first = self.pd_elements[other.index()].require("serial_input")?;
            return Err(error.related(first.extent(), "first declared here"));
        }
        Ok(is_granted)
    }

    /// Fills in what depends on the rest of the system.
    pub(super) fn settle_pd(&mut self, pd: PdId, element: Element<'a>) -> Checked<()> {
        // Unless it is a `<device>`, which the root can stop, a device goes on with its DMA when
        // its driver dies, into memory that is given to others.
        let spec = &mut self.system.pds[pd.index()];
        let drives = !spec.io_ports.is_empty() || spec.maps.iter().any(|map| !map.cached);
        if drives && spec.parent.is_none() && element.get("on_fault").is_none() {
            spec.supervision.on_fault = Policy::StopSystem;
        }

        let system = &self.system;
        let name = quoted(&system[pd].name);
        let granted: u64 = (system.services.iter())
            .flat_map(|service| {
                service
                    .clients
                    .iter()
                    .map(move |client| (service.server, client))
            })
            .filter(|(server, client)| [*server, client.pd].contains(&pd))
            .map(|(_, client)| u64::from(client.connections))
            .sum();
        let max_connections = match element.get("max_connections") {
            Some(limit) => limit.within(0..=MAX_CONNECTIONS)?,
            None if granted <= MAX_CONNECTIONS.into() => granted as u16,
            None => {
                let message = format!(
                    "{name} is granted {granted} connections, and can hold at most {MAX_CONNECTIONS}"
                );
                return Err(element
                    .error(message)
                    .help("set max_connections, or grant fewer"));
            }
        };
        if max_connections == 0 && granted > 0 {
            let message = format!("{name} has a part in a service, but may hold no connection");
            return Err(element.require("max_connections")?.error(message));
        }
        self.system[pd].max_connections = max_connections;
        if self.microkit.is_some() {
            return Ok(());
        }
        let runtime_vaddr = free_window(&self.system, pd, &[]).ok_or_else(|| {
            element.error(format!(
                "the maps of {name} leave no 512 GiB free for its stacks and heap"
            ))
        })?;
        self.system[pd].runtime_vaddr = runtime_vaddr;
        Ok(())
    }
}

/// The start of a window that no map of `pd` and none of `segments` touches.
pub(crate) fn free_window(system: &System, pd: PdId, segments: &[Range<u64>]) -> Option<u64> {
    let maps = system[pd]
        .maps
        .iter()
        .map(|map| map.vaddr..map.vaddr + system[map.region].size);
    let used: Vec<_> = maps.chain(segments.iter().cloned()).collect();
    (1..USER_TOP / RUNTIME_WINDOW)
        .rev()
        .map(|index| index * RUNTIME_WINDOW)
        .find(|&start| {
            used.iter()
                .all(|range| range.end <= start || range.start >= start + RUNTIME_WINDOW)
        })
}

fn program_image(pd: Element<'_>) -> Checked<Element<'_>> {
    let mut images = pd.all("program_image");
    let image = images
        .next()
        .ok_or_else(|| pd.error("a protection domain needs a <program_image>"))?;
    if let Some(second) = images.next() {
        let error = second.error("a protection domain has only one <program_image>");
        return Err(error.related(image.span(), "first declared here"));
    }
    image.allow(&["path", "path_for_symbols"], &[])?;
    Ok(image)
}

fn stack_size(attribute: Attribute<'_>) -> Checked<u64> {
    if !(PAGE..=MAX_STACK_SIZE).contains(&attribute.number()?) {
        return Err(
            attribute.error("stack_size must be from 4 KiB (0x1000) to 16 MiB (0x1_000_000)")
        );
    }
    attribute.aligned(PAGE)
}

fn heap_size(attribute: Attribute<'_>) -> Checked<u64> {
    if attribute.number()? > MAX_HEAP_SIZE {
        return Err(attribute.error("heap_size must be at most 64 GiB"));
    }
    attribute.aligned(PAGE)
}

/// Microkit takes any number of microseconds, and no unit.
fn microkit_time(attribute: Attribute<'_>) -> Checked<Duration> {
    let micros = attribute.number().map(Duration::from_micros);
    micros.or_else(|_| attribute.time())
}
