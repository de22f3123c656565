//! Microkit's channels, protected calls, interrupts, children and variables.
//!
//! The names are those of the `sel4-microkit` crate. What the system file does not grant is an
//! error here, where that crate panics.
//!
//! It also differs in these ways:
//!
//! - A [`MessageInfo`] owns its words, so logging cannot spoil a message.
//! - A protected call fails if the callee has ended, or its `protected` returns an error.
//! - A parent learns how its child ended and can start it afresh, but cannot resume it.
//! - There are no deferred notifications.
//! - A region is copied in and out, because others may write it at any time.

mod channel;
mod child;
pub(crate) mod event_loop;
pub(crate) mod message;

pub use channel::{Channel, OnNotified};
pub use child::{Child, Ending};
pub use event_loop::Handler;
pub use message::MessageInfo;

#[doc(inline)]
pub use crate::__var as var;

/// Declares a 64-bit variable that the system file sets, and gives its value as a `u64`.
///
/// The name is the `symbol` of a `setvar`, or the value of an attribute such as `setvar_vaddr`. A
/// program declares each name once.
///
/// ```
/// fn dma_address() -> u64 {
///     uicom_pd::microkit::var!(dma_paddr)
/// }
/// # assert_eq!(dma_address(), 0);
/// ```
#[doc(hidden)]
#[macro_export]
macro_rules! __var {
    ($symbol:ident) => {{
        // Exported and in `.data`, so that the compiler cannot assume its value and the image has
        // room for it. No function's name has the prefix, so this cannot replace one.
        #[unsafe(export_name = ::core::concat!("uicom_var.", ::core::stringify!($symbol)))]
        #[unsafe(link_section = ".data.uicom_var")]
        static VAR: ::core::sync::atomic::AtomicU64 = ::core::sync::atomic::AtomicU64::new(0);
        ::core::hint::black_box(&VAR).load(::core::sync::atomic::Ordering::Relaxed)
    }};
}
