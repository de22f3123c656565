//! uicom's channels and services on Linux, so that plain `cargo test` can test them.
//!
//! ```
//! #[uicom::service]
//! pub trait Adder {
//!     fn add(&mut self, a: u32, b: u32) -> u32;
//! }
//!
//! struct Sums;
//!
//! impl Adder for Sums {
//!     fn add(&mut self, a: u32, b: u32) -> u32 {
//!         a + b
//!     }
//! }
//!
//! let mut adder = AdderClient::new(uicom_host::serve(AdderServer::new(Sums)));
//! assert_eq!(adder.add(2, 3), Ok(5));
//! ```
//!
//! | To have | Use |
//! |---|---|
//! | a service and one client | [`serve`] |
//! | both ends of a connection | [`pair`], [`channel`] |
//! | named services, several clients, preemptive handlers, crashes | a [`System`] and its [`Domain`]s |
//! | the grants, sizes, quotas and regions of a system file | [`System::from_file`] |
//! | a `uicom_pd::Pd` | `Pd::from` a [`Domain`], or [`System::spawn`] |
//! | domains in other processes | [`System::with_processes`] |
//! | pools of buffers | [`System::add_pool`], [`Domain::pool`] |
//! | a hostile peer | [`Domain::tap`] |
//!
//! The rings and their checks are those that run on seL4. Ends that spin make no system call. A
//! thread that panics has crashed, as far as the peers of the ends that it drops can tell. TPAUSE
//! and UMWAIT are not offered, and a flood of doorbells is coalesced but not cut off.
//!
//! [`System::new`] needs no file. It has no quotas, lets any domain use any service, and gives each
//! connection four messages of 64 KiB. Systems share only the lock of `critical-section`, so tests
//! can run in parallel. In one from a file, setvars are 0, a region is not at its `vaddr`, and a
//! device is an error when it is used. `log` goes to the test's own logger. A client that connects
//! before its server listens takes it for the pool member with the service's name.

#![warn(missing_debug_implementations, unnameable_types)]

mod broker;
mod client;
mod domain;
mod end;
mod handlers;
mod installed;
mod mailbox;
mod memory;
mod options;
mod process;
mod protocol;
mod runtime;
mod signal_stack;
mod socket;
mod supervisor;
mod sync;
mod system;
mod tap;
mod wakers;

use std::sync::LazyLock;

use uicom::{Channel, Connection, Deadline, Error, Handler, OwnedMessage, Server, Service};

pub use domain::{Counters, Domain};
pub use installed::Installed;
pub use options::{Member, Options};
pub use system::System;
pub use tap::Tap;
pub use uicom::platform::Delivery;

/// For uicom's own crates. Nothing here is stable.
#[doc(hidden)]
pub mod internal {
    pub use crate::handlers::{HandlerId, Handlers, OuterLock, may_wait};
    pub use crate::mailbox::now;
    pub use crate::process::{become_domain, exit};
    pub use crate::protocol::{Refusal, Start, Words};
    pub use crate::runtime::Runtime;
    pub use crate::supervisor::{Launcher, supervise};

    /// What a domain is made of.
    pub fn runtime_of(domain: crate::Domain) -> &'static Runtime {
        domain.0
    }

    /// The reverse of [`runtime_of`].
    pub fn domain_of(runtime: &'static Runtime) -> crate::Domain {
        crate::Domain(runtime)
    }
}

/// Holds the ends that the functions below make, so that one `Select` can wait for any of them.
static COMMON: LazyLock<Domain> = LazyLock::new(|| Domain::new("host"));

/// The client's and the server's end of a new connection, with the default [`Options`].
///
/// # Panics
///
/// If there is no memory for it.
pub fn pair() -> (Connection, Connection) {
    pair_with(Options::new())
}

/// Like [`pair`], with these options.
pub fn pair_with(options: impl Into<Options>) -> (Connection, Connection) {
    COMMON.connect_to(*COMMON, options)
}

/// Like [`pair`], with types: the first end sends `S` and receives `R`.
pub fn channel<S: OwnedMessage, R: OwnedMessage>() -> (Channel<S, R>, Channel<R, S>) {
    let (client, server) = pair();
    (Channel::new(client), Channel::new(server))
}

/// Runs `service` on a thread of its own, for as long as the connection that this gives lasts.
///
/// # Panics
///
/// If a method does not fit a message, or there is no memory.
#[track_caller]
pub fn serve(service: impl Service + Send + 'static) -> Connection {
    serve_with(service, Options::new())
}

/// Like [`serve`], with these options.
#[track_caller]
pub fn serve_with(
    service: impl Service + Send + 'static,
    options: impl Into<Options>,
) -> Connection {
    let (client, server) = pair_with(options);
    let mut server = Server::with_connection(server, service)
        .expect("a method does not fit the connection; give `serve_with` a larger geometry");
    std::thread::spawn(move || server.run());
    client
}

/// Runs a future to its end, sleeping whenever it waits. It fails only in a handler.
///
/// Outside a handler, any other executor will do as well.
pub fn block_on<F: IntoFuture>(future: F) -> Result<F::Output, Error> {
    COMMON.block_on(future)
}

/// Runs `future`, but gives [`Error::TimedOut`] at `deadline`.
pub async fn timeout<F: IntoFuture>(
    deadline: impl Into<Deadline>,
    future: F,
) -> Result<F::Output, Error> {
    COMMON.timeout(deadline, future).await
}
