//! The cases.

use uicom::Wait;

use crate::stage::{Doorbell, Setting, Stage};

/// Something that must hold.
#[derive(Clone, Copy)]
pub struct Case {
    pub name: &'static str,
    pub play: fn(&Stage),
    pub scope: Scope,
}

/// The settings in which a case runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// Every valid one.
    Everywhere,
    /// The same, and the server crashes.
    Fatal,
    /// One for each doorbell, since the case makes no use of a connection's wait.
    EachDoorbell,
    /// One for each doorbell that is meant for a peer that is not trusted.
    Untrusted,
    /// One for each doorbell that both directions have.
    Alike,
}

impl Case {
    pub fn runs_in(&self, setting: Setting) -> bool {
        let once = setting.wait == Wait::Adaptive;
        let alike = setting.to_server == setting.to_client;
        match self.scope {
            Scope::Everywhere | Scope::Fatal => setting.is_valid(),
            Scope::EachDoorbell => once,
            Scope::Untrusted => once && alike && !setting.uses(Doorbell::Endpoint),
            Scope::Alike => once && alike,
        }
    }
}

/// Lists the functions of a module that are cases.
macro_rules! cases {
    ($($scope:ident: $($play:ident),+;)+) => {
        pub(super) const CASES: &[super::Case] = &[$($(super::Case {
            name: stringify!($play),
            play: $play,
            scope: super::Scope::$scope,
        }),+),+];
    };
}

#[cfg(all(uicom_sel4, not(uicom_microkit)))]
mod abandoning;
mod deadlines;
mod doorbells;
mod endings;
mod futures;
mod handlers;
mod hostile;
mod operations;
mod select;
mod set_up;

pub fn all() -> impl Iterator<Item = &'static Case> {
    [
        operations::CASES,
        doorbells::CASES,
        deadlines::CASES,
        endings::CASES,
        select::CASES,
        futures::CASES,
        handlers::CASES,
        set_up::CASES,
        #[cfg(all(uicom_sel4, not(uicom_microkit)))]
        abandoning::CASES,
        hostile::CASES,
    ]
    .into_iter()
    .flatten()
}
