//! The tests. Each makes its own connections, and leaves the servers as it found them.

pub mod clients;
pub mod crashes;
pub mod hostile;
pub mod later;
pub mod servers;
pub mod values;

use core::fmt::Debug;
use core::time::Duration;

use uicom::{CallError, Connection, Error};
use uicom_pd::Pd;

use crate::lab::{LabClient, SideClient};
use crate::peers::PuppetClient;
use crate::raw::Raw;

/// For what must not happen, and for a server to fall asleep.
const BRIEFLY: Duration = Duration::from_millis(10);
/// For what must happen, even on a machine that is overloaded.
const PATIENTLY: Duration = Duration::from_secs(20);

pub type Outcome = Result<(), CallError>;

/// The runner's domain, and the lab to test.
#[derive(Clone, Copy)]
pub struct Rig {
    pd: Pd,
    name: &'static str,
}

impl Rig {
    pub fn new(pd: Pd, name: &'static str) -> Self {
        let rig = Self { pd, name };
        // An earlier test's clients may still be leaving.
        let mut lab = rig.lab();
        while lab.wanted().unwrap() != 0 {}
        rig
    }

    fn connect(self) -> Connection {
        self.pd.connect(self.name).unwrap()
    }

    fn lab(self) -> LabClient {
        LabClient::new(self.connect())
    }

    fn raw(self) -> Raw {
        Raw::client(self.pd, self.connect())
    }

    fn side(self) -> SideClient {
        SideClient::new(
            self.pd
                .connect(&alloc::format!("{}-side", self.name))
                .unwrap(),
        )
    }

    fn puppet(self) -> PuppetClient {
        PuppetClient::new(self.pd.connect("puppet").unwrap())
    }
}

/// Why a call failed, and whether it may have run.
#[track_caller]
pub fn cause(result: Result<impl Debug, CallError>) -> (Error, bool) {
    let failed = result.unwrap_err();
    (failed.error(), failed.may_have_run())
}

/// How a request names a method of the lab.
pub fn key(path: &str) -> u64 {
    let mut methods = LabClient::METHODS.iter();
    methods.find(|method| method.path() == path).unwrap().key()
}

/// A test and its name.
pub type Test = (&'static str, fn(Rig) -> Outcome);

macro_rules! tests {
    ($($topic:ident::$test:ident,)*) => { &[$((stringify!($test), $topic::$test)),*] };
}

/// The tests to run against each lab.
pub const OF_EACH_LAB: &[Test] = tests![
    values::a_refused_one_way_method_fails_its_next_call,
    clients::blocking_calls_get_their_own_results,
    clients::a_late_reply_is_never_taken_for_a_later_call,
    clients::calls_that_time_out_leave_nothing_on_the_server,
    clients::started_calls_are_collected_in_any_order,
    clients::dropped_calls_give_their_places_back,
    clients::select_says_which_call_is_done,
    clients::one_way_calls_arrive_once_each_in_order,
    clients::more_futures_than_places_share_a_client,
    clients::no_future_keeps_a_client_to_itself,
    clients::futures_that_lack_a_place_sleep_until_one_is_dropped,
    clients::a_future_that_is_set_aside_holds_up_no_later_call,
    servers::more_clients_than_doorbell_lines_are_served,
    servers::a_busy_client_does_not_push_ahead,
    servers::a_client_that_never_reads_holds_up_only_itself,
    servers::a_server_calls_another_unless_it_is_a_handler,
    servers::the_caller_is_who_the_system_says,
    servers::a_server_learns_at_once_which_idle_client_died,
    later::another_clients_call_can_give_the_reply,
    later::replies_and_events_from_outside_wake_an_idle_server,
    later::a_reply_that_is_dropped_fails_its_call,
    later::a_client_can_have_only_so_many_calls_deferred,
    later::every_subscriber_gets_its_events_and_then_their_end,
    later::unread_events_hold_up_no_call_and_are_not_lost,
    later::unread_events_hold_up_no_other_subscription,
    later::a_dropped_subscription_ends_and_frees_its_room,
    hostile::a_bad_request_is_refused_and_the_next_is_served,
    hostile::one_client_cannot_cancel_anothers_call,
    hostile::a_client_that_breaks_the_protocol_is_cut_off_alone,
    crashes::a_crash_tells_each_call_whether_it_may_have_run,
    crashes::a_crash_ends_every_waiting_future,
];

/// Those to run once.
pub const ONCE: &[Test] = tests![
    values::every_kind_of_value_makes_the_round_trip,
    values::borrowed_results_come_by_every_kind_of_call,
    values::what_does_not_fit_fails_that_call_alone,
    values::a_method_that_may_not_fit_is_refused_before_any_call,
    values::a_changed_method_fails_alone_and_by_name,
    later::what_either_end_keeps_of_a_connection_blocks_no_later_one,
    hostile::a_forged_reply_ends_the_connection_and_gives_no_value,
    hostile::no_server_can_keep_a_client_past_its_deadline,
];

/// Those that need a handler to preempt, which on Microkit it does not.
pub const PREEMPTIVE: &[Test] = tests![servers::a_handler_answers_while_the_main_thread_computes,];
