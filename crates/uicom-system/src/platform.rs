//! What a system is built for.

use crate::board::Board;

/// The kernel under a system's protection domains. It decides how programs are compiled, what a
/// system file may say, and what an image is.
#[derive(Clone, Debug, Default)]
pub enum Platform {
    /// uicom's own kernel and root task.
    #[default]
    Uicom,
    /// Microkit, on a board of the user's SDK.
    Microkit(Board),
    /// Linux, where each protection domain is a process.
    Linux,
}
