/* SPDX-License-Identifier: GPL-2.0-only */

/* Everything that the rest of the kernel calls. */

#ifndef __UINTR_HOOKS_H
#define __UINTR_HOOKS_H

#include <config.h>
#include <types.h>
#include <api/failures.h>
#include <object/structures.h>
#include <model/statedata.h>
#include <plat/machine.h>

/* Capability operations, for caps that satisfy isExtCap. */
cap_t CONST extUpdateCapData(bool_t preserve, word_t data, cap_t cap);
cap_t CONST extMaskCapRights(seL4_CapRights_t rights, cap_t cap);
cap_t extFinaliseCap(cap_t cap, bool_t final);
bool_t CONST extSameRegionAs(cap_t cap_a, cap_t cap_b);
exception_t decodeExtInvocation(word_t invLabel, word_t length, cap_t cap,
                                extra_caps_t excaps, word_t *buffer);

#ifdef CONFIG_UINTR

/* Whether this machine has user interrupts. If not, Retype makes neither object. */
extern bool_t uintrPresent;

BOOT_CODE void uintrInitCPU(void);

static inline bool_t CONST
isUINTRType(word_t type)
{
    return type == seL4_X86_UINTRNotifObject || type == seL4_X86_UIPICapObject;
}

word_t CONST uintrGetObjectSize(word_t type);
cap_t uintrCreateObject(word_t type, void *regionBase);
bool_t CONST uintrIsNewlyBadged(cap_t newCap, cap_t srcCap);
bool_t PURE uintrIsMDBParentOf(cte_t *cte_a, cte_t *cte_b);
bool_t CONST uintrCanTakeIRQ(cap_t cap);

void uintrSwitchActive(tcb_t *from, tcb_t *to);
void uintrPrepareThreadDelete(tcb_t *tcb);

/* For any interrupt or exception of the idle thread, before the lock is taken. */
void uintrWakeFastpath(interrupt_t vector);
/* Returns whether the interrupt was the extension's, and has been dealt with. */
bool_t uintrHandleIRQ(irq_t irq);
void uintrTimerTick(void);
void uintrDeletedIRQHandler(irq_t irq);
exception_t decodeGrantTimer(word_t length, word_t *buffer);
exception_t decodeSetTick(irq_t irq, word_t length, word_t *buffer);

#endif /* CONFIG_UINTR */

#ifdef CONFIG_BENCH_CAP
#define BENCH_COND_STATEMENT(_st) _st
BOOT_CODE void benchInitCPU(void);
#else
#define BENCH_COND_STATEMENT(_st)
#endif

#ifdef CONFIG_EVENT_COUNTERS
#define COUNTERS_COND_STATEMENT(_st) _st

/* In the order in which they are read. */
enum kernel_event {
    Event_Entry,
    Event_Tick,
    Event_IPI,
    Event_MSRAccess,
    Event_LockedTick,
    NumKernelEvents
};

void countEvents(enum kernel_event event, word_t count);
exception_t decodeEventCountsRead(word_t length, word_t *buffer);
#else
#define COUNTERS_COND_STATEMENT(_st)
#endif

#endif /* __UINTR_HOOKS_H */
