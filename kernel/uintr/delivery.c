/* SPDX-License-Identifier: GPL-2.0-only */

/* Getting an interrupt from a UPID to its thread.
 *
 * A receiver owns one interrupt vector. While its thread is loaded, UINV is that vector and the CPU
 * delivers. At any other time the same interrupt enters the kernel, and pending bits wait in PIR.
 *
 * A sender notifies only if it finds ON clear. So whoever sets ON must see to it that someone will
 * clear it and then read PIR: the next load, the next tick, or an IPI that is on its way.
 *
 * A core whose thread does not use UINTR has UIRR, UINV and the table's MSR all zero. The idle thread
 * sends nothing, so it keeps the last thread's table. */

#include <config.h>

#ifdef CONFIG_UINTR

#include <arch/kernel/apic.h>
#include <arch/machine.h>
#include <arch/model/smp.h>
#include <object/notification.h>
#include <object/tcb.h>
#include <plat/machine/hardware.h>
#include <plat/machine/interrupt.h>
#include <uintr/hooks.h>
#include <uintr/objects.h>
#include <uintr/timer.h>
#include <uintr/wake.h>

#define CPUID_FEATURES    7
#define CPUID_ECX_WAITPKG BIT(5)
#define CPUID_EDX_UINTR   BIT(5)
#define CR4_UINTR         BIT(25)

#define IA32_UMWAIT_CONTROL    0xe1
#define IA32_UINTR_RR          0x985
#define IA32_UINTR_HANDLER     0x986
#define IA32_UINTR_STACKADJUST 0x987
#define IA32_UINTR_MISC        0x988
#define IA32_UINTR_PD          0x989
#define IA32_UINTR_TT          0x98a

#define STACKADJUST_LOAD BIT(0)
#define TT_ENABLE        BIT(0)

bool_t uintrPresent;
uintr_notif_t *uintrNotifOfIRQ[maxIRQ + 1];

/* What a core's MSRs hold, so that a thread that comes back to it need not have them written again. */
typedef struct uintr_core {
    /* Whose handler, stack and UPID. They have no effect while UIRR and UINV are zero. */
    uintr_notif_t *receiver;
    /* What each load of that receiver writes to its UPID, and to IA32_UINTR_MISC. SN is set exactly
     * while the receiver has the core's timer. */
    word_t control;
    word_t misc;
    /* It is only ever compared, so it may have been deleted. */
    uipi_table_t *table;
} ALIGN(L1_CACHE_LINE_SIZE) uintr_core_t;

static uintr_core_t uintrCores[CONFIG_MAX_NUM_NODES];

BOOT_CODE void
uintrInitCPU(void)
{
    if (x86_cpuid_eax(0, 0) < CPUID_FEATURES) {
        return;
    }
    if (x86_cpuid_ecx(CPUID_FEATURES, 0) & CPUID_ECX_WAITPKG) {
        /* Allow both depths, with no limit: the tick ends every wait. */
        x86_wrmsr(IA32_UMWAIT_CONTROL, 0);
    }
    if (x86_cpuid_edx(CPUID_FEATURES, 0) & CPUID_EDX_UINTR) {
        /* Only a reset is known to clear these, and something else may have run since the last. */
        x86_wrmsr(IA32_UINTR_MISC, 0);
        x86_wrmsr(IA32_UINTR_RR, 0);
        x86_wrmsr(IA32_UINTR_TT, 0);
        write_cr4(read_cr4() | CR4_UINTR);
        uintrPresent = true;
    }
}

static inline word_t
uintrReadMSR(uint32_t msr)
{
    COUNTERS_COND_STATEMENT(countEvents(Event_MSRAccess, 1);)
    return x86_rdmsr(msr);
}

static inline void
uintrWriteMSR(uint32_t msr, word_t value)
{
    COUNTERS_COND_STATEMENT(countEvents(Event_MSRAccess, 1);)
    x86_wrmsr(msr, value);
}

static inline word_t
uintrVector(uintr_notif_t *notif)
{
    return notif->irq + IRQ_INT_OFFSET;
}

/* The control word of a UPID that notifies this core. */
static inline word_t
uintrControl(uintr_notif_t *notif, word_t core)
{
    word_t destination = cpuIndexToID(core) << (x86KSuseX2APIC ? 0 : 8);

    return upid_control_new(destination, uintrVector(notif), false, false).words[0];
}

/* Aims notifications at a core and clears ON, in one store. The locked access to PIR that must
 * follow then sees every sender that found ON set. */
static inline void
uintrOpen(uintr_notif_t *notif, word_t control)
{
    __atomic_store_n(&notif->upid.control, control, __ATOMIC_RELAXED);
    notif->throttled = false;
}

static inline word_t
uintrTakeRequests(uintr_notif_t *notif)
{
    return __atomic_exchange_n(&notif->upid.requests, 0, __ATOMIC_SEQ_CST);
}

/* Sets ON. Returns whether it was clear, which makes it the caller's job to notify. */
static inline bool_t
uintrClaim(uintr_notif_t *notif)
{
    return !(__atomic_fetch_or(&notif->upid.control, UPID_OUTSTANDING, __ATOMIC_SEQ_CST) &
             UPID_OUTSTANDING);
}

static void
uintrSendIPI(uintr_notif_t *notif)
{
    COUNTERS_COND_STATEMENT(countEvents(Event_IPI, 1);)
    IPI_ICR_BARRIER;
    apic_send_ipi_core(uintrVector(notif), cpuIndexToID(notif->tcb->tcbAffinity));
}

/* Whether a Notification could wake the thread. It leaves this state only by way of a load. */
static inline bool_t
uintrIsWaiting(tcb_t *tcb)
{
    word_t state = thread_state_get_tsType(tcb->tcbState);

    return state == ThreadState_BlockedOnNotification || state == ThreadState_BlockedOnReceive;
}

/* Leaves the UPID as it must be while its thread is not loaded. This must not signal: it runs
 * inside the scheduler, and on a stall it runs without the lock. */
static inline void
uintrPark(uintr_notif_t *notif, word_t undelivered)
{
    if (undelivered) {
        __atomic_fetch_or(&notif->upid.requests, undelivered, __ATOMIC_SEQ_CST);
    }
    if (!uintrIsWaiting(notif->tcb)) {
        /* The next load will look at PIR, so senders need raise nothing. */
        uintrClaim(notif);
    } else if (notif->throttled || (undelivered && uintrClaim(notif))) {
        uintrSendIPI(notif);
    }
}

static inline word_t
uintrMisc(word_t uinv)
{
    return uintr_misc_new(uinv, UIPI_TABLE_ENTRIES - 1).words[0];
}

static inline void
uintrLoadTable(uipi_table_t *table)
{
    uintr_core_t *core = &uintrCores[getCurrentCPUIndex()];

    if (core->table != table) {
        core->table = table;
        uintrWriteMSR(IA32_UINTR_TT, table ? (word_t)table->entries | TT_ENABLE : 0);
    }
}

/* The timer raises the receiver's own vector, so the CPU delivers what it finds in PIR. The tick's
 * bit must be there beforehand: the handler posts the next with SENDUIPI, and SN keeps that from
 * being delivered at once. SN also makes every other sender wait for a tick.
 *
 * Each load starts a whole period, so a thread that never runs for that long at a stretch would get
 * no tick. At most once in a period, therefore, a load begins with one. */
static void NO_INLINE
uintrStartTicks(uintr_core_t *core, uintr_notif_t *notif, word_t requests)
{
    uint32_t now = x86_rdtsc();

    if (notif->tickCore != getCurrentCPUIndex() || !timerLend(uintrVector(notif), notif->tickPeriod)) {
        return;
    }
    core->control |= UPID_SUPPRESSED;
    __atomic_fetch_or(&notif->upid.control, UPID_SUPPRESSED, __ATOMIC_SEQ_CST);
    __atomic_fetch_or(&notif->upid.requests, BIT(notif->tickVector), __ATOMIC_SEQ_CST);
    if (now - notif->tickedAt >= notif->tickPeriod) {
        notif->tickedAt = now;
        uintrWriteMSR(IA32_UINTR_RR, requests | BIT(notif->tickVector));
    }
}

/* Returns what is undelivered, with what senders have posted since the last tick. The tick's own bit
 * is left out, or the thread could never sleep. */
static word_t NO_INLINE
uintrStopTicks(uintr_core_t *core, uintr_notif_t *notif, word_t undelivered)
{
    timerReclaim();
    if (undelivered & BIT(notif->tickVector)) {
        /* The thread was masked, so the next load owes it this tick. */
        notif->tickedAt = x86_rdtsc() - notif->tickPeriod;
    }
    core->control &= ~UPID_SUPPRESSED;
    /* Before PIR is read, so that a sender either is seen there or notifies. */
    __atomic_fetch_and(&notif->upid.control, ~UPID_SUPPRESSED, __ATOMIC_SEQ_CST);
    return (undelivered | uintrTakeRequests(notif)) & ~BIT(notif->tickVector);
}

static inline void FORCE_INLINE
uintrLoad(tcb_uintr_t *state)
{
    uintr_core_t *core = &uintrCores[getCurrentCPUIndex()];
    uintr_notif_t *notif = state->receiver;
    word_t misc = uintrMisc(0);

    if (likely(notif != NULL)) {
        word_t requests;

        if (unlikely(core->receiver != notif)) {
            core->receiver = notif;
            core->control = uintrControl(notif, getCurrentCPUIndex());
            core->misc = uintrMisc(notif->throughKernel ? 0 : uintrVector(notif));
            uintrWriteMSR(IA32_UINTR_HANDLER, notif->handler);
            uintrWriteMSR(IA32_UINTR_STACKADJUST, notif->stackTop | STACKADJUST_LOAD);
            uintrWriteMSR(IA32_UINTR_PD, (word_t)&notif->upid);
        }
        misc = core->misc;
        uintrOpen(notif, core->control);
        requests = uintrTakeRequests(notif);
        if (requests) {
            uintrWriteMSR(IA32_UINTR_RR, requests);
        }
        if (unlikely(notif->tickPeriod)) {
            uintrStartTicks(core, notif, requests);
        }
    }
    uintrWriteMSR(IA32_UINTR_MISC, misc);
    uintrLoadTable(state->table);
    if (state->unmasked) {
        asm volatile("stui");
    } else {
        asm volatile("clui");
    }
}

/* It leaves the table loaded. */
static inline void
uintrUnload(tcb_uintr_t *state)
{
    uintr_core_t *core = &uintrCores[getCurrentCPUIndex()];
    uintr_notif_t *notif = state->receiver;

    asm volatile("testui; clui" : "=@ccc"(state->unmasked));
    if (notif) {
        word_t undelivered = uintrReadMSR(IA32_UINTR_RR);

        uintrWriteMSR(IA32_UINTR_MISC, 0);
        if (undelivered) {
            uintrWriteMSR(IA32_UINTR_RR, 0);
        }
        if (unlikely(core->control & UPID_SUPPRESSED)) {
            undelivered = uintrStopTicks(core, notif, undelivered);
        }
        uintrPark(notif, undelivered);
    }
}

void NO_INLINE
uintrSwitchActive(tcb_t *from, tcb_t *to)
{
    tcb_t *idle = NODE_STATE(ksIdleThread);

    if (from == to) {
        return;
    }
    if (from == idle) {
        idle->tcbSwitchWork.uintr = false;
    } else if (from->tcbSwitchWork.uintr) {
        uintrUnload(&from->tcbArch.uintr);
    }
    if (to->tcbSwitchWork.uintr) {
        uintrLoad(&to->tcbArch.uintr);
    } else if (to == idle) {
        /* This brings the next switch here, even if it is to a thread that has no table. */
        idle->tcbSwitchWork.uintr = uintrCores[getCurrentCPUIndex()].table != NULL;
    } else {
        uintrLoadTable(NULL);
    }
}

/* Afterwards no core has the thread's state loaded, and its senders notify nobody. */
void
uintrDetach(tcb_t *tcb)
{
    tcb_uintr_t *state;

    if (!tcb) {
        return;
    }
    state = &tcb->tcbArch.uintr;
    remoteTCBStall(tcb);
    if (tcb == NODE_STATE(ksCurThread) && tcb->tcbSwitchWork.uintr) {
        uintrUnload(state);
        uintrLoadTable(NULL);
    }
    if (state->receiver) {
        __atomic_store_n(&state->receiver->upid.control, UPID_SUPPRESSED, __ATOMIC_SEQ_CST);
        for (word_t core = 0; core < CONFIG_MAX_NUM_NODES; core++) {
            if (uintrCores[core].receiver == state->receiver) {
                uintrCores[core].receiver = NULL;
            }
        }
    }
    state->receiver = NULL;
    tcb->tcbSwitchWork.uintr = false;
}

void
uintrAttach(tcb_t *tcb)
{
    tcb_uintr_t *state;
    uintr_notif_t *notif;

    if (!tcb) {
        return;
    }
    state = &tcb->tcbArch.uintr;
    notif = state->notif;
    state->receiver = notif && notif->handler && notif->irq != irqInvalid ? notif : NULL;
    /* With any UPID, so that the thread keeps its own UIF. */
    tcb->tcbSwitchWork.uintr = notif || state->table;

    if (tcb == NODE_STATE(ksCurThread)) {
        if (tcb->tcbSwitchWork.uintr) {
            uintrLoad(state);
        }
    } else if (state->receiver) {
        uintrOpen(notif, uintrControl(notif, tcb->tcbAffinity));
        uintrPark(notif, uintrTakeRequests(notif));
    }
}

void
uintrPrepareThreadDelete(tcb_t *tcb)
{
    if (tcb->tcbArch.uintr.notif) {
        uintrUninstallUPID(tcb->tcbArch.uintr.notif);
    }
    if (tcb->tcbArch.uintr.table) {
        uipiUninstallUITT(tcb);
    }
}

/* Does what the CPU's notification processing would, for the loaded thread. */
static void
uintrCollect(uintr_notif_t *notif)
{
    word_t pending = uintrReadMSR(IA32_UINTR_RR);
    word_t requests = __atomic_load_n(&notif->upid.requests, __ATOMIC_RELAXED);
    /* A masked thread that is only told the same again would pay an entry for every send. */
    bool_t throttle = notif->throughKernel && requests && !(requests & ~pending);

    if (throttle) {
        uintrClaim(notif);
        notif->throttled = true;
    } else {
        uintrOpen(notif, uintrCores[getCurrentCPUIndex()].control);
    }
    uintrWriteMSR(IA32_UINTR_RR, pending | uintrTakeRequests(notif));
}

/* Whether a sender is behind the receiver's vector. If not, it is a tick that came as the timer was
 * being taken back, and must not end the sleep. */
static inline bool_t
uintrIsNotified(uintr_notif_t *notif)
{
    return __atomic_load_n(&notif->upid.control, __ATOMIC_RELAXED) & UPID_OUTSTANDING;
}

/* ON stays set until the thread is loaded, so a flood costs no second entry. */
static inline void
uintrWake(uintr_notif_t *notif)
{
    cap_t cap = intStateIRQNode[notif->irq].cap;

    if (cap_get_capType(cap) == cap_notification_cap) {
        sendSignal(NTFN_PTR(cap_notification_cap_get_capNtfnPtr(cap)),
                   cap_notification_cap_get_capNtfnBadge(cap));
    }
}

static inline bool_t
uintrIsReceiving(uintr_notif_t *notif)
{
    return notif->tcb && notif->tcb->tcbArch.uintr.receiver;
}

/* Does what SENDUIPI would, with no IPI unless the thread may be running on another core. */
void
uintrPost(uintr_notif_t *notif, word_t userVector)
{
    __atomic_fetch_or(&notif->upid.requests, BIT(userVector), __ATOMIC_SEQ_CST);
    if (!uintrIsReceiving(notif)) {
        return;
    }
    if (notif->tcb == NODE_STATE(ksCurThread)) {
        uintrCollect(notif);
    } else if (uintrClaim(notif)) {
        if (uintrIsWaiting(notif->tcb)) {
            uintrWake(notif);
        } else {
            uintrSendIPI(notif);
        }
    }
}

/* The usual wake-up: the receiver's core is idle, and it alone waits on its Notification. This leaves
 * the kernel, or else returns with nothing changed. The idle thread has no registers worth saving. */
void
uintrWakeFastpath(interrupt_t vector)
{
    word_t irq = vector - IRQ_INT_OFFSET;
    uintr_notif_t *notif;
    cap_t cap;

    /* Without the lock this is only a hint. */
    if (unlikely(irq > maxIRQ || !__atomic_load_n(&uintrNotifOfIRQ[irq], __ATOMIC_RELAXED))) {
        return;
    }
    NODE_LOCK_IRQ;
    notif = uintrNotifOfIRQ[irq];
    cap = intStateIRQNode[irq].cap;
    if (likely(notif && uintrIsNotified(notif) && cap_capType_equals(cap, cap_notification_cap))) {
        notification_t *ntfn = cap_notification_cap_get_capNtfnPtr_fp(cap);
        tcb_t *tcb = notification_ptr_get_ntfnQueue_head_fp(ntfn);

        if (likely(tcb && tcb->tcbArch.uintr.receiver == notif && wakeIsSimple(tcb))) {
            COUNTERS_COND_STATEMENT(countEvents(Event_Entry, 1);)
            apic_ack_active_interrupt();
            wakeAndSwitch(ntfn, tcb, cap_notification_cap_get_capNtfnBadge(cap));
        }
    }
    NODE_UNLOCK;
}

bool_t
uintrHandleIRQ(irq_t irq)
{
    uintr_notif_t *notif = uintrNotifOfIRQ[irq];
    cap_t target;

    if (notif) {
        /* In any other state, the thread's next load will find the bits, or its last one has. */
        if (notif->tcb == NODE_STATE(ksCurThread) && uintrIsReceiving(notif)) {
            uintrCollect(notif);
        } else if (uintrIsReceiving(notif) && uintrIsWaiting(notif->tcb) && uintrIsNotified(notif)) {
            uintrWake(notif);
        }
        return true;
    }

    target = intStateIRQNode[irq].cap;
    if (cap_get_capType(target) == cap_uintr_notif_cap) {
        maskInterrupt(true, irq);
        uintrPost(UINTR_NOTIF_PTR(target), cap_uintr_notif_cap_get_capUINTRBadge(target));
        return true;
    }
    return false;
}

void
uintrTimerTick(void)
{
    uintr_notif_t *notif = NODE_STATE(ksCurThread)->tcbArch.uintr.receiver;

    if (notif && notif->throttled) {
        uintrCollect(notif);
    }
}

#endif /* CONFIG_UINTR */
