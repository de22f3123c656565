/* SPDX-License-Identifier: GPL-2.0-only */

/* Each core has one alarm, which signals the Notification of an IRQHandler at a time by the core's
 * time-stamp counter. It names the handler by its vector, so it holds no capability that could be
 * deleted. No device is involved, so nothing is masked and nothing needs an acknowledgement.
 *
 * The machine also has one relay: a Notification whose signals one core's timer interrupt passes on
 * to that of an IRQHandler. Nobody waits on the first, so signalling it switches no thread. */

#include <config.h>
#include <arch/machine.h>
#include <arch/model/smp.h>
#include <model/statedata.h>
#include <object/cnode.h>
#include <object/notification.h>
#include <uintr/alarm.h>
#include <uintr/invocation.h>
#include <uintr/timer.h>

static irq_t alarmIRQs[CONFIG_MAX_NUM_NODES];
static irq_t relayIRQ;
static word_t relayCore;

/* The timer has no IRQHandler, so its slot is free to hold the relay's source. */
static inline cte_t *
relaySlot(void)
{
    return &intStateIRQNode[irq_timer];
}

static inline bool_t
canSignal(cap_t cap)
{
    return cap_get_capType(cap) == cap_notification_cap && cap_notification_cap_get_capNtfnCanSend(cap);
}

/* Replaces the alarm of the caller's core. TIME_NEVER cancels it. */
exception_t
decodeSetAlarm(word_t length, word_t *buffer)
{
    word_t vector;

    if (length < 2) {
        return syscallError(seL4_TruncatedMessage);
    }
    if (decodeBoundedArg(0, length, buffer, irq_user_max - irq_user_min + 1, &vector) != EXCEPTION_NONE) {
        return EXCEPTION_SYSCALL_ERROR;
    }

    setThreadState(NODE_STATE(ksCurThread), ThreadState_Restart);
    alarmIRQs[getCurrentCPUIndex()] = irq_user_min + vector;
    timerSetDeadline(Deadline_Alarm, getSyscallArg(1, buffer));
    return EXCEPTION_NONE;
}

void
alarmTimerInterrupt(void)
{
    cap_t cap;

    if (!timerIsDue(Deadline_Alarm, x86_rdtsc())) {
        return;
    }
    timerSetDeadline(Deadline_Alarm, TIME_NEVER);

    cap = intStateIRQNode[alarmIRQs[getCurrentCPUIndex()]].cap;
    if (canSignal(cap)) {
        sendSignal(NTFN_PTR(cap_notification_cap_get_capNtfnPtr(cap)),
                   cap_notification_cap_get_capNtfnBadge(cap));
    }
}

/* Replaces the relay, and moves it to the caller's core. Revoking the source ends it. */
exception_t
decodeSetRelay(word_t length, extra_caps_t excaps, word_t *buffer)
{
    word_t vector;
    cap_t cap;

    if (decodeBoundedArg(0, length, buffer, irq_user_max - irq_user_min + 1, &vector) != EXCEPTION_NONE ||
            decodeExtraCap(excaps, cap_notification_cap, &cap) != EXCEPTION_NONE) {
        return EXCEPTION_SYSCALL_ERROR;
    }
    if (!cap_notification_cap_get_capNtfnCanReceive(cap)) {
        return invalidCapability(1);
    }

    setThreadState(NODE_STATE(ksCurThread), ThreadState_Restart);
    cteDeleteOne(relaySlot());
    cteInsert(cap, excaps.excaprefs[0], relaySlot());
    relayIRQ = irq_user_min + vector;
    __atomic_store_n(&relayCore, getCurrentCPUIndex(), __ATOMIC_RELAXED);
    return EXCEPTION_NONE;
}

/* The relay's source, if it is this core's and has been signalled. The type and the address share a
 * word, so without the lock this reads at worst memory that a Notification has just left. */
static inline notification_t *
relayPending(void)
{
    cap_t cap = { .words = { __atomic_load_n(&relaySlot()->cap.words[0], __ATOMIC_RELAXED), 0 } };
    notification_t *source;

    if (__atomic_load_n(&relayCore, __ATOMIC_RELAXED) != getCurrentCPUIndex() ||
            cap_get_capType(cap) != cap_notification_cap) {
        return NULL;
    }
    source = NTFN_PTR(cap_notification_cap_get_capNtfnPtr(cap));
    return notification_ptr_get_state(source) == NtfnState_Active ? source : NULL;
}

bool_t
relayIsPending(void)
{
    return relayPending() != NULL;
}

void
relayTimerInterrupt(void)
{
    notification_t *source = relayPending();
    cap_t cap;

    if (!source) {
        return;
    }
    notification_ptr_set_state(source, NtfnState_Idle);
    cap = intStateIRQNode[relayIRQ].cap;
    if (canSignal(cap)) {
        sendSignal(NTFN_PTR(cap_notification_cap_get_capNtfnPtr(cap)),
                   notification_ptr_get_ntfnMsgIdentifier(source));
    }
}
