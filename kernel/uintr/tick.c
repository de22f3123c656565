/* SPDX-License-Identifier: GPL-2.0-only */

/* The invocations with which a receiver gets its core's timer as a user interrupt. delivery.c lends
 * the timer at each load, and takes it back at each unload.
 *
 * The kernel counts no time slice meanwhile, so the authority comes from IRQControl. The grant ends
 * when the receiver loses its vector. */

#include <config.h>

#ifdef CONFIG_UINTR

#include <arch/machine.h>
#include <uintr/hooks.h>
#include <uintr/invocation.h>
#include <uintr/objects.h>

/* With less, a thread could hardly get from one interrupt to the next. */
#define MIN_TICK_US 5

/* A period of zero stops the ticks. */
static void
uintrSetTick(uintr_notif_t *notif, uint64_t period)
{
    notif->tickPeriod = period;
    notif->tickedAt = x86_rdtsc();
}

exception_t
decodeGrantTimer(word_t length, word_t *buffer)
{
    word_t vector, core, userVector;
    uintr_notif_t *notif;

    if (decodeBoundedArg(2, length, buffer, UINTR_USER_VECTORS, &userVector) != EXCEPTION_NONE ||
            decodeBoundedArg(1, length, buffer, ksNumCPUs, &core) != EXCEPTION_NONE ||
            decodeBoundedArg(0, length, buffer, irq_user_max - irq_user_min + 1, &vector) != EXCEPTION_NONE) {
        userError("IRQControl GrantTimer: Needs a vector, a core and a user vector.");
        return EXCEPTION_SYSCALL_ERROR;
    }
    notif = uintrNotifOfIRQ[irq_user_min + vector];
    if (!notif || notif->throughKernel) {
        userError("IRQControl GrantTimer: The CPU delivers that vector to no receiver.");
        return syscallError(seL4_IllegalOperation);
    }

    setThreadState(NODE_STATE(ksCurThread), ThreadState_Restart);
    uintrDetach(notif->tcb);
    notif->mayTick = true;
    notif->tickCore = core;
    notif->tickVector = userVector;
    uintrSetTick(notif, 0);
    uintrAttach(notif->tcb);
    return EXCEPTION_NONE;
}

exception_t
decodeSetTick(irq_t irq, word_t length, word_t *buffer)
{
    uintr_notif_t *notif = uintrNotifOfIRQ[irq];
    word_t period = 0;

    if (!notif || !notif->mayTick) {
        userError("IRQHandler SetTick: The vector's receiver has not been granted a timer.");
        return syscallError(seL4_IllegalOperation);
    }
    /* Other senders wait for the next tick, so it comes no later than the kernel's own would. */
    if ((length == 0 || getSyscallArg(0, buffer) != 0) &&
            decodeRangedArg(0, length, buffer, (word_t)x86KStscKHz * MIN_TICK_US / 1000,
                            (word_t)x86KStscKHz * CONFIG_TIMER_TICK_MS, &period) != EXCEPTION_NONE) {
        userError("IRQHandler SetTick: Needs a period of 5 us to one tick, or zero.");
        return EXCEPTION_SYSCALL_ERROR;
    }

    setThreadState(NODE_STATE(ksCurThread), ThreadState_Restart);
    uintrDetach(notif->tcb);
    uintrSetTick(notif, period);
    uintrAttach(notif->tcb);
    return EXCEPTION_NONE;
}

#endif /* CONFIG_UINTR */
