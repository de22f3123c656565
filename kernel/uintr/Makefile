# SPDX-License-Identifier: GPL-2.0-only

DIRECTORIES += src/uintr

C_SOURCES += src/uintr/bench.c \
             src/uintr/caps.c \
             src/uintr/counters.c \
             src/uintr/delivery.c \
             src/uintr/notif.c \
             src/uintr/table.c \
             src/uintr/tick.c
