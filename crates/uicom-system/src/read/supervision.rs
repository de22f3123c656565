//! The attributes of a `<protection_domain>` that say what counts as its end, and what follows.

use std::time::Duration;

use uicom_plan::system::{Policy, ProtectionDomain, Supervision};

use super::reader::Reader;
use crate::diagnostic::Checked;
use crate::element::{Attribute, Element};

/// The first is not for a limit on restarts, and the last is not for an exit.
const POLICIES: [(&str, Policy); 5] = [
    ("restart", Policy::Restart),
    ("stop-system", Policy::StopSystem),
    ("stay-down", Policy::StayDown),
    ("reboot", Policy::Reboot),
    ("fail-run", Policy::FailRun),
];
/// Those that mean nothing unless a policy restarts.
const RESTART_ATTRIBUTES: [&str; 5] = [
    "restart_limit",
    "restart_window",
    "restart_backoff",
    "restart_backoff_max",
    "on_restart_limit",
];
/// The supervisor remembers the time of each restart within a window.
const MAX_LIMIT_IN_WINDOW: u32 = 100;
/// The shortest watchdog or window. The supervisor looks at a watchdog four times as often.
const MIN_TIME: Duration = Duration::from_millis(10);

impl<'a> Reader<'a> {
    pub(super) fn supervision(
        &mut self,
        element: Element<'a>,
        is_child: bool,
    ) -> Checked<Supervision> {
        let on_fault = if is_child {
            Policy::StayDown
        } else {
            Policy::FailRun
        };
        let restart_window = element.optional("restart_window", |it| at_least(it, MIN_TIME))?;
        let most_restarts = restart_window.map_or(u32::MAX, |_| MAX_LIMIT_IN_WINDOW);
        let restart_backoff = element.optional("restart_backoff", Attribute::time)?;
        let restart_backoff = restart_backoff.unwrap_or_default();
        let longest_backoff = |attribute: Attribute<'_>| match restart_backoff {
            Duration::ZERO => {
                Err(attribute.error("restart_backoff_max needs a restart_backoff to double"))
            }
            least => at_least(attribute, least),
        };
        let supervision = Supervision {
            on_exit: element.choice("on_exit", &POLICIES[..4], Policy::StayDown)?,
            on_fault: element.choice("on_fault", &POLICIES, on_fault)?,
            on_restart_limit: element.choice(
                "on_restart_limit",
                &POLICIES[1..],
                Policy::StayDown,
            )?,
            restart_limit: element.optional("restart_limit", |it| it.within(0..=most_restarts))?,
            restart_window,
            restart_backoff,
            restart_backoff_max: (element.optional("restart_backoff_max", longest_backoff)?)
                .unwrap_or(restart_backoff),
            watchdog: element.optional("watchdog", |it| at_least(it, MIN_TIME))?,
        };
        let of_limit = element
            .get("restart_window")
            .or(element.get("on_restart_limit"));
        if let (Some(setting), None) = (of_limit, supervision.restart_limit) {
            return Err(setting.error(format!("{} needs a restart_limit", setting.key())));
        }
        let restarts = [supervision.on_exit, supervision.on_fault].contains(&Policy::Restart);
        let setting = RESTART_ATTRIBUTES.iter().find_map(|key| element.get(key));
        if let Some(setting) = setting.filter(|_| !restarts) {
            let message = format!("{} has no effect: no policy restarts this", setting.key());
            self.warnings
                .push(setting.warning(message).help("add on_fault=\"restart\""));
        }
        Ok(supervision)
    }
}

/// A domain that has used up its budget can show no sign of life for most of a period.
pub(super) fn check_watchdog(element: Element<'_>, pd: &ProtectionDomain) -> Checked<()> {
    let budget = pd.budget.filter(|budget| !budget.faults);
    let least = budget.map_or(Duration::ZERO, |budget| budget.period.saturating_mul(2));
    if pd.supervision.watchdog.is_some_and(|time| time < least) {
        let message = format!("watchdog must be at least {least:?}, which is twice the period");
        let error = element.require("watchdog")?.error(message);
        return Err(error.help("a wait for the next budget would count as a hang"));
    }
    Ok(())
}

fn at_least(attribute: Attribute<'_>, least: Duration) -> Checked<Duration> {
    let time = attribute.time()?;
    let refusal = || {
        let error = attribute.error(format!("{} must be at least {least:?}", attribute.key()));
        error.help("a time without a unit is in microseconds")
    };
    (time >= least).then_some(time).ok_or_else(refusal)
}
