/* An ordinary Microkit program, which knows nothing of uicom. */

#include <microkit.h>

enum { TESTER = 1, CALLEE = 2 };
enum { DOUBLE = 1, LAST_REPLY = 2, CRASH = 3 };

static seL4_Word last_label, last_word;
static int *volatile nowhere;

void init(void)
{
}

/* Calls a uicom program, and then notifies the tester. */
void notified(microkit_channel channel)
{
    microkit_mr_set(0, 20);
    last_label = microkit_msginfo_get_label(microkit_ppcall(CALLEE, microkit_msginfo_new(5, 1)));
    last_word = microkit_mr_get(0);
    microkit_notify(channel);
}

microkit_msginfo protected(microkit_channel channel, microkit_msginfo message)
{
    seL4_Word count = microkit_msginfo_get_count(message);
    (void)channel;
    switch (microkit_msginfo_get_label(message)) {
    case DOUBLE:
        for (seL4_Word index = 0; index < count; index++) {
            microkit_mr_set(index, 2 * microkit_mr_get(index));
        }
        return microkit_msginfo_new(0, count);
    case LAST_REPLY:
        microkit_mr_set(0, last_word);
        return microkit_msginfo_new(last_label, 1);
    default:
        *nowhere = CRASH;
        return message;
    }
}
