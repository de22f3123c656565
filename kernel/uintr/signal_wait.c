/* SPDX-License-Identifier: GPL-2.0-only */

/* SignalWait signals one Notification and then does a Recv, in one entry. It is to Notifications
 * what ReplyRecv is to an Endpoint: two threads on a core that take turns switch straight to each
 * other. Unlike a caller, the waiter can be woken by anyone, such as a timer. */

#include <config.h>
#include <api/syscall.h>
#include <arch/kernel/traps.h>
#include <kernel/thread.h>
#include <object/notification.h>
#include <uintr/signal_wait.h>
#include <uintr/wake.h>

compile_assert(fast_paths_need_no_domain_check, CONFIG_NUM_DOMAINS == 1)

/* Whether the scheduler would choose a thread that has just been woken, which goes before others
 * of its priority. */
static inline bool_t
isHighestPriority(prio_t priority)
{
    word_t l1 = NODE_STATE(ksReadyQueuesL1Bitmap[0]);
    word_t l1index, l2index;

    if (likely(!l1)) {
        return true;
    }
    l1index = wordBits - 1 - clzl(l1);
    l2index = wordBits - 1 - clzl(NODE_STATE(ksReadyQueuesL2Bitmap[0][l1index]));
    return priority >= (l1index_to_prio(l1index) | l2index);
}

/* Whether both addresses are simply indices into the root CNode, as in most CSpaces. That is decoded
 * once, where two calls of lookup_fp would each do it. */
static inline bool_t
areSlotsOfRoot(cap_t cspace, cptr_t a, cptr_t b)
{
    word_t radixBits = cap_cnode_cap_get_capCNodeRadix(cspace);

    return cap_capType_equals(cspace, cap_cnode_cap) && !cap_cnode_cap_get_capCNodeGuard(cspace) &&
           radixBits + cap_cnode_cap_get_capCNodeGuardSize(cspace) == wordBits &&
           (a | b) >> radixBits == 0;
}

/* The Notification on which a Recv by 'thread' would block as the only waiter, or NULL. */
static inline notification_t *
idleNotification(cap_t cap, tcb_t *thread)
{
    notification_t *ntfn;
    tcb_t *bound;

    if (unlikely(!cap_capType_equals(cap, cap_notification_cap) ||
                 !cap_notification_cap_get_capNtfnCanReceive(cap))) {
        return NULL;
    }
    ntfn = cap_notification_cap_get_capNtfnPtr_fp(cap);
    bound = TCB_PTR(ntfnPointer_fp(ntfn->words[3]));
    assert(bound == TCB_PTR(notification_ptr_get_ntfnBoundTCB(ntfn)));
    if (unlikely(notification_ptr_get_state(ntfn) != NtfnState_Idle || (bound && bound != thread))) {
        return NULL;
    }
    return ntfn;
}

void NORETURN
handleSignalWait(cptr_t source, cptr_t target)
{
    tcb_t *thread = NODE_STATE(ksCurThread);
    cap_t cspace = TCB_PTR_CTE_PTR(thread, tcbCTable)->cap;
    cap_t cap, sourceCap;
    notification_t *signalled, *awaited;
    tcb_t *woken;
    word_t badge;

    if (likely(areSlotsOfRoot(cspace, source, target))) {
        cte_t *slots = CTE_PTR(cap_cnode_cap_get_capCNodePtr(cspace));

        cap = slots[target].cap;
        sourceCap = slots[source].cap;
    } else {
        cap = lookup_fp(cspace, target);
        sourceCap = lookup_fp(cspace, source);
    }

    /* From here on it is a Recv, so that a thread that is restarted does not signal again. */
    setRegister(thread, RDX, SysRecv);

    /* As with NBSend, a target that has been revoked is no fault. */
    if (unlikely(!cap_capType_equals(cap, cap_notification_cap) ||
                 !cap_notification_cap_get_capNtfnCanSend(cap))) {
        slowpath(SysRecv);
    }
    signalled = cap_notification_cap_get_capNtfnPtr_fp(cap);
    badge = cap_notification_cap_get_capNtfnBadge(cap);
    woken = notification_ptr_get_ntfnQueue_head_fp(signalled);
    awaited = idleNotification(sourceCap, thread);

    if (unlikely(!awaited || !woken || !wakeIsSimple(woken) || !isHighestPriority(woken->tcbPriority))) {
        sendSignal(signalled, badge);
        slowpath(SysRecv);
    }

    thread_state_ptr_mset_blockingObject_tsType(&thread->tcbState,
                                                NTFN_REF(awaited) & MASK(NTFN_POINTER_BITS),
                                                ThreadState_BlockedOnNotification);
    thread->tcbEPPrev = thread->tcbEPNext = NULL;
    notification_ptr_mset_queue_state(awaited, thread, NtfnState_Waiting);
    wakeAndSwitch(signalled, woken, badge);
}
