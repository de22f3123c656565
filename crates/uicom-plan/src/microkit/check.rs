//! Refuses a system that the supervisor could not run, given which of its programs are prebuilt.

use alloc::format;
use alloc::string::String;
use core::fmt::Display;

use super::Program;
use crate::System;
use crate::system::{Doorbell, PdId, Policy};

/// Why a system cannot run on Microkit.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct LayoutError {
    /// The protection domain at fault, if one is.
    pub pd: Option<PdId>,
    /// The cause, and the way out.
    pub message: String,
}

/// The error that blames `pd`. Its name comes before `cause`.
pub(super) fn refuse<T>(system: &System, pd: PdId, cause: impl Display) -> Result<T, LayoutError> {
    let message = format!("protection domain {:?} {cause}", system[pd].name);
    let pd = Some(pd);
    Err(LayoutError { pd, message })
}

/// Refuses what the supervisor could not do.
pub(super) fn check(system: &System, programs: &[Program]) -> Result<(), LayoutError> {
    let is_uicom = |pd: PdId| programs[pd.index()].is_uicom;
    for (pd, spec) in system.pds() {
        let parent_is_uicom = spec.parent.map(|parent| is_uicom(parent.pd));
        let policies = [spec.supervision.on_exit, spec.supervision.on_fault];
        if is_uicom(pd) && parent_is_uicom == Some(false) {
            let cause = "uses uicom-pd, so on Microkit its parent must too";
            return refuse(system, pd, cause);
        }
        if programs[pd.index()].passive && parent_is_uicom == Some(true) {
            let cause = "is passive, so its parent could not restart it: move it to the top";
            return refuse(system, pd, cause);
        }
        if !is_uicom(pd) && policies.contains(&Policy::Restart) {
            let cause = "has a prebuilt program, whose variables a restart cannot reset";
            return refuse(system, pd, cause);
        }
        if !is_uicom(pd) && spec.needs_runtime() {
            let cause =
                "has a prebuilt program, so it cannot have a watchdog, power or serial_input";
            return refuse(system, pd, cause);
        }
    }
    check_passive_callees(system, programs)?;
    let check_is_uicom = |pd, kind, name: &str| match is_uicom(pd) {
        true => Ok(()),
        false => refuse(
            system,
            pd,
            format!("has a prebuilt program, so it cannot use {kind} {name:?}: use a channel"),
        ),
    };
    for (pd, spec) in system.pds() {
        if let Some(device) = spec.devices.first().filter(|_| !is_uicom(pd)) {
            let cause = format!(
                "has a prebuilt program, so it cannot use device {:?}: use <map> and <irq>",
                device.name
            );
            return refuse(system, pd, cause);
        }
    }
    for service in &system.services {
        check_is_uicom(service.server, "service", &service.name)?;
        for client in &service.clients {
            check_is_uicom(client.pd, "service", &service.name)?;
            let exists = |it| {
                matches!(
                    it,
                    Doorbell::Auto | Doorbell::Notification | Doorbell::Frame
                )
            };
            if !exists(client.doorbell) || !exists(client.reply_doorbell) {
                let name = &service.name;
                let cause = format!("has a doorbell to service {name:?} that Microkit lacks");
                return refuse(system, client.pd, cause);
            }
        }
    }
    for pool in &system.pools {
        (pool.members.iter()).try_for_each(|it| check_is_uicom(it.pd, "pool", &pool.name))?;
    }
    Ok(())
}

/// A passive callee runs on its caller's scheduling context, and only its reply gives that
/// back. If the supervisor breaks the call off, the caller can never run again.
fn check_passive_callees(system: &System, programs: &[Program]) -> Result<(), LayoutError> {
    let is_uicom = |pd: PdId| programs[pd.index()].is_uicom;
    for (pd, spec) in system.pds() {
        let callees = system.channels_of(pd).filter(|(own, _)| own.pp);
        for (_, far) in callees.filter(|(_, far)| programs[far.pd.index()].passive) {
            let callee = &system[far.pd];
            let is_never_answered = !is_uicom(far.pd)
                && callee.parent.is_none()
                && callee.supervision.on_fault == Policy::StayDown;
            let cause = if spec.parent.is_some_and(|parent| is_uicom(parent.pd)) {
                "so a restart during a call would leave it no time to run: move it to the top"
            } else if is_uicom(pd) && is_never_answered {
                "whose fault would leave it no time to run: that cannot have \
                 on_fault=\"stay-down\""
            } else {
                continue;
            };
            let name = &callee.name;
            return refuse(system, pd, format!("calls the passive {name:?}, {cause}"));
        }
    }
    Ok(())
}
