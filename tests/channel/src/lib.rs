//! One behaviour suite for channels, whatever they run on.
//!
//! A [`Case`] is a function that two parties run at once, one as the client and one as the server.
//! Each has a [`Stage`], and every case runs in every [`Setting`] that suits it and the platform.

#![no_std]
#![allow(missing_docs, reason = "a test's name says what it checks")]

pub mod cases;
pub mod fuzz;
pub mod orders;
pub mod stage;
pub mod target;
pub mod vandal;
pub mod wire;

pub use cases::Case;
pub use stage::{Setting, Stage};
