//! Microkit's `<domains>`, which divide one core's time.

use super::reader::Reader;
use crate::board::Config;
use crate::claims::Unique;
use crate::diagnostic::{Checked, Diagnostic, quoted};
use crate::element::Element;

impl<'a> Reader<'a> {
    pub(super) fn domains(&mut self, root: Element<'a>, config: &Config) -> Checked<()> {
        let Some(element) = root.at_most_one("domains")? else {
            return Ok(());
        };
        element.allow(&[], &["domain", "domain_schedule"])?;
        if config.cores > 1 {
            return Err(element
                .error("scheduling domains need a kernel for one core")
                .help(format!("{} is for several", config.name)));
        }
        let first = root.all("protection_domain").next();
        if let Some(pd) = first.filter(|pd| pd.span().start < element.span().start) {
            let error = element.error("<domains> must come before every protection domain");
            return Err(error.related(pd.span(), "the first"));
        }
        let mut ids = Unique::default();
        for (count, domain) in (1..).zip(element.all("domain")) {
            domain.allow(&["name", "id"], &[])?;
            if count > config.domains {
                let most = config.domains;
                return Err(domain.error(format!("the kernel has only {most} domains")));
            }
            self.domain_names.declare(domain.require("name")?, ())?;
            if let Some(attribute) = domain.get("id") {
                let id = attribute.within(0..=config.domains - 1)?;
                ids.claim(id, attribute.span(), format_args!("domain id {id}"))?;
            }
        }
        let schedule = element.at_most_one("domain_schedule")?;
        let missing = || element.error("<domains> needs a <domain_schedule>");
        self.schedule(schedule.ok_or_else(missing)?, config)
    }

    fn schedule(&self, element: Element<'a>, config: &Config) -> Checked<()> {
        element.allow(
            &["start_index", "index_shift"],
            &["schedule_entry", "schedule_end_marker"],
        )?;
        for marker in element.all("schedule_end_marker") {
            marker.allow(&[], &[])?;
        }
        for entry in element.all("schedule_entry") {
            entry.allow(&["domain", "duration"], &[])?;
            self.domain_names
                .resolve(entry.require("domain")?, "an entry")?;
            let duration = entry.require("duration")?;
            let amount = match duration.text().split_once(' ') {
                Some((amount, "us" | "ticks")) => duration.parse(amount, "").ok(),
                _ => None,
            };
            if matches!(amount, None | Some(0)) {
                return Err(duration
                    .error(format!("duration cannot be {}", quoted(duration.text())))
                    .help("write a number above 0, a space, and us or ticks"));
            }
        }
        let (len, room) = (
            element.children().count() as u64,
            config.schedule_len.saturating_sub(1),
        );
        if !(1..=room).contains(&len) {
            return Err(element.error(format!(
                "a schedule has from 1 to {room} entries, not {len}"
            )));
        }
        element.optional("start_index", |index| index.within(0..=len - 1))?;
        element.optional("index_shift", |shift| shift.within(0..=room - len))?;
        Ok(())
    }

    /// Each protection domain names a scheduling domain if, and only if, the system has some.
    pub(super) fn domain_of(&self, pd: Element<'a>) -> Checked<()> {
        match pd.get("domain") {
            None if self.domain_names.is_empty() => Ok(()),
            Some(domain) if self.domain_names.is_empty() => Err(Diagnostic::error(
                domain.extent(),
                "the system has no <domains>",
            )),
            _ => (self.domain_names).resolve(pd.require("domain")?, "a protection domain"),
        }
    }
}
