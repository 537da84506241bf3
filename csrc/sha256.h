/* Streaming SHA-256 (FIPS 180-4), with the block function chosen at run time. */
#ifndef OLLAYA_SHA256_H
#define OLLAYA_SHA256_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    const char *name;
    /* Mix `count` 64-byte blocks into `state`. `data` need not be aligned. */
    void (*blocks)(uint32_t state[8], const uint8_t *data, size_t count);
} ol_sha256_kernel;

typedef struct {
    const ol_sha256_kernel *kernel;
    uint32_t state[8];
    uint64_t length;     /* bytes so far */
    uint8_t pending[64]; /* the last length % 64 of them */
} ol_sha256;

/* The kernels that this CPU can run, fastest first; NULL past the last. */
const ol_sha256_kernel *ol_sha256_kernel_at(size_t index);

void ol_sha256_init(ol_sha256 *hash, const ol_sha256_kernel *kernel);
void ol_sha256_update(ol_sha256 *hash, const uint8_t *data, size_t size);
/* The digest of the bytes so far. More may follow. */
void ol_sha256_digest(const ol_sha256 *hash, uint8_t out[32]);

#endif
