//! What a file may say for seL4, but Linux cannot do.

use super::reader::Reader;
use crate::diagnostic::{Checked, Diagnostic};
use crate::element::Element;

const ON_AN_EMULATOR: &str =
    "run this system on an emulator, or give Linux a file without its drivers";

impl<'a> Reader<'a> {
    /// Refuses each device, and warns of each limit that is not enforced.
    pub(super) fn for_linux(&mut self, root: Element<'a>) {
        // The memory for a device that may be absent is then ordinary memory.
        let has_device = root.descendants().any(|element| element.tag() == "device");
        self.each(root.descendants(), |reader, element| {
            if let ("protection_domain", Some(budget)) = (element.tag(), element.get("budget")) {
                let message =
                    "Linux does not limit a protection domain's time, so this has no effect";
                reader.warnings.push(budget.warning(message));
            }
            device_in(element, has_device).map_err(|error| error.help(ON_AN_EMULATOR))
        });
    }
}

fn device_in(element: Element<'_>, has_device: bool) -> Checked<()> {
    let lacks = |span, what| {
        Err(Diagnostic::error(
            span,
            format!("on Linux there are no {what}"),
        ))
    };
    let physical = match element.tag() {
        "ioport" => return lacks(element.span(), "I/O ports"),
        "device" if !element.flag("optional", false)? => return lacks(element.span(), "devices"),
        "irq" => return lacks(element.span(), "interrupts"),
        "memory_region" | "pool" if !has_device && element.flag("contiguous", false)? => {
            element.get("contiguous")
        }
        "memory_region" => element.get("phys_addr"),
        _ => None,
    };
    physical.map_or(Ok(()), |it| lacks(it.span(), "physical addresses"))
}
