//! Numbers as Microkit's tool reads them. Ours takes more spellings, and Microkit's panics at some.

use crate::diagnostic::Checked;
use crate::element::{Attribute, Element};

/// The attributes that Microkit reads only in decimal digits.
const DECIMAL: [&str; 6] = ["id", "irq", "pin", "vector", "ioapic", "handle"];
/// Those that it also reads after `0x`, and with underscores.
const NUMERIC: [&str; 16] = [
    "addr",
    "budget",
    "cpu",
    "domain_id",
    "index_shift",
    "iovaddr",
    "page_size",
    "period",
    "phys_addr",
    "priority",
    "size",
    "slot",
    "stack_size",
    "start_index",
    "vaddr",
    "duration",
];

/// The value of `attribute` for Microkit's tool, if that is not its text.
pub(crate) fn respelt(element: Element<'_>, attribute: Attribute<'_>) -> Checked<Option<String>> {
    let (key, text) = (attribute.key(), attribute.text());
    if DECIMAL.contains(&key) || (element.tag(), key) == ("ioport", "size") {
        let is_plain = text.parse::<u64>().is_ok();
        return Ok((!is_plain).then_some(attribute.number()?.to_string()));
    }
    Ok(match attribute.number() {
        _ if !NUMERIC.contains(&key) => None,
        Ok(number) => (text.trim() != text || text.contains('X')).then(|| format!("{number:#x}")),
        Err(_) if key == "duration" => text.contains('X').then(|| text.to_lowercase()),
        Err(_) => Some(attribute.time()?.as_micros().to_string()),
    })
}
