/* Activations, good to about 1e-6. */

/* e^x for x <= 88, as 2^n times a series in the remainder. Below e^-87 it stays there: no denormals. */
INLINE vf exponential(vf x) {
    x = larger(splat(-87), x);
    vi n = nearest(x * 1.44269504f);
    vf whole = __builtin_convertvector(n, vf);
    vf r = fused(whole, splat(2.12194440e-4f), fused(whole, splat(-0.693359375f), x)); /* ln 2 in two parts */
    static const float terms[] = {1 / 120.f, 1 / 24.f, 1 / 6.f, 0.5f, 1, 1};
    vf series = splat(1 / 720.f);
    UNROLL for (int i = 0; i < 6; i++) series = fused(series, r, splat(terms[i]));
    return series * (vf)(((vu)n + 127) << 23);
}

INLINE vf sigmoid(vf x) { return 1 / (1 + exponential(-larger(splat(-60), x))); }

/* erfc(z) = (1 + a1 z + … + a6 z^6)^-16 (Abramowitz and Stegun 7.1.28), which needs no exponential. */
INLINE vf gelu(vf x) {
    static const float terms[] = {0.0002765672f, 0.0001520143f, 0.0092705272f, 0.0422820123f, 0.0705230784f, 1};
    vf z = -larger(splat(-7), magnitude(x) * -0.70710678f), p = splat(0.0000430638f);
    UNROLL for (int i = 0; i < 6; i++) p = fused(p, z, splat(terms[i]));
    UNROLL for (int i = 0; i < 4; i++) p *= p;
    return fused(z, -0.70710678f / p, larger(splat(0), x));
}

INLINE vf activate(vf x, ol_activation activation) {
    switch (activation) {
    case OL_GELU: return gelu(x);
    case OL_GELU_TANH: return x * sigmoid(x * fused(x * x, splat(0.0713548163f), splat(1.5957691216f)));
    case OL_RELU: return larger(splat(0), x);
    case OL_SILU: return x * sigmoid(x);
    case OL_TANH: return fused(sigmoid(x + x), splat(2), splat(-1));
    default: return x;
    }
}
