#include <stddef.h>
#include <stdint.h>

uint32_t checksum(const uint8_t *bytes, size_t len)
{
    uint32_t sum = 0;
    while (len--) {
        sum = sum * 31 + *bytes++;
    }
    return sum;
}
