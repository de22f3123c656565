//! The methods of [`Backend`](crate::sys::Backend) that need only the boot record, the clock and
//! requests to the root, and so are the same on both kernels.

/// Defines them, inside an `impl Backend`. A trait with a blanket `impl` would instead have to
/// repeat all the other methods.
macro_rules! common_methods {
    () => {
        fn name(self) -> &'static str {
            boot::record().name.as_str()
        }

        fn cpu(self) -> usize {
            boot::record().cpu.into()
        }

        fn cpus(self) -> usize {
            boot::record().cpus.into()
        }

        fn restarts(self) -> u32 {
            boot::record().restarts
        }

        fn log(self, level: Level, text: &str) {
            crate::sys::sel4::log::write(level, text);
        }

        fn flush_log(self) {
            crate::sys::sel4::log::flush();
        }

        fn report(self, record: Record) {
            client::report(record);
        }

        fn end(self, how: &Request) -> ! {
            client::end(how)
        }

        #[inline]
        fn activity(self) -> &'static uicom_plan::boot::Activity {
            boot::activity()
        }

        fn ask_power(self, power: uicom_plan::report::Power) -> Result<(), Cause> {
            Ok(client::ask(&Request::Power(power))?)
        }

        fn read_input(self, most: u8) -> Result<protocol::Input, Cause> {
            Ok(client::ask(&Request::ReadInput(most))?)
        }

        #[inline]
        fn now(self) -> Instant {
            clock::now()
        }

        fn unix_time(self) -> Option<core::time::Duration> {
            let epoch = Some(boot::record().unix_epoch).filter(|&nanos| nanos != 0)?;
            Some(core::time::Duration::from_nanos(
                epoch + clock::now().as_nanos(),
            ))
        }

        #[inline]
        fn steps(self) -> Option<u64> {
            clock::counts_steps().then(clock::ticks)
        }

        fn region(self, name: &str) -> Result<protocol::Region, Cause> {
            Ok(client::ask(&Request::Region(name))?)
        }

        fn device(self, name: &str) -> Result<uicom_plan::device::Found, Cause> {
            Ok(client::ask(&Request::Device(name))?)
        }

        fn io_ports(self, id: usize) -> Result<protocol::IoPorts, Cause> {
            Ok(client::io_ports(id)?)
        }

        fn heap(self) -> *mut [u8] {
            let heap = boot::record().heap;
            ptr::slice_from_raw_parts_mut(heap.start as *mut u8, heap.len as usize)
        }

        fn allocate(self, bytes: usize) -> Result<NonNull<u8>, Error> {
            let start = client::map_stack(bytes)?.start;
            Ok(NonNull::new(start as *mut u8).expect("nothing is mapped at zero"))
        }

        unsafe fn free(self, start: NonNull<u8>, bytes: usize) {
            let (start, len) = (start.as_ptr() as u64, bytes as u64);
            // SAFETY: the caller says so.
            unsafe { client::unmap_stack(Span { start, len }) };
        }

        fn children(self) -> u64 {
            boot::record().children
        }

        #[inline]
        fn ended_children(self) -> u64 {
            boot::record().ended_children.load(Acquire)
        }

        fn take_ending(self, child: u8) -> Result<Option<Ending>, Cause> {
            Ok(client::ask(&Request::ChildEnding(child))?)
        }

        fn restart_child(self, child: u8) -> Result<(), Cause> {
            Ok(client::ask(&Request::RestartChild(child))?)
        }

        fn stop_child(self, child: u8) -> Result<(), Cause> {
            Ok(client::ask(&Request::StopChild(child))?)
        }
    };
}

pub(crate) use common_methods;
