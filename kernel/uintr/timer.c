/* SPDX-License-Identifier: GPL-2.0-only */

/* Each core's timer. The local APIC counts down once, to the next tick or an earlier deadline. The
 * time-stamp counter alone says what is due, so an interrupt that comes early does no harm.
 *
 * A tick takes the kernel lock only if there is a time slice to count, or a signal to relay. */

#include <config.h>
#include <arch/kernel/apic.h>
#include <arch/kernel/traps.h>
#include <arch/machine.h>
#include <arch/model/smp.h>
#include <kernel/thread.h>
#include <model/statedata.h>
#include <uintr/alarm.h>
#include <uintr/hooks.h>
#include <uintr/timer.h>

compile_assert(no_domain_needs_every_tick, CONFIG_NUM_DOMAINS == 1)

/* A tick may come this fraction of its period early. The two clocks' rates are not known exactly,
 * and waiting out the difference would cost each tick a second interrupt. */
#define TICK_SLACK 16

/* Only its own core touches one, with or without the lock. */
typedef struct core_timer {
    uint64_t nextTick;
    uint64_t deadlines[NumDeadlines];
    /* When the interrupt will come. It is in the past while the interrupt is being handled. */
    uint64_t armed;
    /* A receiver of user interrupts has it. */
    bool_t isLent;
} ALIGN(L1_CACHE_LINE_SIZE) core_timer_t;

static core_timer_t coreTimers[CONFIG_MAX_NUM_NODES] = {
    [0 ... CONFIG_MAX_NUM_NODES - 1] = { .deadlines = { [0 ... NumDeadlines - 1] = TIME_NEVER } }
};

static inline core_timer_t *
timerOfCore(void)
{
    return &coreTimers[getCurrentCPUIndex()];
}

static inline uint64_t
timerTickLength(void)
{
    return (uint64_t)x86KStscKHz * CONFIG_TIMER_TICK_MS;
}

#define TIMER_ONE_SHOT 0
#define TIMER_PERIODIC 1

static inline void
timerSetMode(word_t mode, word_t vector)
{
    apic_write_reg(APIC_LVT_TIMER, apic_lvt_new(mode, 0, 0, 0, 0, 0, 0, vector).words[0]);
}

/* The first interrupt sets the next. The count comes last because one that ran out while the timer
 * was masked would be the core's only one. */
BOOT_CODE void
timerInitCPU(void)
{
    timerSetMode(TIMER_ONE_SHOT, int_timer);
    apic_write_reg(APIC_TIMER_COUNT, 1);
}

static inline uint64_t
timerFirstDeadline(core_timer_t *timer)
{
    uint64_t first = TIME_NEVER;

    for (word_t which = 0; which < NumDeadlines; which++) {
        first = MIN(first, timer->deadlines[which]);
    }
    return first;
}

static void
timerArm(core_timer_t *timer, uint64_t time)
{
    uint64_t now = x86_rdtsc();

    /* The kernel's last interrupt may arrive after the timer has been lent. */
    if (unlikely(timer->isLent)) {
        return;
    }
    timer->armed = time;
    if (time <= now) {
        /* Even the shortest count could let the thread run first. */
        apic_send_ipi_core(int_timer, cpuIndexToID(getCurrentCPUIndex()));
    } else {
        /* No time is much more than a tick away, unless the counter has been set back. */
        uint64_t cycles = MIN(time - now, 2 * timerTickLength());

        apic_write_reg(APIC_TIMER_COUNT, cycles * x86KSapicKHz / x86KStscKHz + 1);
    }
}

static inline void
timerRearm(core_timer_t *timer)
{
    uint64_t first = timerFirstDeadline(timer);

    timerArm(timer, MIN(timer->nextTick, first));
}

bool_t
timerLend(word_t vector, uint64_t period)
{
    core_timer_t *timer = timerOfCore();

    if (timerFirstDeadline(timer) != TIME_NEVER) {
        return false;
    }
    timer->isLent = true;
    timerSetMode(TIMER_PERIODIC, vector);
    apic_write_reg(APIC_TIMER_COUNT, MAX(period * x86KSapicKHz / x86KStscKHz, 1));
    return true;
}

/* On a stall this runs without the lock. */
void
timerReclaim(void)
{
    core_timer_t *timer = timerOfCore();

    timer->isLent = false;
    timer->nextTick = x86_rdtsc() + timerTickLength();
    timerSetMode(TIMER_ONE_SHOT, int_timer);
    timerRearm(timer);
}

/* A deadline that moves away leaves the timer as it is: one idle interrupt costs less than writing
 * to the APIC at every switch. */
void
timerSetDeadline(enum timer_deadline which, uint64_t time)
{
    core_timer_t *timer = timerOfCore();

    timer->deadlines[which] = time;
    if (time < timer->armed) {
        timerArm(timer, time);
    }
}

bool_t
timerIsDue(enum timer_deadline which, uint64_t now)
{
    return timerOfCore()->deadlines[which] <= now;
}

static inline bool_t
timerIsTickDue(core_timer_t *timer, uint64_t now)
{
    return timer->nextTick <= now + timerTickLength() / TICK_SLACK;
}

/* The part of a tick that needs no lock. No other core changes the current thread, or its receiver,
 * without a stall, and this core takes none before it leaves the kernel. */
static inline void
timerPassTick(core_timer_t *timer, uint64_t now)
{
    timer->nextTick += timerTickLength();
    if (timerIsTickDue(timer, now)) {
        /* Ticks that were missed are not made up. */
        timer->nextTick = now + timerTickLength();
    }
    UINTR_COND_STATEMENT(uintrTimerTick();)
}

/* Whether a thread of the current one's priority is waiting for this core. Another core may be
 * adding one just now, which the next tick will see. One of a higher priority comes with an IPI. */
static inline bool_t
timerIsCoreShared(void)
{
    word_t queue = ready_queues_index(0, NODE_STATE(ksCurThread)->tcbPriority);

    return __atomic_load_n(&NODE_STATE(ksReadyQueues)[queue].head, __ATOMIC_RELAXED) != NULL;
}

void
timerFastpath(void)
{
    core_timer_t *timer = timerOfCore();
    uint64_t now = x86_rdtsc();

    COUNTERS_COND_STATEMENT(countEvents(Event_Tick, 1);)
    if (timerFirstDeadline(timer) <= now) {
        return;
    }
    if (timerIsTickDue(timer, now)) {
        if (timerIsCoreShared() || relayIsPending()) {
            return;
        }
        timerPassTick(timer, now);
    }
    timerRearm(timer);
    apic_ack_active_interrupt();
    restore_user_context();
}

void
timerSlowpath(void)
{
    core_timer_t *timer = timerOfCore();
    uint64_t now = x86_rdtsc();

    if (timerIsTickDue(timer, now)) {
        timerPassTick(timer, now);
        timerTick();
    }
    timerRearm(timer);
}
