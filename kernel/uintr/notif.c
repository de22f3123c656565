/* SPDX-License-Identifier: GPL-2.0-only */

/* The UINTRNotif object and its invocations. */

#include <config.h>

#ifdef CONFIG_UINTR

#include <arch/api/invocation.h>
#include <uintr/hooks.h>
#include <uintr/invocation.h>
#include <uintr/objects.h>

/* WRMSR faults on an address that is not canonical, and the upper half is of no use to a user. */
#define UINTR_ADDRESS_LIMIT   BIT(47)
#define UINTR_STACK_ALIGN_BITS 4

cap_t
uintrCreateNotif(uintr_notif_t *notif)
{
    notif->upid.control = UPID_SUPPRESSED;
    notif->irq = irqInvalid;
    return cap_uintr_notif_cap_new(0, true, true, false, 0, (word_t)notif);
}

/* irqInvalid clears the vector. */
static void
uintrSetVector(uintr_notif_t *notif, word_t irq, bool_t throughKernel)
{
    uintrDetach(notif->tcb);
    if (notif->irq != irqInvalid) {
        uintrNotifOfIRQ[notif->irq] = NULL;
    }
    if (irq != irqInvalid) {
        uintrNotifOfIRQ[irq] = notif;
    }
    notif->irq = irq;
    notif->throughKernel = throughKernel;
    notif->mayTick = false;
    notif->tickPeriod = 0;
    uintrAttach(notif->tcb);
}

/* Zero removes the handler. */
static void
uintrSetHandler(uintr_notif_t *notif, vptr_t handler, vptr_t stackTop)
{
    uintrDetach(notif->tcb);
    notif->handler = handler;
    notif->stackTop = stackTop;
    uintrAttach(notif->tcb);
}

static void
uintrInstallUPID(uintr_notif_t *notif, tcb_t *tcb)
{
    uintrDetach(tcb);
    notif->tcb = tcb;
    tcb->tcbArch.uintr.notif = notif;
    tcb->tcbArch.uintr.unmasked = false;
    uintrAttach(tcb);
}

void
uintrUninstallUPID(uintr_notif_t *notif)
{
    tcb_t *tcb = notif->tcb;

    uintrDetach(tcb);
    notif->tcb = NULL;
    tcb->tcbArch.uintr.notif = NULL;
    uintrAttach(tcb);
}

/* No entry can point here any more: each holds a cap, and this was the last. */
void
uintrFinaliseNotif(uintr_notif_t *notif)
{
    if (notif->tcb) {
        uintrUninstallUPID(notif);
    }
    uintrSetVector(notif, irqInvalid, false);
}

void
uintrDeletedIRQHandler(irq_t irq)
{
    if (uintrNotifOfIRQ[irq]) {
        uintrSetVector(uintrNotifOfIRQ[irq], irqInvalid, false);
    }
}

static exception_t
decodeUINTRSetVector(uintr_notif_t *notif, word_t length, extra_caps_t excaps, word_t *buffer)
{
    word_t throughKernel, irq;
    cap_t irqCap;

    if (decodeBoundedArg(0, length, buffer, 2, &throughKernel) != EXCEPTION_NONE ||
            decodeExtraCap(excaps, cap_irq_handler_cap, &irqCap) != EXCEPTION_NONE) {
        userError("UINTRNotif SetVector: Needs a mode and an IRQHandler.");
        return EXCEPTION_SYSCALL_ERROR;
    }
    irq = cap_irq_handler_cap_get_capIRQ(irqCap);
    /* The CPU would acknowledge a pin's interrupt without masking it. */
    if (x86_irq_state_get_irqType(x86KSIRQState[irq]) != x86_irq_state_irq_msi) {
        userError("UINTRNotif SetVector: IRQ %lu is not an MSI.", irq);
        return invalidCapability(1);
    }
    if (notif->irq != irqInvalid || uintrNotifOfIRQ[irq]) {
        userError("UINTRNotif SetVector: The object has a vector, or the vector has an object.");
        return syscallError(seL4_DeleteFirst);
    }

    setThreadState(NODE_STATE(ksCurThread), ThreadState_Restart);
    uintrSetVector(notif, irq, throughKernel);
    return EXCEPTION_NONE;
}

static exception_t
decodeUINTRClearVector(uintr_notif_t *notif)
{
    if (notif->irq == irqInvalid) {
        userError("UINTRNotif ClearVector: There is no vector.");
        return syscallError(seL4_IllegalOperation);
    }

    setThreadState(NODE_STATE(ksCurThread), ThreadState_Restart);
    uintrSetVector(notif, irqInvalid, false);
    return EXCEPTION_NONE;
}

static exception_t
decodeUINTRInstallHandler(uintr_notif_t *notif, word_t length, word_t *buffer)
{
    vptr_t handler, stackTop;

    if (length < 2) {
        userError("UINTRNotif InstallHandler: Truncated message.");
        return syscallError(seL4_TruncatedMessage);
    }
    handler = getSyscallArg(0, buffer);
    stackTop = getSyscallArg(1, buffer);

    if (handler == 0 || handler >= UINTR_ADDRESS_LIMIT) {
        userError("UINTRNotif InstallHandler: The handler is not a user address.");
        return invalidArgument(0);
    }
    if (stackTop == 0 || stackTop >= UINTR_ADDRESS_LIMIT) {
        userError("UINTRNotif InstallHandler: The stack is not a user address.");
        return invalidArgument(1);
    }
    if (!IS_ALIGNED(stackTop, UINTR_STACK_ALIGN_BITS)) {
        userError("UINTRNotif InstallHandler: The stack is not aligned.");
        return syscallError(seL4_AlignmentError);
    }
    if (notif->handler) {
        userError("UINTRNotif InstallHandler: There is a handler already.");
        return syscallError(seL4_DeleteFirst);
    }

    setThreadState(NODE_STATE(ksCurThread), ThreadState_Restart);
    uintrSetHandler(notif, handler, stackTop);
    return EXCEPTION_NONE;
}

static exception_t
decodeUINTRUninstallHandler(uintr_notif_t *notif)
{
    if (!notif->handler) {
        userError("UINTRNotif UninstallHandler: There is no handler.");
        return syscallError(seL4_IllegalOperation);
    }

    setThreadState(NODE_STATE(ksCurThread), ThreadState_Restart);
    uintrSetHandler(notif, 0, 0);
    return EXCEPTION_NONE;
}

static exception_t
decodeUINTRInstallUPID(uintr_notif_t *notif, extra_caps_t excaps)
{
    tcb_t *tcb;

    if (decodeThread(excaps, &tcb) != EXCEPTION_NONE) {
        return EXCEPTION_SYSCALL_ERROR;
    }
    if (notif->tcb || tcb->tcbArch.uintr.notif) {
        userError("UINTRNotif InstallUPID: The object has a thread, or the thread has an object.");
        return syscallError(seL4_DeleteFirst);
    }

    uintrInstallUPID(notif, tcb);
    return replyWithWord(tcb == NODE_STATE(ksCurThread));
}

static exception_t
decodeUINTRUninstallUPID(uintr_notif_t *notif)
{
    if (!notif->tcb) {
        userError("UINTRNotif UninstallUPID: There is no thread.");
        return syscallError(seL4_IllegalOperation);
    }

    setThreadState(NODE_STATE(ksCurThread), ThreadState_Restart);
    uintrUninstallUPID(notif);
    return EXCEPTION_NONE;
}

static exception_t
decodeUINTRDebugTrigger(cap_t cap, word_t length, word_t *buffer)
{
    word_t wanted;

    if (!config_set(CONFIG_DEBUG_BUILD)) {
        return syscallError(seL4_IllegalOperation);
    }
    if (decodeBoundedArg(0, length, buffer, UINTR_USER_VECTORS, &wanted) != EXCEPTION_NONE) {
        userError("UINTRNotif DebugTrigger: Needs a user vector.");
        return EXCEPTION_SYSCALL_ERROR;
    }

    setThreadState(NODE_STATE(ksCurThread), ThreadState_Restart);
    uintrPost(UINTR_NOTIF_PTR(cap), uintrUserVector(cap, wanted));
    return EXCEPTION_NONE;
}

exception_t
decodeUINTRNotifInvocation(word_t invLabel, word_t length, cap_t cap,
                           extra_caps_t excaps, word_t *buffer)
{
    uintr_notif_t *notif = UINTR_NOTIF_PTR(cap);

    if (invLabel < X86UINTRNotifSetVector || invLabel > X86UINTRNotifDebugTrigger) {
        userError("UINTRNotif: Illegal operation.");
        return syscallError(seL4_IllegalOperation);
    }
    if (invLabel == X86UINTRNotifDebugTrigger ? !cap_uintr_notif_cap_get_capUINTRCanSend(cap) :
            !cap_uintr_notif_cap_get_capUINTRCanModify(cap)) {
        userError("UINTRNotif: The cap lacks the right.");
        return invalidCapability(0);
    }

    switch (invLabel) {
    case X86UINTRNotifSetVector:
        return decodeUINTRSetVector(notif, length, excaps, buffer);
    case X86UINTRNotifClearVector:
        return decodeUINTRClearVector(notif);
    case X86UINTRNotifInstallHandler:
        return decodeUINTRInstallHandler(notif, length, buffer);
    case X86UINTRNotifUninstallHandler:
        return decodeUINTRUninstallHandler(notif);
    case X86UINTRNotifInstallUPID:
        return decodeUINTRInstallUPID(notif, excaps);
    case X86UINTRNotifUninstallUPID:
        return decodeUINTRUninstallUPID(notif);
    default:
        return decodeUINTRDebugTrigger(cap, length, buffer);
    }
}

#endif /* CONFIG_UINTR */
