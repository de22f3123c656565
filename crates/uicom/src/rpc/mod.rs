//! Calls of a service's methods.
//!
//! [`service`](crate::service) writes the few lines that join a trait to the types here.

mod caller;
mod charging;
mod client;
mod clients;
mod deferred;
mod detached;
mod events;
mod executor;
mod inbox;
mod intake;
mod job;
mod members;
mod method;
mod one_way;
mod outbox;
mod pending;
mod queue;
mod request;
mod server;
mod service;
mod shared;
mod subscription;
mod ticket;
mod turn;
#[cfg(all(test, not(loom)))]
mod unruly_tests;
mod warm;

pub use caller::IsCaller;
pub use client::{Arguments, Client};
pub use deferred::{Reply, Subscriber};
pub use detached::Detached;
pub use executor::{AsyncService, Executor};
pub use intake::{Intake, Next};
pub use job::Job;
pub use method::Method;
pub use pending::Pending;
use request::Request;
pub use server::Server;
pub use service::{Incoming, Read, Service, Write};
pub use shared::SharedClient;
pub use subscription::Subscription;
