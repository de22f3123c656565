/* SPDX-License-Identifier: GPL-2.0-only */

/* What the two fast paths that end a Wait have in common: the one for a user interrupt on an idle
 * core, and the one for SignalWait. */

#ifndef __UINTR_WAKE_H
#define __UINTR_WAKE_H

#include <arch/model/smp.h>
#include <fastpath/fastpath.h>
#include <model/statedata.h>
#include <object/structures.h>

/* A pointer field of a Notification, or of its cap, holds this many bits of the address. */
#define NTFN_POINTER_BITS 49
#define NTFN_TAIL_SHIFT   (wordBits - NTFN_POINTER_BITS)

/* The generated accessors extend the sign with a branch. These fields are at the bottom of a word. */
static inline word_t CONST
ntfnPointer_fp(word_t word)
{
    return (sword_t)(word << NTFN_TAIL_SHIFT) >> NTFN_TAIL_SHIFT;
}

static inline notification_t * CONST
cap_notification_cap_get_capNtfnPtr_fp(cap_t cap)
{
    notification_t *ntfn = NTFN_PTR(ntfnPointer_fp(cap.words[0]));

    assert(ntfn == NTFN_PTR(cap_notification_cap_get_capNtfnPtr(cap)));
    return ntfn;
}

/* Makes 'tcb' the whole queue. NULL empties it. */
static inline void
notification_ptr_mset_queue_state(notification_t *ntfn, tcb_t *tcb, word_t state)
{
    ntfn->words[0] = TCB_REF(tcb) << NTFN_TAIL_SHIFT | state;
    ntfn->words[1] = TCB_REF(tcb) & MASK(NTFN_POINTER_BITS);

    assert(notification_ptr_get_state(ntfn) == state);
    assert(notification_ptr_get_ntfnQueue_head(ntfn) == TCB_REF(tcb));
    assert(notification_ptr_get_ntfnQueue_tail(ntfn) == TCB_REF(tcb));
}

static inline tcb_t *
notification_ptr_get_ntfnQueue_head_fp(notification_t *ntfn)
{
    return TCB_PTR(ntfnPointer_fp(ntfn->words[1]));
}

/* Whether this core can go straight to a thread that is first in a Notification's queue. */
static inline bool_t FORCE_INLINE
wakeIsSimple(tcb_t *tcb)
{
    return !tcb->tcbEPNext && tcb->tcbAffinity == getCurrentCPUIndex() &&
           isValidVTableRoot_fp(TCB_PTR_CTE_PTR(tcb, tcbVTable)->cap);
}

/* Does what sendSignal, the scheduler and the way out of the kernel would. The caller has checked
 * wakeIsSimple, and that no thread of a higher priority is ready. The current thread must be idle
 * or blocked. */
static inline void NORETURN FORCE_INLINE
wakeAndSwitch(notification_t *ntfn, tcb_t *tcb, word_t badge)
{
    cap_t vspace = TCB_PTR_CTE_PTR(tcb, tcbVTable)->cap;
    pde_t asid = { .words = { cap_pml4_cap_get_capPML4MappedASID_fp(vspace) } };

    assert(NODE_STATE(ksSchedulerAction) == SchedulerAction_ResumeCurrentThread);
    notification_ptr_mset_queue_state(ntfn, NULL, NtfnState_Idle);
    thread_state_ptr_set_tsType_np(&tcb->tcbState, ThreadState_Running);
    switchToThread_fp(tcb, cap_vtable_cap_get_vspace_root_fp(vspace), asid);
    fastpath_restore(badge, getRegister(tcb, msgInfoRegister), tcb);
}

#endif /* __UINTR_WAKE_H */
