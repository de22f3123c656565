/* SPDX-License-Identifier: GPL-2.0-only */

#ifndef __UINTR_SIGNAL_WAIT_H
#define __UINTR_SIGNAL_WAIT_H

#include <types.h>

/* The whole system call, from the taking of the lock on. */
void NORETURN handleSignalWait(cptr_t source, cptr_t target);

#endif /* __UINTR_SIGNAL_WAIT_H */
