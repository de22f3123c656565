//! `<channel>`.

use uicom_plan::system::{Channel, ChannelEnd};

use super::reader::{IdKind, Reader};
use crate::diagnostic::{Checked, Diagnostic, quoted};
use crate::element::Element;

impl<'a> Reader<'a> {
    pub(super) fn channel(&mut self, element: Element<'a>) -> Checked<()> {
        element.allow(&[], &["end"])?;
        let ends: Vec<_> = element.children().collect();
        let [first, second] = ends[..] else {
            return Err(element.error(format!(
                "a channel needs exactly two ends, not {}",
                ends.len()
            )));
        };
        let [a, b] = [self.end(first)?, self.end(second)?];
        if a.pp && b.pp {
            let message = "protected calls can go only one way along a channel";
            return Err(Diagnostic::error(second.require("pp")?.extent(), message)
                .related(first.require("pp")?.extent(), "the other way"));
        }
        for (end, element, other) in [(a, first, b), (b, second, a)] {
            let (caller, callee) = (&self.system[end.pd], &self.system[other.pd]);
            if end.pp && caller.priority >= callee.priority {
                let message = format!(
                    "a protected call must go to a higher priority, but {} has {} and {} has {}",
                    quoted(&caller.name),
                    caller.priority,
                    quoted(&callee.name),
                    callee.priority
                );
                return Err(Diagnostic::error(element.require("pp")?.extent(), message));
            }
        }
        self.system.channels.push(Channel { ends: [a, b] });
        Ok(())
    }

    fn end(&mut self, element: Element<'a>) -> Checked<ChannelEnd> {
        element.allow(&["pd", "id", "pp", "notify", "setvar_id"], &[])?;
        let pd = self.pd_names.resolve(element.require("pd")?, "a channel")?;
        Ok(ChannelEnd {
            pd,
            id: self.id(pd, IdKind::Channel, element)?,
            notify: element.flag("notify", true)?,
            pp: element.flag("pp", false)?,
        })
    }
}
