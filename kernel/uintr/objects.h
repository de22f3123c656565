/* SPDX-License-Identifier: GPL-2.0-only */

/* The two objects. Both live in the kernel window, where SENDUIPI and notification processing
 * reach them as the supervisor from any address space, and user code cannot. */

#ifndef __UINTR_OBJECTS_H
#define __UINTR_OBJECTS_H

#include <config.h>
#include <types.h>
#include <api/failures.h>
#include <object/structures.h>

exception_t decodeBenchInvocation(word_t invLabel, word_t length, word_t *buffer);

#ifdef CONFIG_UINTR

#define UINTR_USER_VECTORS 64
#define UIPI_TABLE_ENTRIES 320
#define UIPI_TABLE_THREADS 32

/* Other cores change both words at any time, without the kernel lock. */
typedef struct upid {
    word_t control;  /* a upid_control_t */
    word_t requests; /* PIR */
} upid_t;

#define UPID_OUTSTANDING (upid_control_new(0, 0, 0, 1).words[0])
#define UPID_SUPPRESSED  (upid_control_new(0, 0, 1, 0).words[0])

typedef struct uintr_notif {
    upid_t upid;
    tcb_t *tcb;
    /* Zero if there is none. */
    vptr_t handler;
    vptr_t stackTop;
    /* irqInvalid if there is none. uintrNotifOfIRQ[irq] is this object. */
    word_t irq;
    /* OSSeUINTR: UINV stays clear, so that every notification enters the kernel. */
    uint8_t throughKernel;
    /* ON has been left set with no IPI on its way, to hold off a flood until the next tick. */
    uint8_t throttled;
    /* Whether GrantTimer has let it have a core's timer, which core's, and on which user vector. */
    uint8_t mayTick;
    uint8_t tickCore;
    uint8_t tickVector;
    /* The period that SetTick asked for, in cycles of the TSC. Zero for no ticks. */
    uint32_t tickPeriod;
    /* The low half of the TSC at SetTick, or at the last load that began with a tick. */
    uint32_t tickedAt;
} uintr_notif_t;

typedef struct uitt_entry {
    volatile word_t control; /* a uitt_control_t */
    upid_t *volatile upid;
} uitt_entry_t;

typedef struct uipi_table {
    /* Always valid, since SENDUIPI faults on an entry that is not. */
    uitt_entry_t entries[UIPI_TABLE_ENTRIES];
    /* A copy of the cap from which each live entry was made, so that Revoke finds the entry. */
    cte_t slots[UIPI_TABLE_ENTRIES];
    /* What every other entry points to. It is suppressed, and nobody reads it. */
    upid_t sink ALIGN(64);
    /* A revoked entry keeps its bit, lest its sender reach whoever got the index next. */
    word_t allocated[UIPI_TABLE_ENTRIES / wordBits];
    word_t numTCBs;
    tcb_t *tcbs[UIPI_TABLE_THREADS];
} uipi_table_t;

compile_assert(uintr_notif_size_sane, sizeof(uintr_notif_t) <= BIT(seL4_X86_UINTRNotifBits))
compile_assert(uipi_table_size_sane, sizeof(uipi_table_t) <= BIT(seL4_X86_UIPICapBits))
compile_assert(uipi_bitmap_is_whole, UIPI_TABLE_ENTRIES % wordBits == 0)

#define UINTR_NOTIF_PTR(cap) ((uintr_notif_t *)cap_uintr_notif_cap_get_capUINTRPtr(cap))
#define UIPI_TABLE_PTR(cap)  ((uipi_table_t *)cap_uipi_cap_get_capUIPIPtr(cap))

/* The user vector that a cap allows, when 'wanted' is asked for. */
static inline word_t CONST
uintrUserVector(cap_t cap, word_t wanted)
{
    return cap_uintr_notif_cap_get_capUINTRIsBadged(cap) ?
           cap_uintr_notif_cap_get_capUINTRBadge(cap) : wanted;
}

/* delivery.c. Every change to what a thread has installed goes between a detach and an attach,
 * which both accept NULL. */
extern uintr_notif_t *uintrNotifOfIRQ[maxIRQ + 1];
void uintrDetach(tcb_t *tcb);
void uintrAttach(tcb_t *tcb);
void uintrPost(uintr_notif_t *notif, word_t userVector);

/* notif.c */
cap_t uintrCreateNotif(uintr_notif_t *notif);
void uintrFinaliseNotif(uintr_notif_t *notif);
void uintrUninstallUPID(uintr_notif_t *notif);
exception_t decodeUINTRNotifInvocation(word_t invLabel, word_t length, cap_t cap,
                                       extra_caps_t excaps, word_t *buffer);

/* table.c */
cap_t uipiCreateTable(uipi_table_t *table);
void uipiFinaliseTable(uipi_table_t *table);
void uipiSilenceEntry(uitt_entry_t *entry);
void uipiUninstallUITT(tcb_t *tcb);
exception_t decodeUIPICapInvocation(word_t invLabel, word_t length, cap_t cap,
                                    extra_caps_t excaps, word_t *buffer);

#endif /* CONFIG_UINTR */
#endif /* __UINTR_OBJECTS_H */
