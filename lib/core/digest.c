#include "meshplan/digest.h"

#include <string.h>
#include <xxhash.h>

static const char hex_digits[] = "0123456789abcdef";

mp_digest mp_digest_of(const void *data, size_t bytes)
{
    XXH128_canonical_t canonical;
    XXH128_canonicalFromHash(&canonical, XXH3_128bits(data, bytes));
    mp_digest digest;
    memcpy(digest.bytes, canonical.digest, sizeof digest.bytes);
    return digest;
}

bool mp_digest_equal(mp_digest a, mp_digest b)
{
    return memcmp(a.bytes, b.bytes, sizeof a.bytes) == 0;
}

void mp_digest_format(mp_digest digest, char text[MP_DIGEST_TEXT_BYTES])
{
    for (size_t i = 0; i < sizeof digest.bytes; i++) {
        *text++ = hex_digits[digest.bytes[i] >> 4];
        *text++ = hex_digits[digest.bytes[i] & 15];
    }
    *text = '\0';
}

bool mp_digest_parse(const char *text, mp_digest *out)
{
    enum { DIGITS = MP_DIGEST_TEXT_BYTES - 1, LOWER_CASE = 0x20 };
    if (strspn(text, "0123456789abcdefABCDEF") != DIGITS || text[DIGITS])
        return false;
    *out = (mp_digest){{0}};
    for (int i = 0; i < DIGITS; i++) {
        ptrdiff_t value = strchr(hex_digits, text[i] | LOWER_CASE) - hex_digits;
        out->bytes[i / 2] = (uint8_t)(out->bytes[i / 2] << 4 | value);
    }
    return true;
}
