/* Microkit's protected call, as its users write it: both the caller and the servers. */

#include <microkit.h>

/* These match bench.rs. */
enum { DRIVER = 0, WARM_UP = 32, SAMPLES = 255, REST = 3000, JITTER = 256 };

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

/* The median steps of a call of one word each way, without those of reading the clock. */
static seL4_Word measure(microkit_channel server)
{
    seL4_Word overhead = now();
    overhead = now() - overhead;
    for (seL4_Word number = 0; number < WARM_UP + SAMPLES; number++) {
        seL4_Word start = now();
        while (now() - start < REST + number * 97 % JITTER) {
        }
        start = now();
        microkit_mr_set(0, number);
        microkit_ppcall(server, microkit_msginfo_new(0, 1));
        seL4_Word reply = microkit_mr_get(0);
        samples[number % SAMPLES] = now() - start - overhead;
        if (reply != number + 1) {
            __builtin_trap();
        }
    }
    return median();
}

void init(void)
{
}

void notified(microkit_channel channel)
{
    (void)channel;
}

/* The driver asks the caller to measure a channel. The caller asks a server to add one. */
microkit_msginfo protected(microkit_channel channel, microkit_msginfo message)
{
    seL4_Word word = microkit_mr_get(0);
    microkit_mr_set(0, channel == DRIVER ? measure(word) : word + 1);
    return message;
}
