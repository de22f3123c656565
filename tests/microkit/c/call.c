/*
 * Microkit's protected call, as its users write it: both the caller and the servers. Also a round
 * trip of two Notifications with no message, which is the least that waking two sleepers can take.
 */

#include <microkit.h>

/* These match bench.rs. */
enum { DRIVER = 0, WARM_UP = 32, SAMPLES = 255, REST = 3000, JITTER = 256 };

/* The id of both ends of the channel to `c-echo`, and one of the caller's channel to itself. */
enum { ECHO = 4, SELF = 5 };

static seL4_Word samples[SAMPLES];

static inline seL4_Word now(void)
{
    return __builtin_ia32_rdtsc();
}

static seL4_Word median(void)
{
    for (int sorted = 1; sorted < SAMPLES; sorted++) {
        for (int at = sorted; at > 0 && samples[at] < samples[at - 1]; at--) {
            seL4_Word moved = samples[at];
            samples[at] = samples[at - 1];
            samples[at - 1] = moved;
        }
    }
    return samples[SAMPLES / 2];
}

static inline seL4_Word call(microkit_channel server, seL4_Word number)
{
    microkit_mr_set(0, number);
    microkit_ppcall(server, microkit_msginfo_new(0, 1));
    return microkit_mr_get(0);
}

static inline seL4_Word signal_and_wait(microkit_channel server, seL4_Word number)
{
    seL4_Signal(BASE_OUTPUT_NOTIFICATION_CAP + server);
    seL4_Wait(BASE_OUTPUT_NOTIFICATION_CAP + SELF, seL4_Null);
    return number + 1;
}

/* The median steps of a round trip, without those of reading the clock. */
static inline __attribute__((always_inline)) seL4_Word
measure(seL4_Word round_trip(microkit_channel, seL4_Word), microkit_channel server)
{
    seL4_Word overhead = now();
    overhead = now() - overhead;
    for (seL4_Word number = 0; number < WARM_UP + SAMPLES; number++) {
        seL4_Word start = now();
        while (now() - start < REST + number * 97 % JITTER) {
        }
        start = now();
        seL4_Word reply = round_trip(server, number);
        samples[number % SAMPLES] = now() - start - overhead;
        if (reply != number + 1) {
            __builtin_trap();
        }
    }
    return median();
}

void init(void)
{
    /* Only `c-echo` may notify that channel and nothing else. Its Notification is in slot 1. */
    while (microkit_notifications == 1 << ECHO) {
        seL4_Wait(1, seL4_Null);
        seL4_Signal(BASE_OUTPUT_NOTIFICATION_CAP + ECHO);
    }
}

void notified(microkit_channel channel)
{
    (void)channel;
}

/* The driver asks the caller to measure a channel. The caller asks a server to add one. */
microkit_msginfo protected(microkit_channel channel, microkit_msginfo message)
{
    seL4_Word word = microkit_mr_get(0);
    if (channel == DRIVER) {
        word = word == ECHO ? measure(signal_and_wait, word) : measure(call, word);
    } else {
        word++;
    }
    microkit_mr_set(0, word);
    return message;
}
