//! What other crates expect of an operating system, each behind a feature.

#[cfg(feature = "embassy-time")]
mod embassy_time;
#[cfg(feature = "embedded-hal")]
mod embedded_hal;
#[cfg(all(feature = "getrandom", any(uicom_sel4, uicom_microkit)))]
mod getrandom;
