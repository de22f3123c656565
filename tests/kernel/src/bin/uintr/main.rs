//! The user-interrupt capabilities and budgets, on four cores and a kernel with counters.

#![no_std]
#![cfg_attr(uicom_sel4, no_main)]

#[cfg(not(uicom_sel4))]
extern crate std;

mod budget;
mod cost;
mod delivery;
mod handler;
mod invocations;
mod lifetime;
mod revocation;
mod tick;
mod waiting;
mod wrappers;

use base_kernel::Root;
use kernel_tests::{MODES, Runner, model, run, signal_wait};

base_kernel::root_task!(tests);

fn tests(root: &mut Root) {
    let mut runner = Runner::new(root);
    run!(runner, invocations:
        each_needs_its_right,
        each_needs_its_own_kind_of_object,
        each_needs_all_its_arguments,
        each_needs_the_right_kind_of_argument,
        numbers_are_checked,
        handler_addresses_are_checked,
        nothing_is_bound_twice,
        nothing_is_undone_twice,
        a_pin_cannot_be_a_receivers_vector,
        rights_never_grow,
        a_badge_locks_its_vector_for_good,
        a_full_table_is_an_error,
        a_crowded_table_is_an_error,
        device_memory_cannot_hold_the_objects,
        a_release_kernel_has_no_trigger,
        only_a_call_is_answered,
    );
    run!(runner, delivery with MODES:
        each_vector_arrives_alone,
        masked_interrupts_coalesce_and_the_highest_comes_first,
        interrupts_wait_for_set_up_in_any_order,
        a_sender_on_the_same_core_is_heard,
        threads_on_one_core_keep_their_own_state,
        a_receiver_that_coalesced_interrupts_can_still_be_woken,
        a_bound_notification_ends_a_receive,
        the_lowest_priority_is_woken_on_an_idle_core,
        a_device_interrupt_is_forwarded,
    );
    run!(runner, delivery:
        a_thread_cannot_use_the_previous_threads_table,
        a_wake_up_keeps_the_notifications_queue_in_order,
        no_user_can_read_the_objects,
        every_vector_of_the_kernel_can_have_a_receiver,
    );
    run!(runner, revocation:
        a_badge_takes_only_its_own_entries,
        the_original_takes_every_entry,
        a_revoked_index_is_not_given_out_again,
        a_moved_capability_still_revokes,
        an_entry_keeps_its_receiver_until_it_goes,
        a_dead_receiver_does_not_fault_its_sender,
        a_deleted_table_leaves_its_threads,
        freed_memory_is_untouched_by_a_busy_sender,
        changing_an_entry_waits_for_running_senders,
        a_deleted_irq_handler_takes_the_vector_back,
        revocation_ends_forwarding,
    );
    run!(runner, lifetime:
        objects_from_used_memory_start_empty,
        a_freed_table_is_untouched_by_its_busy_senders,
        a_capability_sent_in_a_message_keeps_its_limits,
        a_thread_that_deletes_itself_leaves_both_objects,
    );
    run!(runner, lifetime with MODES:
        a_long_revocation_finishes_under_a_flood,
        a_thread_that_moves_itself_takes_its_interrupts_along,
    );
    signal_wait::tests(&mut runner);
    run!(runner, cost:
        other_threads_touch_no_msr,
        system_calls_and_ticks_touch_no_msr,
        hardware_delivery_enters_no_kernel,
        kernel_delivery_enters_once,
        a_sleeper_keeps_its_table_loaded,
        signal_wait_enters_once_for_each_turn,
        counters_count,
        a_tick_takes_the_lock_only_while_threads_share_a_priority,
    );
    run!(runner, cost with MODES:
        a_flood_at_a_receiver_that_is_not_running_is_bounded,
        a_flood_at_a_masked_receiver_is_bounded,
    );
    run!(runner, budget:
        invocations_are_checked,
        a_hog_gets_its_budget_and_no_more,
        a_lower_thread_gets_what_two_hogs_leave,
        threads_that_share_a_budget_get_it_once,
        a_late_burst_does_not_join_the_next_budget,
        no_timing_of_sleeps_gains_time,
        the_fast_path_gains_no_time,
        signal_wait_gains_no_time,
        a_tiny_budget_makes_progress_at_its_own_rate,
        a_thread_within_its_budget_is_never_held,
        a_signal_and_a_device_interrupt_wait_for_the_refill,
        a_thread_may_wake_just_as_its_budget_returns,
        a_new_thread_does_not_refill_a_budget,
        a_held_thread_runs_once_its_budget_is_gone,
        a_thread_can_limit_and_free_itself,
        an_overrun_can_be_a_fault,
    );
    run!(runner, budget with MODES:
        a_user_interrupt_waits_for_the_refill,
        no_user_interrupt_is_lost_as_a_budget_ends_or_returns,
    );
    run!(runner, tick:
        invocations_are_checked,
        ticks_enter_no_kernel_and_can_be_stopped,
        the_kernel_can_stop_the_thread_and_gets_its_timer_back,
        the_grant_is_for_one_core_and_one_vector,
        a_budget_keeps_the_timer_with_the_kernel,
        a_send_waits_at_most_one_tick,
        ticks_stop_in_sleep_and_no_send_is_lost,
    );
    run!(runner, handler:
        every_register_survives_a_storm,
        the_stack_is_right_on_the_way_out_of_a_system_call,
        a_new_handler_takes_the_old_ones_place,
        an_overflow_hits_the_guard_page,
        a_switcher_preempts_tasks,
    );
    run!(runner, waiting:
        a_pause_lasts_until_its_deadline,
        a_store_ends_a_monitored_wait,
        an_interrupt_ends_a_pause,
    );
    run!(runner, wrappers:
        the_self_test_passes_and_leaves_nothing,
        dropping_undoes_everything,
        a_failed_installation_leaves_nothing,
        errors_name_their_cause,
    );
    for seed in 0..4 {
        runner.run(
            format_args!("random_invocations_match_the_model::{seed}"),
            |lab| model::check(lab, seed, if lab.long { 20_000 } else { 1_000 }),
        );
    }
}
