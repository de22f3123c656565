/* SPDX-License-Identifier: GPL-2.0-only */

/* Times here are readings of the core's time-stamp counter. */

#ifndef __UINTR_TIMER_H
#define __UINTR_TIMER_H

#include <types.h>

#define TIME_NEVER (~(uint64_t)0)

/* What a core waits for besides its tick. Each is dealt with under the lock. */
enum timer_deadline {
    /* The current thread's budget runs out. */
    Deadline_BudgetEnd,
    /* The first of the budgets that are held is refilled. */
    Deadline_Release,
    /* A user asked for a signal. */
    Deadline_Alarm,
    NumDeadlines
};

/* Sets a deadline of this core. A time that has passed interrupts the core as it leaves the kernel.
 * It goes on doing so until the deadline is set again. */
void timerSetDeadline(enum timer_deadline which, uint64_t time);
bool_t timerIsDue(enum timer_deadline which, uint64_t now);

/* Has this core's timer raise 'vector' each 'period' in place of the kernel's tick, unless the kernel
 * has a deadline here. A deadline that is set meanwhile waits for timerReclaim. */
bool_t timerLend(word_t vector, uint64_t period);
void timerReclaim(void);

BOOT_CODE void timerInitCPU(void);

/* Deals with the timer's interrupt and leaves the kernel, unless that needs the lock. */
void timerFastpath(void);

/* Ends the timer's interrupt under the lock, after the deadlines that were due have been set anew. */
void timerSlowpath(void);

#endif /* __UINTR_TIMER_H */
