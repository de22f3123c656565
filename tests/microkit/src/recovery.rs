//! What follows a crash, where nothing can be made or revoked at run time.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use uicom::Buffer;
use uicom::Error::PeerCrashed;
use uicom_pd::microkit::{Channel, Handler, MessageInfo, var};
use uicom_pd::{Error, Pd};
use uicom_test::Suite;

/// The label at which a callee crashes, as `c/peer.c` does.
const CRASH: u64 = 3;

#[uicom::service]
trait Fragile {
    /// Two variables, which it then adds one to, and one that the system file sets.
    fn variables(&mut self) -> [u64; 3];
    fn keep(&mut self, buffer: Buffer);
    fn crash(&mut self);
}

struct Keeper(Option<Buffer>);

impl Fragile for Keeper {
    fn variables(&mut self) -> [u64; 3] {
        static HUNDRED: AtomicU64 = AtomicU64::new(100);
        static ZERO: AtomicU64 = AtomicU64::new(0);
        let [data, bss] = [&HUNDRED, &ZERO].map(|it| it.fetch_add(1, Relaxed));
        [data, bss, var!(page_vaddr)]
    }

    fn keep(&mut self, buffer: Buffer) {
        self.0 = Some(buffer);
    }

    fn crash(&mut self) {
        // SAFETY: nothing is mapped there, so it faults.
        unsafe { (0x80 as *mut u8).write_volatile(0) };
    }
}

pub(crate) fn serve(pd: Pd) -> Result<(), Error> {
    let service = FragileServer::new(Keeper(None));
    Ok(pd.listen("fragile")?.serve(service)?)
}

/// Answers with how often it has been restarted.
struct Callee(Pd);

impl Handler for Callee {
    type Error = Error;

    fn protected(&mut self, _: Channel, message: &MessageInfo) -> Result<MessageInfo, Error> {
        assert_ne!(message.label(), CRASH, "as asked");
        // A wait in the midst of a call must not lose the caller.
        self.0.sleep(Duration::from_millis(1))?;
        Ok(MessageInfo::new(self.0.restarts().into(), &[])?)
    }
}

pub(crate) fn answer(pd: Pd) -> Result<(), Error> {
    // Nor must a wait before the event loop swallow a call.
    pd.sleep(Duration::from_millis(20))?;
    pd.run(&mut Callee(pd))
}

fn call(channel: usize, label: u64) -> Result<u64, uicom::Error> {
    let reply = Channel::new(channel).pp_call(&MessageInfo::new(label, &[])?)?;
    Ok(reply.label())
}

pub(crate) fn test(pd: Pd) -> Result<(), Error> {
    let connect = || pd.connect("fragile").map(FragileClient::new);
    let mut suite = Suite::new(pd);
    suite.run(
        "a_passive_callee_that_crashes_fails_the_call_and_is_restarted",
        || {
            assert_eq!([call(0, 0), call(0, CRASH)], [Ok(0), Err(PeerCrashed)]);
            assert_eq!([call(0, 0), call(0, 0)], [Ok(1), Ok(1)]);
            // That was its last restart.
            assert_eq!([call(0, CRASH), call(0, 0)], [Err(PeerCrashed); 2]);
        },
    );
    suite.run("a_call_to_a_c_program_that_crashes_ends", || {
        assert_eq!([call(1, CRASH), call(1, 1)], [Err(PeerCrashed); 2]);
    });
    suite.run("a_restart_gives_variables_their_first_values", || {
        let mut fragile = connect()?;
        for _ in 0..3 {
            assert_eq!(fragile.variables()?, [100, 0, 0x1000_0000]);
            assert_eq!(fragile.variables()?, [101, 1, 0x1000_0000]);
            let crash = fragile.crash().unwrap_err();
            assert_eq!((crash.error(), crash.may_have_run()), (PeerCrashed, true));
            assert!(!fragile.variables().unwrap_err().may_have_run());
            fragile = connect()?;
        }
        Ok::<_, Error>(())
    });
    suite.run("the_buffer_of_a_domain_that_crashed_is_free_again", || {
        let (pool, mut fragile) = (pd.pool("buffers")?, connect()?);
        fragile.keep(pool.alloc()?)?;
        assert_eq!(pool.available(), 0);
        fragile.crash().unwrap_err();
        assert_eq!(pool.available(), 1);
        Ok::<_, Error>(())
    });
    suite.run(
        "a_client_can_reconnect_more_often_than_it_has_slots",
        || {
            // The server runs only when we wait, and so is always behind in closing its ends.
            (0..50).try_for_each(|_| connect().map(drop))?;
            Ok::<_, Error>(connect()?.variables().map(drop)?)
        },
    );
    suite.run(
        "a_domain_that_keeps_the_supervisor_busy_is_answered_in_turn",
        || {
            // That is far beyond its share, so many of these requests are put off.
            let end = pd.now() + Duration::from_millis(300);
            while pd.now() < end {
                assert_eq!(pd.pool("buffers")?.credits(), 1);
            }
            Ok::<_, Error>(())
        },
    );
    Ok(())
}
