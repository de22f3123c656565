//! Every subcommand but `test`.

pub(crate) mod build;
pub(crate) mod describe;
pub(crate) mod doctor;
mod guest;
pub(crate) mod iso;
pub(crate) mod new;
pub(crate) mod run;
pub(crate) mod symbolize;
mod typing;
