//! `<microkit>`, which gives the supervisor the timer and the console of a board.

use uicom_plan::microkit::{Console, Timer};

use super::reader::Reader;
use crate::diagnostic::{Checked, Diagnostic, quoted};
use crate::element::{Attribute, Element};

impl<'a> Reader<'a> {
    pub(super) fn devices(&mut self, root: Element<'a>) -> Checked<()> {
        let Some(element) = root.at_most_one("microkit")? else {
            return Ok(());
        };
        element.allow(&["timer", "console", "uart"], &[])?;
        if let (Some(console), Some(uart)) = (element.get("console"), element.get("uart")) {
            let error = Diagnostic::error(
                uart.extent(),
                "the log goes to a driver or to a UART, not to both",
            );
            return Err(error.related(console.extent(), "the driver"));
        }
        let driver = |key| element.optional(key, |name| self.pd_names.resolve(name, "<microkit>"));
        let (timer, console) = (driver("timer")?, driver("console")?);
        self.devices.timer = timer.map(|pd| Timer::Driver { pd: pd.0 });
        let console = console.map(|pd| Console::Driver { pd: pd.0 });
        self.devices.console = console.or(element.optional("uart", uart)?);
        Ok(())
    }
}

fn uart(attribute: Attribute<'_>) -> Checked<Console> {
    const HELP: &str = "write pl011@ADDRESS or ns16550@ADDRESS";
    let address = |digits| match attribute.parse(digits, HELP)? {
        address if address < 1 << 52 && address % 8 == 0 => Ok(address),
        address => Err(attribute.error(format!("no UART has the address {address:#x}"))),
    };
    match attribute.text().split_once('@') {
        Some(("pl011", digits)) => address(digits).map(Console::Pl011),
        Some(("ns16550", digits)) => address(digits).map(Console::Ns16550),
        _ => Err(
            (attribute.error(format!("uart cannot be {}", quoted(attribute.text())))).help(HELP),
        ),
    }
}
