/* A timer and a console for the supervisor, as a user would write them for another Arm board. */

#include <microkit.h>

/* The supervisor's channels take the lowest free ids, the timer's first. */
enum { TIMER = 0, CONSOLE = 1, INTERRUPT = 2 };
enum { DATA = 0, FLAGS = 6, FULL = 1 << 5 };

static volatile seL4_Uint32 *const uart = (seL4_Uint32 *)0x10000000;

void init(void)
{
}

void notified(microkit_channel channel)
{
    asm volatile("msr cntp_ctl_el0, xzr");
    microkit_irq_ack(channel);
    microkit_notify(TIMER);
}

microkit_msginfo protected(microkit_channel channel, microkit_msginfo message)
{
    if (channel == TIMER) {
        seL4_Word hz, now;
        asm volatile("mrs %0, cntfrq_el0; mrs %1, cntpct_el0" : "=r"(hz), "=r"(now));
        seL4_Word due = now + (microkit_mr_get(0) / 1000 + 1) * hz / 1000000;
        asm volatile("msr cntp_cval_el0, %0; msr cntp_ctl_el0, %1" : : "r"(due), "r"(1ul));
    } else {
        for (seL4_Word index = 0; index < microkit_msginfo_get_label(message); index++) {
            while (uart[FLAGS] & FULL) {
            }
            uart[DATA] = (microkit_mr_get(index / 8) >> (8 * (index % 8))) & 0xff;
        }
    }
    return microkit_msginfo_new(0, 0);
}
