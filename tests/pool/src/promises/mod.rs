//! The tests. After each, every credit of every member must come back.

pub mod credits;
pub mod deaths;
pub mod hostile;
pub mod mappings;
pub mod passing;
pub mod unread;
pub mod zeros;

use alloc::boxed::Box;
use alloc::format;
use alloc::vec::Vec;
use core::time::Duration;

use uicom::{Buffer, Channel, Error, OwnedMessage, Pool};
use uicom_pd::Pd;

use crate::access::pool_of;
use crate::hand::HandClient;
use crate::layout::{MAIN, POOLS};

/// For what must not happen.
const BRIEFLY: Duration = Duration::from_millis(5);
/// For what must happen, even on a machine that is overloaded.
const PATIENTLY: Duration = Duration::from_secs(10);

pub type Outcome<T = ()> = Result<T, Box<dyn core::error::Error>>;

/// The runner's domain, and its clients of the others.
pub struct Rig {
    pd: Pd,
    main: Pool,
    middle: HandClient,
    last: HandClient,
}

impl Rig {
    pub fn run(pd: Pd, test: fn(&mut Self) -> Outcome) -> Outcome {
        let mut rig = Self {
            pd,
            main: pool_of(pd, MAIN).unwrap(),
            middle: hand(pd, "middle"),
            last: hand(pd, "last"),
        };
        test(&mut rig)?;
        rig.middle.reset()?;
        rig.last.reset()?;
        for (number, pool) in (0..).zip(&POOLS) {
            for &(member, credits, _) in pool.members {
                let available = |rig: &mut Self| match member {
                    "runner" => rig.pool(number).available(),
                    "middle" => rig.middle.available(number).unwrap().unwrap(),
                    _ => 0,
                };
                let are_back = rig.eventually(|rig| available(rig) == credits as usize);
                assert!(are_back, "{member} has lost credits in {:?}", pool.name);
            }
        }
        Ok(())
    }

    fn pool(&self, number: u8) -> Pool {
        pool_of(self.pd, number).unwrap()
    }

    /// A buffer of the main pool that holds `bytes`.
    fn filled(&self, bytes: &[u8]) -> Buffer {
        let mut buffer = self.main.try_alloc().unwrap();
        buffer.fill(bytes).unwrap();
        buffer
    }

    fn hand(&self, name: &str) -> HandClient {
        hand(self.pd, name)
    }

    /// A channel that `name` has accepted.
    fn line<S: OwnedMessage>(&self, name: &str) -> Outcome<Channel<S, Buffer>> {
        let mut hand = self.hand(name);
        let line = Channel::new(self.pd.connect(&format!("{name}-line")).unwrap());
        hand.open_line()?;
        Ok(line)
    }

    /// Returns once its successor serves.
    fn kill_middle(&mut self) {
        assert_eq!(self.middle.crash().unwrap_err().error(), Error::PeerCrashed);
        self.middle = self.hand("middle");
    }

    #[must_use]
    fn eventually(&mut self, mut condition: impl FnMut(&mut Self) -> bool) -> bool {
        let end = self.pd.now() + PATIENTLY;
        while !condition(self) {
            if self.pd.now() > end {
                return false;
            }
            self.pd.sleep(BRIEFLY).unwrap();
        }
        true
    }
}

/// A client whose server is known to be running.
fn hand(pd: Pd, name: &str) -> HandClient {
    let mut hand = HandClient::new(pd.connect(name).unwrap());
    hand.answer().unwrap();
    hand
}

#[track_caller]
fn contents(buffer: &Buffer) -> Vec<u8> {
    let mut bytes = alloc::vec![0; buffer.len()];
    buffer.read_bytes(0, &mut bytes).unwrap();
    bytes
}

/// A test and its name.
pub type Test = (&'static str, fn(&mut Rig) -> Outcome);

macro_rules! tests {
    ($($topic:ident::$test:ident,)*) => { &[$((stringify!($test), $topic::$test)),*] };
}

/// The tests that every platform runs.
pub const PORTABLE: &[Test] = tests![
    passing::a_buffer_goes_along_a_chain_and_back_without_a_copy,
    passing::no_access_leaves_the_narrowed_range,
    passing::bytes_are_copied_exactly_at_every_alignment,
    passing::buffers_travel_in_structs_and_collections,
    passing::buffers_travel_in_every_kind_of_call,
    passing::a_buffer_sent_by_reference_is_void_for_good,
    passing::a_send_that_is_refused_gives_the_buffer_back,
    passing::only_members_get_buffers,
    zeros::what_nobody_has_written_reads_as_zeros_at_every_holder,
    credits::a_member_that_hoards_takes_only_its_own_share,
    credits::a_drop_anywhere_gives_the_credit_back,
    credits::alloc_waits_for_a_drop_or_its_deadline,
    credits::a_member_cannot_borrow_past_its_limit,
    credits::one_message_cannot_pass_a_borrowers_limit,
    credits::a_borrower_cannot_take_its_drops_back,
    unread::closing_frees_what_was_not_received,
    unread::what_was_sent_before_closing_still_arrives,
    unread::a_buffer_sent_as_its_receiver_closes_is_freed,
    unread::a_failed_send_keeps_its_buffers_though_the_receiver_closes,
    unread::a_failed_send_keeps_its_buffers_though_the_receiver_dies,
    unread::a_late_answer_is_freed,
    unread::the_result_of_a_dropped_call_is_freed,
    unread::the_arguments_of_a_refused_call_are_freed,
    unread::the_events_of_a_dropped_subscription_are_freed,
    deaths::what_the_dead_held_or_was_being_sent_is_freed,
    deaths::what_the_dead_had_passed_on_stays_with_its_holder,
    deaths::what_the_dead_had_sent_still_arrives,
    deaths::a_restarted_member_gets_no_buffer_that_is_still_out,
    deaths::a_buffer_sent_to_a_restarting_server_arrives_or_is_freed,
    hostile::a_bad_descriptor_ends_that_connection_alone,
    hostile::a_descriptor_cannot_be_replayed,
    hostile::a_descriptor_of_a_pool_that_is_not_shared_is_refused,
    hostile::a_forged_argument_fails_that_call_alone,
    hostile::a_forged_ledger_cannot_return_a_buffer_twice,
    hostile::a_forged_ledger_cannot_return_anothers_buffer,
    hostile::in_a_pool_of_two_every_lie_ends_the_connection,
    hostile::a_liar_cannot_frame_the_next_member,
    hostile::denying_receipt_captures_no_later_buffer,
    hostile::a_trail_that_leads_nowhere_frees_its_buffer,
    hostile::a_dead_liar_keeps_nothing_in_flight,
    hostile::a_lie_about_what_was_written_reaches_no_other_buffer,
    hostile::a_scribbled_ledger_harms_no_other_buffer,
    mappings::a_member_cannot_write_anothers_ledger,
    mappings::the_root_shows_a_pool_only_to_its_members,
];

/// Those that need the main pool to be contiguous.
pub const PHYSICAL: &[Test] = tests![
    mappings::a_buffer_has_one_physical_address_at_every_member,
    mappings::a_device_is_shown_no_stale_byte_and_its_writes_are_kept,
    mappings::a_device_can_fill_a_buffer_that_was_never_zeroed,
];
