//! What the supervisor needs from the kernel and the board.

use core::time::Duration;

use uicom_microkit_abi::REGISTERS;

/// A thread's registers, at the places in [`uicom_microkit_abi::register`].
pub(crate) type Registers = [u64; REGISTERS];

/// Children go by the supervisor's ids for them.
///
/// # Safety
///
/// [`Machine::memory`] must give, for each address of the plan that the supervisor maps, the start
/// of memory that lasts for ever and that Rust has no other use for.
pub(crate) unsafe trait Machine {
    /// Reads the counter that every domain has as its clock.
    fn ticks(&self) -> u64;
    fn ticks_per_second(&self) -> u64;
    /// The time since 1970 at which that counter was zero, if the board knows.
    fn time_of_tick_zero(&self) -> Option<Duration> {
        None
    }
    /// How long that counter takes to reach `ticks`.
    fn time_to(&self, ticks: u64) -> Duration {
        let nanos = u128::from(ticks) * 1_000_000_000 / u128::from(self.ticks_per_second());
        Duration::from_nanos_u128(nanos)
    }
    /// Where the supervisor finds an address of the plan.
    fn memory(&self, address: u64) -> *mut u8;
    /// The physical address in the variable with this number.
    fn phys_var(&self, number: usize) -> u64;

    /// Writes a few bytes to the console.
    fn write(&self, bytes: &[u8]);

    fn notify(&self, child: u8);
    /// Once this returns the child is not running, on any core.
    fn suspend(&self, child: u8);
    fn registers(&self, child: u8) -> Registers;
    /// Has the child go on with these, whatever it was blocked for.
    fn resume(&self, child: u8, registers: &Registers);
}
