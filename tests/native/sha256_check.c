/* Every SHA-256 kernel against NIST's examples, with no Python, so that it can run under an emulator. */
#include <stdio.h>
#include <string.h>

#include "sha256.h"

static const struct {
    const char *text;
    int repeats;
    const char *digest;
} EXAMPLES[] = {
    {"abc", 1, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"},
    {"abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq", 1,
     "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1"},
    {"a", 1000000, "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0"},
};

int main(void) {
    static uint8_t message[1000000];
    int failed = 0;
    const ol_sha256_kernel *kernel;
    for (size_t k = 0; (kernel = ol_sha256_kernel_at(k)); k++) {
        for (size_t e = 0; e < sizeof EXAMPLES / sizeof *EXAMPLES; e++) {
            size_t size = strlen(EXAMPLES[e].text);
            for (int i = 0; i < EXAMPLES[e].repeats; i++) memcpy(message + i * size, EXAMPLES[e].text, size);
            ol_sha256 hash;
            uint8_t digest[32];
            char hex[65];
            ol_sha256_init(&hash, kernel);
            ol_sha256_update(&hash, message, size * EXAMPLES[e].repeats);
            ol_sha256_digest(&hash, digest);
            for (int i = 0; i < 32; i++) snprintf(hex + 2 * i, 3, "%02x", digest[i]);
            failed |= strcmp(hex, EXAMPLES[e].digest) != 0;
        }
        printf("sha256 %s: %s\n", kernel->name, failed ? "FAILED" : "ok");
    }
    return failed;
}
