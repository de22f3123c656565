/* SPDX-License-Identifier: GPL-2.0-only */

#ifndef __UINTR_ALARM_H
#define __UINTR_ALARM_H

#include <types.h>
#include <api/failures.h>
#include <object/structures.h>

exception_t decodeSetAlarm(word_t length, word_t *buffer);

/* Rings this core's alarm, if it is due. */
void alarmTimerInterrupt(void);

exception_t decodeSetRelay(word_t length, extra_caps_t excaps, word_t *buffer);

/* Whether this core has a signal to pass on. It needs no lock, and without it is only a hint. */
bool_t relayIsPending(void);
void relayTimerInterrupt(void);

#endif /* __UINTR_ALARM_H */
